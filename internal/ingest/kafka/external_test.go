//go:build external

package kafka_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// kcat shares no code with the brokers or with the source.
func TestExternalKcatProduces(t *testing.T) {
	r := newRig(t, 3, "")
	r.SQL("CREATE TABLE t (id INT PRIMARY KEY, codec VARCHAR)")
	r.create("")
	kcat := func(lines string, flags ...string) {
		command := exec.CommandContext(t.Context(), "kcat", append(flags, "-P", "-b", r.cluster.ListenAddrs()[0], "-t", "t", "-K", "|", "-Z")...)
		command.Stdin = strings.NewReader(lines)
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("kcat %v: %v\n%s", flags, err, output)
		}
	}
	for i, codec := range []string{"gzip", "lz4", "none", "snappy", "zstd"} {
		var lines strings.Builder
		for id := i * 1000; id < (i+1)*1000; id++ {
			fmt.Fprintf(&lines, "%d|{\"id\":%[1]d,\"codec\":%q}\n", id, codec)
		}
		kcat(lines.String(), "-X", "compression.codec="+codec)
	}
	kcat("0|\n1|\n4999|\n")
	r.catchUp()
	r.expect("SELECT codec, count(*) FROM t GROUP BY 1 ORDER BY 1", "gzip,998", "lz4,1000", "none,1000", "snappy,1000", "zstd,999")
}
