package systemtest

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"tarn/internal/testkit/natstest"
)

// node is a server of a cluster, with its own way to NATS.
type node struct {
	*server
	link *natstest.Link
	env  []string
}

type cluster struct {
	t     *testing.T
	nats  *natstest.Cluster
	env   []string
	flags []string
	nodes []*node
}

// add starts nodes at the same moment, and waits until they all serve.
func (c *cluster) add(count int, flags ...string) []*node {
	for range count {
		n := &node{link: c.nats.Link(c.t), env: c.env, server: &server{
			t: c.t, dir: c.t.TempDir(), log: filepath.Join(c.t.TempDir(), "log"),
			client: &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 16}},
		}}
		n.flags = slices.Concat([]string{"--log", n.link.URLs()}, c.flags, flags)
		c.t.Cleanup(func() {
			if n.kill(); c.t.Failed() {
				c.t.Logf("the log of a node:\n%s", n.logged())
			}
		})
		n.launch()
		c.nodes = append(c.nodes, n)
	}
	added := c.nodes[len(c.nodes)-count:]
	for _, n := range added {
		n.await()
	}
	return added
}

func (n *node) launch() {
	log, err := os.Create(n.log)
	check(n.t, err)
	n.process = command(append([]string{"serve", "--data", n.dir, "--addr", "127.0.0.1:0", "--memory-gb", "1"}, n.flags...)...)
	n.process.Env, n.process.Stderr = append(n.process.Env, n.env...), log
	check(n.t, errors.Join(n.process.Start(), log.Close()))
}

func (n *node) await() {
	eventually(n.t, "the node is ready", func() bool {
		logged := n.logged()
		if strings.Contains(logged, "tarn: ") {
			n.t.Fatal("the node did not start")
		}
		found := servingLine.FindStringSubmatch(logged)
		if found != nil {
			n.address.Store(&found[1])
		}
		return found != nil
	})
}

// roles returns the leader and the others, which must all be running.
func (c *cluster) roles() (leader *node, followers []*node) {
	eventually(c.t, "a node leads", func() bool {
		leader, followers = nil, nil
		for _, n := range c.nodes {
			if strings.Contains(n.must("/metrics", ""), "\ntarn_leader 1\n") {
				leader = n
			} else {
				followers = append(followers, n)
			}
		}
		return leader != nil
	})
	return leader, followers
}

// expectEverywhere reads once from each node, without waiting for any.
func (c *cluster) expectEverywhere(path, body, want string) {
	c.t.Helper()
	for i, n := range c.nodes {
		if got := n.must(path, body); got != want {
			c.t.Errorf("node %d: %s %s gives %.200s, not %s", i, path, body, got, want)
		}
	}
}

func (n *node) expectRefusal(status int, path, body, words string) {
	n.t.Helper()
	if answer, _ := n.send(path, body); answer.status != status || !strings.Contains(answer.body, words) {
		n.t.Errorf("%s %.80s gives %d %s, not %d with %q", path, body, answer.status, answer.body, status, words)
	}
}
