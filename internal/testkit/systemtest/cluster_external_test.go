//go:build external

package systemtest

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tarn/internal/testkit/natstest"
	"tarn/internal/testkit/s3test"
)

// services is what docs/cluster.sh has printed.
type services string

func (s services) find(pattern string) string {
	return regexp.MustCompile(pattern).FindStringSubmatch(string(s))[1]
}

func natsServer() string { return filepath.Join(filepath.Dir(program), "nats-server") }

// startServices runs the script of make cluster until the test ends.
func startServices(t *testing.T, nodes int) services {
	if output, err := exec.Command("go", "build", "-o", natsServer(), "github.com/nats-io/nats-server/v2").CombinedOutput(); err != nil {
		t.Fatalf("build nats-server: %v\n%s", err, output)
	}
	for {
		script := exec.Command("../../../docs/cluster.sh")
		// These ports are below those that the system hands out, and the script checks that they are free.
		script.Env = []string{"PATH=" + filepath.Dir(program) + ":" + os.Getenv("PATH"), fmt.Sprint("PORT=", 20000+rand.IntN(10000)), fmt.Sprint("NODES=", nodes)}
		output, err := script.StdoutPipe()
		script.Stderr = script.Stdout
		check(t, errors.Join(err, script.Start()))
		var printed string
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if printed += lines.Text() + "\n"; strings.HasPrefix(lines.Text(), "Ready.") {
				t.Cleanup(func() { check(t, errors.Join(script.Process.Signal(syscall.SIGTERM), script.Wait())) })
				return services(printed)
			}
		}
		if err := script.Wait(); !strings.Contains(printed, "is in use") {
			t.Fatalf("%v\n%s", err, printed)
		}
	}
}

func TestExternalMakeCluster(t *testing.T) {
	var output string
	for _, line := range regexp.MustCompile(`(?m)^  (curl .*)`).FindAllStringSubmatch(string(startServices(t, 3)), -1) {
		printed, err := exec.Command("bash", "-c", line[1]).Output()
		check(t, err)
		output += string(printed)
	}
	expectIn(t, output, `[{"id":1,"name":"Ada"}]`)
	if strings.Count(output, "tarn_leader 1") != 1 || strings.Count(output, "tarn_leader 0") != 2 {
		t.Errorf("not one node of three leads:\n%s", output)
	}
}

// isReplicated reports whether each stream has a leader and two replicas that are up to date.
func isReplicated(addr string) bool {
	all := streams(addr)
	for _, s := range all {
		replicas := s.Cluster.Replicas
		if s.Cluster.Leader == "" || len(replicas) != 2 || !replicas[0].Current || !replicas[1].Current {
			return false
		}
	}
	return len(all) > 0
}

func TestExternalClusterUnderFaults(t *testing.T) {
	started := startServices(t, 0)
	nats := &natstest.Cluster{Addrs: strings.Split(strings.ReplaceAll(started.find(`--log (\S+)`), "nats://", ""), ",")}
	c := &cluster{t: t, nats: nats, env: s3test.Environ(started.find(`AWS_ENDPOINT_URL=(\S+)`)), flags: []string{"--lake", "s3://bucket/tarn"}}
	// Each server is killed in turn, so the one that leads the stream is among them.
	weather(c, func(s *storm) {
		for i := range nats.Addrs {
			name := fmt.Sprint("nats-", i)
			id, err := strconv.Atoi(started.find(name + ` has process ID (\d+)`))
			check(t, err)
			check(t, syscall.Kill(id, syscall.SIGKILL))
			s.expectWrites(name+" was killed", c.nodes[i])
			s.calm()
			again := exec.Command(natsServer(), "-c", filepath.Join(started.find(`data are in (\S+)\. `), name+".conf"))
			check(t, again.Start())
			t.Cleanup(func() { _, _ = again.Process.Kill(), again.Wait() })
			// No other server may fail before this one has caught up.
			eventually(t, name+" has caught up", func() bool { return isReplicated(nats.Addrs[i]) })
			s.calm()
		}
	})
}

func TestExternalBenchmarkOfAReadOnlyNode(t *testing.T) {
	started := startServices(t, 0)
	bench := exec.Command("go", "run", "tarn/cmd/serve_bench", "--tarn", program, "--only=nodes", "--log", started.find(`--log (\S+)`), "--lake=s3://bucket/bench",
		"--keys=20000", "--memory-gb=1", "--duration=200ms", "--warmup=10ms", "--max-extension=0s")
	bench.Env = append(os.Environ(), s3test.Environ(started.find(`AWS_ENDPOINT_URL=(\S+)`))...)
	output, err := bench.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, figure := range []string{"stale lookups, over a single node's", "exact dashboards, over a single node's", "a new node's time to ready", "median lag"} {
		if strings.Count(string(output), figure) < 2 {
			t.Errorf("%q is not reported for both lakes", figure)
		}
	}
	t.Logf("%s", output)
}

func TestExternalClusterOutlastsOutages(t *testing.T) {
	bucket := s3test.Start(t)
	c := &cluster{t: t, nats: natstest.Start(t, "always"), env: bucket.Environ(), flags: []string{"--lake", "s3://bucket/l"}}
	c.add(3)[0].sql("CREATE TABLE t (id INTEGER PRIMARY KEY, v BIGINT); INSERT INTO t VALUES (1, 1); CHECKPOINT")
	write := func(through *node, value int) {
		eventually(t, "a write is taken", func() bool {
			_, err := through.send("/append/t", numbered(1, 2, value))
			return err == nil
		})
	}

	t.Log("while the bucket is down, another node takes over and writes go on")
	former, followers := c.roles()
	for _, n := range c.nodes {
		eventually(t, "the manifest is swapped in", func() bool { return strings.Contains(n.must("/metrics", ""), "\ntarn_backlog_rows 0\n") })
	}
	bucket.Inject(s3test.Down)
	former.kill()
	write(followers[0], 2)
	followers[1].expectRefusal(http.StatusServiceUnavailable, "/sql", "CHECKPOINT", "lake")
	expectIn(t, followers[1].must("/lookup/t/1", ""), `"v":2`)
	bucket.Inject(nil)
	followers[0].sql("CHECKPOINT")
	former.launch()
	former.await()
	c.expectEverywhere("/sql", "SELECT sum(v) AS v FROM t", `[{"v":2}]`)

	t.Log("without a majority of NATS, only stale reads go on")
	leader, _ := c.roles()
	c.nats.Stop(0)
	c.nats.Stop(1)
	leader.expectRefusal(http.StatusServiceUnavailable, "/append/t", numbered(2, 3, 1), "")
	for _, n := range c.nodes {
		n.expectRefusal(http.StatusServiceUnavailable, "/lookup/t/1", "", "up to date")
		expectIn(t, n.must("/lookup/t/1?stale_ms=600000", ""), `"v":2`)
	}
	leader.expectRefusal(http.StatusServiceUnavailable, "/ready", "", "cut off")
	c.nats.Restart(t, 0)
	write(leader, 3)
	c.expectEverywhere("/lookup/t/1", "", `[{"id":1,"v":3}]`)

	t.Log("a lake whose log is lost is refused, and can be taken over")
	leader.sql("CHECKPOINT")
	for _, n := range c.nodes {
		n.stop()
	}
	outputOf := func(arguments ...string) string {
		cmd := command(append(arguments, "--lake", "s3://bucket/l", "--data", t.TempDir())...)
		cmd.Env = append(cmd.Env, c.env...)
		output, _ := cmd.CombinedOutput() // The output says how it went.
		return string(output)
	}
	expectIn(t, outputOf("serve", "--addr", "127.0.0.1:0", "--log", natstest.Start(t, "always").URLs()), "does not exist, so commits")
	expectIn(t, outputOf("restore", "--take-over"), "Restored commit")
}
