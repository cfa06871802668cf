package attach_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tarn/lake/delta"
)

func (l *lake) commit(table string, version int64, actions ...string) {
	l.put(table+"/_delta_log/"+delta.CommitName(version), strings.Join(actions, "\n")+"\n")
}

func metadata(mode, partitions string, fields ...string) string {
	schema, _ := json.Marshal(`{"type":"struct","fields":[` + strings.Join(fields, ",") + `]}`)
	return fmt.Sprintf(`{"metaData":{"format":{"provider":"parquet"},"schemaString":%s,"partitionColumns":[%s],"configuration":{"delta.columnMapping.mode":%q}}}`, schema, partitions, mode)
}

func field(name, physical, kind string) string {
	return fmt.Sprintf(`{"name":%q,"type":%s,"nullable":true,"metadata":{"delta.columnMapping.physicalName":%q}}`, name, kind, physical)
}

func protocol(features string) string {
	return `{"protocol":{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":[` + features + `]}}`
}

func TestADeltaLogIsFollowed(t *testing.T) {
	l := startLake(t)
	id, at := field("id", "c1", `"long"`), field("at", "c2", `"timestamp"`)
	nested := field("list", "c3", `{"type":"array","elementType":{"type":"struct","fields":[`+field("a", "c4", `"integer"`)+`]}}`)
	l.write("d/x y/a.parquet", "SELECT range::INTEGER AS c1, [{'c4': range}] AS c3, TIMESTAMP '2026-01-01 12:00' AS c5 FROM range(5)")
	l.write("d/unlogged.parquet", "SELECT 9 AS c1")
	const file = `"path":"x%20y/a.parquet","partitionValues":{"c2":"2026-01-02 03:04:05"}`
	l.commit("d", 0, protocol(`"columnMapping","deletionVectors"`), metadata("name", `"at"`, id, at, nested), `{"add":{`+file+`}}`, `{"commitInfo":[1]}`)
	l.Attach("d", l.path("d"), "id")
	l.expect("/lookup/d/3", `[{"id":3,"at":"2026-01-02T03:04:05Z","list":[{"a":3}]}]`)

	// The vector is in the log, and has rows 3 and 4.
	const vector = `,"deletionVector":{"storageType":"i","pathOrInlineDv":"^Bg9^0rr910000000000iXQKl0rr91000315c8Xg0@@D7","sizeInBytes":36,"cardinality":2}`
	l.commit("d", 1, `{"add":{`+file+vector+`}}`, `{"remove":{`+file+`}}`, metadata("name", `"at"`, field("key", "c1", `"long"`), at, field("seen", "c5", `"timestamp"`)))
	if status := l.refresh("d"); *status.DeltaVersion != 1 || status.Rows != 3 {
		t.Errorf("got %+v %+v", status, status.Status)
	}
	const row = `[{"key":2,"at":"2026-01-02T03:04:05Z","seen":"2026-01-01T12:00:00Z"}]`
	l.expect("/lookup/d/3", `[]`)
	l.expect("/lookup/d/2", row)
	if got := l.SQL("FROM d WHERE key > 1", "tz=Asia/Tokyo").Body; got != row {
		t.Errorf("in another time zone: %s", got)
	}

	l.commit("d", 2, `{"remove":{`+file+vector+`}}`, `{"add":{`+file+`}}`)
	l.refresh("d")
	l.expect("/lookup/d/4?columns=key", `[{"key":4}]`)

	l.commit("d", 4, `{"remove":{`+file+`}}`)
	l.refused(l.Do("POST", "/refresh/d", ""), 400, "00000000000000000003.json: it is missing")
	l.commit("d", 3, protocol(`"columnMapping","timeMachine"`))
	l.refused(l.Do("POST", "/refresh/d", ""), 400, `reader feature \"timeMachine\"`)
	l.remove("d/_delta_log")
	l.refused(l.Do("POST", "/refresh/d", ""), 400, "_delta_log")
	l.expect("SELECT count(*) AS n FROM d", `[{"n":5}]`)
}

func TestADeltaLogCannotNameFilesOutside(t *testing.T) {
	l, outside := startLake(t), t.TempDir()
	check(t, os.WriteFile(outside+"/a.parquet", []byte(l.parquet("SELECT 1 AS id")), 0o600))
	l.write("d/a.parquet", "SELECT 1 AS id")
	relative, err := filepath.Rel(l.path("d"), outside)
	check(t, err)
	for _, add := range []string{
		`"path":"file://` + outside + `/a.parquet"`, `"path":"` + relative + `/a.parquet"`,
		`"path":"a.parquet","deletionVector":{"storageType":"p","pathOrInlineDv":"` + outside + `/a.parquet"}`,
	} {
		l.commit("d", 0, protocol(""), metadata("none", "", field("id", "", `"long"`)), `{"add":{`+add+`}}`)
		l.refused(l.tryAttach(l.path("d"), ""), 403, "--allow-attach")
	}
}

// publishing starts a server that may attach its own lake.
func publishing(t *testing.T, retention time.Duration) *lake {
	l := startLake(t)
	l.Config.Store.Dir, l.Config.Store.Retention = l.path("data"), retention
	l.Restart()
	return l
}

func TestPublishedTablesFollowEveryChange(t *testing.T) {
	l := publishing(t, 0)
	l.SQL(`CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER, s STRUCT(a INTEGER, m MAP(VARCHAR, STRUCT(b DATE)))[], gone VARCHAR) WITH (version_column='v'); CHECKPOINT`)
	l.Attach("seen", l.table("t").Location, "id")
	changes := []string{
		`INSERT INTO t SELECT range, 1, [{'a': range, 'm': MAP {'k': {'b': DATE '2026-01-01'}}}], 'x' FROM range(100)`,
		"DELETE FROM t WHERE id % 7 = 0", "ALTER TABLE t DROP gone", "ALTER TABLE t ADD empty DOUBLE", "ALTER TABLE t ADD filled VARCHAR DEFAULT 'old'",
		`ALTER TABLE t RENAME s TO "a b,c"`, "ALTER TABLE t ALTER id TYPE BIGINT",
	}
	for round := range 40 {
		changes = append(changes, fmt.Sprintf("UPDATE t SET v = v + 1 WHERE id %% 20 = %d", round%20))
	}
	for i, change := range append(changes, "TRUNCATE t") {
		if l.SQL(change); i%9 == 8 {
			check(t, l.Store.Compactor.Compact(t.Context()))
			l.Restart()
		}
		l.SQL("CHECKPOINT")
		l.refresh("seen")
		want := l.SQL("FROM t ORDER BY id").Body
		l.expect("FROM seen ORDER BY id", want)
		l.expect("/lookup/seen?prefix=true", want)
	}
	if log, err := os.ReadDir(filepath.Join(l.table("t").Location, delta.LogDir)); err != nil || len(log) > 23 {
		t.Errorf("the log has kept %d files: %v", len(log), err)
	}
}

func TestAFirstVersionWithRows(t *testing.T) {
	l := publishing(t, 0)
	l.SQL("CREATE TABLE t AS FROM range(10); CHECKPOINT; DELETE FROM t WHERE range = 1; CHECKPOINT")
	l.Attach("seen", l.table("t").Location)
	l.expect("SELECT count(*) AS n FROM seen", `[{"n":9}]`)
	l.SQL("TRUNCATE t; CHECKPOINT")
	l.refresh("seen")
	l.expect("SELECT count(*) AS n FROM seen", `[{"n":0}]`)
}

func TestFilesStayForOutsideReaders(t *testing.T) {
	l := publishing(t, time.Hour)
	l.SQL("CREATE TABLE t AS FROM range(10); CHECKPOINT; DELETE FROM t WHERE range < 3; CHECKPOINT")
	location := l.table("t").Location
	l.Attach("reader", location)
	l.SQL("TRUNCATE t; CHECKPOINT; DROP TABLE t; CHECKPOINT")
	l.Restart()
	l.SQL("CHECKPOINT")
	l.expect("SELECT count(*) AS n FROM reader", `[{"n":7}]`)

	l.Config.Store.Retention = 0
	l.Restart()
	l.SQL("CHECKPOINT")
	check(t, filepath.WalkDir(location, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			t.Errorf("%s has outlived its retention", path)
		}
		return err
	}))
}

// A round that comes before the old files are rewritten must leave the old version whole.
func TestPublishingWaitsForRewrittenFiles(t *testing.T) {
	l := publishing(t, 0)
	l.SQL("CREATE TABLE t AS FROM range(4); CHECKPOINT; DELETE FROM t WHERE range = 0; CHECKPOINT; ALTER TABLE t ADD n INTEGER DEFAULT 5; DELETE FROM t WHERE range = 1")
	check(t, l.Store.Tiering.Checkpoint())
	l.Attach("seen", l.table("t").Location)
	l.expect("FROM seen ORDER BY 1", `[{"range":1},{"range":2},{"range":3}]`)
	check(t, l.Store.Compactor.Compact(t.Context()))
	check(t, l.Store.Tiering.Checkpoint())
	l.refresh("seen")
	l.expect("FROM seen ORDER BY 1", `[{"range":2,"n":5},{"range":3,"n":5}]`)
}
