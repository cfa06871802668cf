//go:build external

package systemtest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tarn/internal/testkit/natstest"
)

// readWithDeltaRS prints the newest version's rows as tarn does, having opened each checkpoint's version too.
const readWithDeltaRS = `
import glob, json, os, sys
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

table = DeltaTable(sys.argv[1])
checkpoints = sorted(int(os.path.basename(path)[:20]) for path in glob.glob(sys.argv[1] + "/_delta_log/*.checkpoint.parquet"))
for version in checkpoints:
    old = DeltaTable(sys.argv[1], version=version)
    assert old.metadata().id == table.metadata().id != ""
    assert "tarnManaged" in old.protocol().writer_features
    assert None not in pa.table(old.get_add_actions())["num_records"].to_pylist()
if checkpoints:
    with open(sys.argv[1] + "/_delta_log/_last_checkpoint") as file:
        assert json.load(file)["version"] == checkpoints[-1]
reader = QueryBuilder()
reader.execute("SET datafusion.execution.target_partitions = 1")
rows = pa.table(reader.register("t", table).execute("SELECT * FROM t ORDER BY id").read_all())
print(json.dumps(rows.to_pylist(), separators=(",", ":"), ensure_ascii=False), end="")
`

// exitAtOnce follows a script, since Arrow's threads may abort a Python that is shutting down.
const exitAtOnce = "\nimport os, sys; sys.stdout.flush(); os._exit(0)"

func python(script string, arguments ...string) (string, error) {
	var failure strings.Builder
	python := exec.Command("python3", append([]string{"-c", script + exitAtOnce}, arguments...)...)
	python.Stderr = &failure
	output, err := python.Output()
	if err != nil {
		err = fmt.Errorf("python, whose modules make tools installs: %w\n%s", err, &failure)
	}
	return string(output), err
}

func (s *server) location(table string) string {
	var tables []struct{ Name, Location string }
	check(s.t, json.Unmarshal([]byte(s.must("/tables", "")), &tables))
	return tables[slices.IndexFunc(tables, func(each struct{ Name, Location string }) bool { return each.Name == table })].Location
}

// expectReadBy holds a script's reading of a table to the server's own.
func (s *server) expectReadBy(script, table string) {
	s.t.Helper()
	got, err := python(script, s.location(table))
	check(s.t, err)
	if want := s.sql("FROM " + table + " ORDER BY id"); got != want {
		s.t.Fatalf("others read\n%.500s, not\n%.500s", got, want)
	}
}

func (s *server) expectPublished() {
	s.t.Helper()
	s.expectReadBy(readWithDeltaRS, "t")
	expectIn(s.t, s.must("/check", ""), `"findings":[]`)
}

// passCheckpoint publishes enough versions for a checkpoint, each with a new file and a deletion vector.
func (s *server) passCheckpoint() {
	for id := range 23 {
		s.sql(fmt.Sprintf("UPDATE t SET v = v + 1 WHERE id = %d; CHECKPOINT", id))
	}
}

const createT = "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO t SELECT range, 1 FROM range(200)"

func TestExternalDeltaLogOutlivesRestartsAndARestore(t *testing.T) {
	s := serve(t, t.TempDir())
	s.sql(createT)
	for _, change := range []string{
		"DELETE FROM t WHERE id > 100", "ALTER TABLE t ADD note VARCHAR DEFAULT 'old'", "ALTER TABLE t ALTER v TYPE BIGINT",
	} {
		s.passCheckpoint()
		eventually(t, "files are compacted", func() bool { return !strings.Contains(s.must("/metrics", ""), "\ntarn_compactions_total 0\n") })
		s.sql(change + "; CHECKPOINT")
		s.expectPublished()
		s.kill()
		s.start()
	}
	archive, dir := filepath.Join(t.TempDir(), "tarn.tar"), t.TempDir()
	run(t, 0, "backup", archive, "--url", s.url())
	run(t, 0, "restore", archive, "--data", dir)
	restored := serve(t, dir)
	restored.sql("CHECKPOINT")
	restored.expectPublished()
	restored.passCheckpoint()
	restored.expectPublished()
}

func TestExternalDeltaLogOutlivesItsLeader(t *testing.T) {
	c := &cluster{t: t, nats: natstest.Start(t, "always"), flags: []string{"--lake", t.TempDir()}}
	c.add(2)[0].sql(createT)
	for range 3 {
		leader, _ := c.roles()
		leader.passCheckpoint()
		leader.expectPublished()
		leader.stop()
		leader.launch()
		leader.await()
	}
}

func TestExternalDeltaLogOfRelease1IsRepaired(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("../../../lake/testdata/damaged_delta_log")))
	location := filepath.Join(dir, "lake/tables/1")
	_, err := python(readWithDeltaRS, location)
	expectIn(t, fmt.Sprint(err), "Invalid protocol action")
	expectIn(t, run(t, 1, "check", "--data", dir), "62.checkpoint.parquet lacks")
	s := serve(t, dir)
	eventually(t, "the repair has ended", func() bool {
		_, err := os.Stat(filepath.Join(location, "_delta_log/_last_checkpoint"))
		return err == nil
	})
	s.expectPublished()

	t.Log("so is a log that has lost its checkpoint")
	s.stop()
	check(t, os.Remove(filesLike(t, location, "_delta_log/*.checkpoint.parquet")[0]))
	s.start()
	s.sql("CHECKPOINT")
	s.expectPublished()
}
