//go:build external

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tarn/loadgen/report"
)

// runBuilt runs the real programs in the usual temporary directory, which Postgres can reach
// even when it runs as another user.
func runBuilt(t *testing.T, bin string, args ...string) finishedRun {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "serve_bench"),
		append(args, "--keys=20000", "--memory-gb=1", "--duration=50ms", "--warmup=10ms", "--json")...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return finishedRun{stdout: stdout.String(), stderr: stderr.String(), exitCode: cmd.ProcessState.ExitCode()}
}

func TestExternalWorkloads(t *testing.T) {
	bin := t.TempDir()
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", bin, "tarn/cmd/tarn", "tarn/cmd/serve_bench").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	postgres, itself := []string{report.Postgres}, []string{""}
	t.Run("peers", func(t *testing.T) {
		workloads := map[string][]string{
			"lookup-64": {report.Valkey, report.Postgres}, "lookup-batch": {report.Valkey},
			"append-row": postgres, "insert-row-8": postgres, "update-row-8": postgres, "bulk-load": postgres, "pgbench": postgres,
			"bulk-load-shuffled": postgres, "pgbench-write": postgres, "to-sql": postgres,
		}
		wantResults(t, runBuilt(t, bin, "--peers=valkey,postgres", only(workloads)), workloads)
	})
	t.Run("servers of its own", func(t *testing.T) {
		workloads := map[string][]string{
			"start": nil, "lookup-p99-8": {report.Floor}, "scale-memory": itself, "scale-growth": itself, "many-tables": itself,
			"attach": itself, "many-files": itself, "iceberg": itself, "iceberg-refresh": itself, "iceberg-files": nil,
		}
		wantResults(t, runBuilt(t, bin, only(workloads)), workloads)
	})
	t.Run("flight", func(t *testing.T) {
		workloads := map[string][]string{"flight-in": itself, "flight-out": {report.DuckDB}}
		wantResults(t, runBuilt(t, bin, "--peers=duckdb", only(workloads)), workloads)
	})
	t.Run("tenants", func(t *testing.T) {
		workloads := map[string][]string{
			"varied": itself, "sliding": itself, "one-text": itself, "unaided": itself, "varied-cold": itself,
			"endpoints": itself, "live-boards": itself,
			"varied-large": itself,
		}
		dir := t.TempDir()
		wantResults(t, runBuilt(t, bin, only(workloads), "--events=5000", "--max-extension=50ms", "--events-dir", dir,
			"--panels=plans,over-postgres,sliding-now,all-joins,self-join"), workloads)
		if kept, err := os.ReadDir(dir); len(kept) != 3 {
			t.Errorf("got %v (error %v), want the usual events, the clustered ones and the large ones", kept, err)
		}
	})
	t.Run("profile", func(t *testing.T) {
		dir := t.TempDir()
		wantResults(t, runBuilt(t, bin, "--only=lookup-1", "--profile", dir), map[string][]string{"lookup-1": nil})
		const gzipMagic = "\x1f\x8b"
		if profile, err := os.ReadFile(filepath.Join(dir, "lookup-1.01.pprof")); !strings.HasPrefix(string(profile), gzipMagic) {
			t.Errorf("got %.20q and error %v, want a compressed profile", profile, err)
		}
	})
}
