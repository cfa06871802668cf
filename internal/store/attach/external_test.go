//go:build external

package attach_test

import (
	"os/exec"
	"testing"
	"time"

	"tarn/internal/testkit/tarntest"
)

func TestExternalEngines(t *testing.T) {
	if output, err := exec.Command("python3", "-c", "import deltalake, duckdb, pyarrow").CombinedOutput(); err != nil {
		t.Fatalf("install deltalake, python-duckdb and pyarrow from conda-forge, as make tools does: %v\n%s", err, output)
	}
	for _, scenario := range []string{"pyarrow_writes", "pyarrow_writes_odd_types", "duckdb_writes", "delta_rs_writes", "delta_rs_repeats_a_key", "delta_rs_reads", "delta_rs_reads_every_type", "others_read_dense_pages", "export_is_plain"} {
		t.Run(scenario, func(t *testing.T) {
			l := startLake(t, func(c *tarntest.Config) {
				c.Node.Attach.PollEvery, c.Store.Retention = 50*time.Millisecond, time.Hour
			})
			if output, err := exec.Command("python3", "-B", "testdata/engines.py", scenario, l.URL, l.dir).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
		})
	}
}

func TestExternalIceberg(t *testing.T) {
	if output, err := exec.Command("python3-iceberg", "-c", "import pyiceberg").CombinedOutput(); err != nil {
		t.Fatalf("install pyiceberg with .ci/tools-iceberg, as make tools does: %v\n%s", err, output)
	}
	for _, scenario := range []string{"version_1", "version_2", "every_type", "added_files"} {
		t.Run(scenario, func(t *testing.T) {
			l := startLake(t)
			if output, err := exec.Command("python3-iceberg", "-B", "testdata/iceberg.py", scenario, l.URL, l.dir).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
		})
	}
}
