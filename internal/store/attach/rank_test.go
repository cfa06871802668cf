package attach_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"tarn/lake/delta"
)

// ranked is a keyed Delta table "d". Each file has the key 1 with a value of its own, and its name and
// time on disk say nothing of its rank.
type ranked struct {
	*lake
	version int64
}

func startRanked(t *testing.T) *ranked {
	r := &ranked{lake: startLake(t)}
	r.commit("d", 0, protocol(`"deletionVectors"`), metadata("none", "", field("id", "", `"long"`), field("v", "", `"long"`)))
	return r
}

// add writes a file if it is new.
func (r *ranked) add(name string, v int, more ...string) string {
	if _, err := os.Stat(r.path("d/" + name)); err != nil {
		r.write("d/"+name, fmt.Sprintf("SELECT if(range = 0, 1, 100 * %d + range) AS id, %[1]d::BIGINT AS v FROM range(5)", v))
	}
	return fmt.Sprintf(`{"add":{"path":%q,"dataChange":true%s}}`, name, strings.Join(more, ""))
}

func removed(name string) string { return fmt.Sprintf(`{"remove":{"path":%q}}`, name) }

func (r *ranked) next(operation string, actions ...string) {
	r.version++
	r.commit("d", r.version, append(actions, fmt.Sprintf(`{"commitInfo":{"operation":%q}}`, operation))...)
}

// checkpoint stands for the versions so far.
func (r *ranked) checkpoint() {
	snapshot := delta.NewSnapshot()
	read := delta.Reader(func(name string) ([]byte, error) { return os.ReadFile(r.path("d/_delta_log/" + name)) })
	for version := range r.version + 1 {
		actions, err := read.Actions(delta.CommitName(version))
		check(r.t, err)
		snapshot.Apply(actions)
	}
	content, err := snapshot.EncodeCheckpoint()
	check(r.t, err)
	r.put("d/_delta_log/"+delta.CheckpointName(r.version), string(content))
}

func (r *ranked) cleanUp() {
	for version := range r.version {
		r.remove("d/_delta_log/" + delta.CommitName(version))
	}
}

func (l *lake) expectWinner(table string, v int) {
	l.t.Helper()
	l.refresh(table)
	want := fmt.Sprintf(`[{"id":1,"v":%d}]`, v)
	l.expect("/lookup/"+table+"/1", want)
	l.expect("FROM "+table+" WHERE id < 2", want)
}

// expectAlways asks the table that has followed each commit, and one that reads the log now.
func (r *ranked) expectAlways(v int) {
	r.t.Helper()
	r.expectWinner("d", v)
	r.Attach("fresh", r.path("d"), "id")
	r.expectWinner("fresh", v)
	r.SQL("DROP TABLE fresh")
}

func TestTheLogRanksADeltaTablesFiles(t *testing.T) {
	r := startRanked(t)
	newest, middle, oldest := r.add("a", 3), r.add("b", 2), r.add("c", 1)
	r.next("WRITE", oldest)
	r.Attach("d", r.path("d"), "id")
	r.next("WRITE", middle)
	r.next("WRITE", newest)
	r.expectAlways(3)

	// The oldest file is written again and again, and each time stays the oldest.
	last := "c"
	for _, operation := range []string{"DELETE", "UPDATE", "MERGE", "OPTIMIZE"} {
		r.next(operation, r.add(operation, 1, fmt.Sprintf(`,"dataChange":%t`, operation != "OPTIMIZE")), removed(last))
		last = operation
	}
	r.expectAlways(3)
	const vector = `,"deletionVector":{"storageType":"i","pathOrInlineDv":"^Bg9^0rr910000000000iXQKl0rr91000315c8Xg0@@D7","sizeInBytes":36,"cardinality":2}`
	r.next("WRITE", removed("b"), r.add("b", 2, vector))
	r.next("RESTORE", removed(last), oldest)
	r.expectAlways(3)

	r.next("MERGE", removed("c"), r.add("elsewhere", 4, `,"partitionValues":{"p":"new"}`))
	r.expectAlways(4)
	r.next("WRITE", removed("a"), r.add("overwritten", 5))
	r.checkpoint()
	r.expectAlways(5)

	// Now only the attachment knows the order, and "elsewhere" is the last by name.
	r.next("WRITE", r.add("0", 6))
	r.checkpoint()
	r.next("DELETE", removed("elsewhere"), r.add("z", 4, `,"partitionValues":{"p":"new"}`))
	r.expectAlways(6)
	r.cleanUp()
	r.Restart()
	r.expectWinner("d", 6)
	r.restartWithoutDerived()
	r.expectWinner("d", 6)
}

func TestACheckpointAloneRanksByWhatItSaysOfTheFiles(t *testing.T) {
	for _, column := range []string{"modificationTime", "defaultRowCommitVersion"} {
		t.Run(column, func(t *testing.T) {
			r := startRanked(t)
			for v, name := range []string{"a", "b", "c"} {
				r.next("WRITE", r.add(name, 3-v, fmt.Sprintf(`,%q:%d`, column, 1003-v)))
			}
			r.checkpoint()
			r.cleanUp()
			r.Attach("d", r.path("d"), "id")
			r.expectWinner("d", 3)
		})
	}
}

// The first log gives what release 1 stored: the files in the order of their own times.
func TestAWrongOrderIsPutRightByTheNextRefresh(t *testing.T) {
	for _, cleaned := range []bool{false, true} {
		t.Run(fmt.Sprint("cleaned=", cleaned), func(t *testing.T) {
			r := startRanked(t)
			newer, older := r.add("a", 2, `,"modificationTime":1002`), r.add("b", 1, `,"modificationTime":1001`)
			r.next("WRITE", newer)
			r.next("WRITE", older)
			r.Attach("d", r.path("d"), "id")
			r.expectWinner("d", 1)
			r.Stop()
			r.version = 0
			r.next("WRITE", older)
			if r.next("WRITE", newer); cleaned {
				r.checkpoint()
				r.cleanUp()
			}
			r.Restart()
			r.expectWinner("d", 2)
		})
	}
}

func TestADamagedCommitBeforeACheckpointIsDoneWithout(t *testing.T) {
	r := startRanked(t)
	r.next("WRITE", r.add("a", 1))
	r.next("WRITE", r.add("b", 2))
	r.checkpoint()
	r.commit("d", 1, "{")
	r.Attach("d", r.path("d"), "id")
	r.expectWinner("d", 2)
}

func TestARefreshThatIsFarBehindStartsFromTheCheckpoint(t *testing.T) {
	r := startRanked(t)
	r.next("WRITE", r.add("a", 1))
	r.Attach("d", r.path("d"), "id")
	for range 1001 {
		r.next("WRITE")
	}
	r.next("WRITE", r.add("b", 2))
	r.checkpoint()
	r.commit("d", 2, `{"add":{"path":"never read"}}`)
	r.expectWinner("d", 2)
}

func TestObjectsOfOneSecondAreRankedByItsFractions(t *testing.T) {
	l := startBucketLake(t, 1<<20)
	listWith := func(fractions map[string]string) {
		l.bucket.Inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if !r.URL.Query().Has("list-type") {
				store.ServeHTTP(w, r)
				return
			}
			answer := httptest.NewRecorder()
			store.ServeHTTP(answer, r)
			entry := regexp.MustCompile(`<Key>in/t/(\w)\.parquet</Key>\s*<LastModified>[^<]*`)
			_, _ = w.Write(entry.ReplaceAllFunc(answer.Body.Bytes(), func(found []byte) []byte {
				name, start := entry.FindSubmatch(found)[1], found[:bytes.LastIndexByte(found, '>')+1]
				return fmt.Appendf(nil, "%s2026-01-02T03:04:05%sZ", start, fractions[string(name)])
			}))
		})
	}
	l.upload("in/t/a.parquet", "SELECT 1 AS id, 2 AS v")
	l.upload("in/t/b.parquet", "SELECT 1 AS id, 1 AS v")
	listWith(nil)
	l.Attach("t", "s3://bucket/in/t", "id")
	l.expectWinner("t", 1)
	listWith(map[string]string{"a": ".250", "b": ".125"})
	l.expectWinner("t", 2)
}
