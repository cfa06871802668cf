package systemtest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tarn/internal/testkit/natstest"
)

func TestClusterOutlastsAFullLogAndADeletedLease(t *testing.T) {
	c := &cluster{t: t, nats: natstest.StartLimited(t, natstest.Limits{Server: "10MB"}), flags: []string{"--lake", t.TempDir()}}
	c.add(2)
	leader, followers := c.roles()
	leader.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, text VARCHAR)")
	rows, text := 0, strings.Repeat("x", 200_000)
	write := func() bool {
		answer, err := followers[0].send("/append/t", fmt.Sprintf(`{"id":%d,"text":%q}`, rows, text))
		if err == nil {
			rows++
		} else if answer.status != http.StatusInsufficientStorage {
			t.Fatal(err)
		}
		return err == nil
	}
	fill := func() {
		eventually(t, "a write is refused", func() bool { return !write() })
		c.expectEverywhere("/sql", "SELECT count(*) AS n FROM t", fmt.Sprintf(`[{"n":%d}]`, rows))
	}

	t.Log("writes resume long before --retain has passed, under the same leader")
	fill()
	eventually(t, "writes resume", write)
	c.nats.DeleteLease(t)
	eventually(t, "the lease is written anew", func() bool { return strings.Contains(leader.logged(), "key has been deleted") })
	fill()
	if logged := leader.logged(); strings.Contains(logged, "no longer leading") || !strings.Contains(logged, "NATS is full") {
		t.Error("the leader has stepped down, or has not said that NATS is full")
	}

	t.Log("all nodes start again on a full log, with no lease")
	eventually(t, "writes resume", write)
	eventually(t, "a write is refused", func() bool { return !write() })
	for _, n := range c.nodes {
		n.kill()
	}
	c.nats.DeleteLease(t)
	for _, n := range c.nodes {
		n.launch()
	}
	for _, n := range c.nodes {
		n.await()
	}
	eventually(t, "writes resume", write)
	c.expectEverywhere("/sql", "SELECT count(*) AS n FROM t", fmt.Sprintf(`[{"n":%d}]`, rows))
}
