package attach_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

type icebergRow struct {
	ID   *int32 `json:"id"`
	Part string `json:"part"`
	V    int64  `json:"v"`
}

func asJSON(rows []icebergRow) string {
	text, _ := json.Marshal(append([]icebergRow{}, rows...))
	return string(text)
}

// Each row has its own v, and later rows have higher ones.
func TestAnIcebergTableEqualsItsModel(t *testing.T) {
	for seed, c := range []struct {
		version int
		by      ice.Transform
	}{{1, ice.BucketTransform{NumBuckets: 2}}, {2, nil}, {2, ice.IdentityTransform{}}, {3, ice.TruncateTransform{Width: 1}}} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			l, random := startLake(t), rand.New(rand.NewPCG(uint64(seed), 20))
			w := newIceberg(t, l.dir, c.version, c.by)
			l.Attach("whole", l.path("db/t"))
			l.attachWith("keyed", l.path("db/t"), `"key":["id"],"version_column":"v","where":"v % 5 <> 0"`)
			var model []icebergRow
			var serial int64
			draw := func(count int) (rows []icebergRow) {
				for range count {
					serial++
					id := []*int32{nil, new(int32(-1 << 31)), new(int32(0)), new(int32(1<<31 - 1))}[random.IntN(4)]
					rows = append(rows, icebergRow{id, []string{"a", "é"}[random.IntN(2)], serial})
				}
				return rows
			}
			for step, kind := range "aapeaRpuep" {
				switch {
				case kind == 'R':
					l.Restart()
				case kind == 'a' || c.version == 1:
					rows := draw(7)
					w.append(asJSON(rows))
					model = append(model, rows...)
				case kind == 'p':
					gone := []int64{model[random.IntN(len(model))].V, model[len(model)-1].V}
					w.deleteWhere(ice.IsIn(ice.Reference("v"), gone...))
					model = slices.DeleteFunc(model, func(row icebergRow) bool { return slices.Contains(gone, row.V) })
				default:
					// Where there are partitions, a delete by ID reaches only its own. An upsert keeps its new row.
					row := model[random.IntN(len(model))]
					model = slices.DeleteFunc(model, func(other icebergRow) bool {
						return asJSON([]icebergRow{{ID: row.ID}}) == asJSON([]icebergRow{{ID: other.ID}}) && (c.by == nil || row.Part == other.Part)
					})
					var added []ice.DataFile
					if kind == 'u' {
						row.V = draw(1)[0].V
						added, model = w.dataFiles(asJSON([]icebergRow{row})), append(model, row)
					}
					w.change(added, w.equalityDeletes(asJSON([]icebergRow{row}), []int{1}))
				}
				t.Log("step", step)
				l.refresh("whole")
				counted := l.refresh("keyed").Rows
				l.expect("FROM whole ORDER BY v", asJSON(model))
				var newest []icebergRow
				for _, id := range []int32{-1 << 31, 0, 1<<31 - 1} {
					var found []icebergRow
					for _, row := range model {
						if row.ID != nil && *row.ID == id && row.V%5 != 0 {
							found = []icebergRow{row}
						}
					}
					l.expect(fmt.Sprint("/lookup/keyed/", id), asJSON(found))
					newest = append(newest, found...)
				}
				l.expect("FROM keyed ORDER BY id", asJSON(newest))
				if counted != int64(len(newest)) {
					t.Fatalf("the refresh counted %d rows, and there are %d", counted, len(newest))
				}
			}
			if deletes := w.CurrentSnapshot().Summary.Properties; c.version > 1 && (deletes["total-position-deletes"] == "0" || deletes["total-equality-deletes"] == "0") {
				t.Errorf("the table lacks a kind of delete: %v", deletes)
			}
		})
	}
}

func TestIcebergColumnsGoByTheirIDs(t *testing.T) {
	l := startLake(t)
	w := newIceberg(t, l.dir, 3, nil)
	w.append(`[{"id":1,"part":"a","v":10},{"id":2,"part":"b","v":20},{"id":3,"part":"c","v":30}]`)
	first := strconv.FormatInt(w.CurrentSnapshot().SnapshotID, 10)
	l.Attach("t", l.path("db/t"), "id")
	w.change(nil, w.equalityDeletes(`[{"part":"b"}]`, []int{2}, "part"))
	w.change(nil, w.equalityDeletes(`[{"id":3}]`, []int{1}, "id"))
	w.alter(func(u *table.UpdateSchema) {
		u.UpdateColumn([]string{"id"}, table.ColumnUpdate{FieldType: ice.Optional[ice.Type]{Val: ice.PrimitiveTypes.Int64, Valid: true}})
		u.DeleteColumn([]string{"part"}).RenameColumn([]string{"v"}, "amount")
	})
	w.alter(func(u *table.UpdateSchema) {
		u.RenameColumn([]string{"id"}, "key").AddColumn([]string{"part"}, ice.PrimitiveTypes.String, "", false, nil)
		u.AddColumn([]string{"v"}, ice.PrimitiveTypes.Int32, "", false, ice.Int32Literal(7))
	})
	w.append(`[{"key":5000000000,"amount":1,"part":"b","v":null}]`)
	if status := l.refresh("t"); status.Format != "iceberg" || *status.IcebergSnapshot != fmt.Sprint(w.CurrentSnapshot().SnapshotID) {
		t.Errorf("got %+v", status.Status)
	}
	l.expect("FROM t ORDER BY key", `[{"key":1,"amount":10,"part":null,"v":7},{"key":5000000000,"amount":1,"part":"b","v":null}]`)
	l.expect("/lookup/t/1", `[{"key":1,"amount":10,"part":null,"v":7}]`)
	l.attachWith("old", l.path("db/t"), `"snapshot":"`+first+`"`)
	l.expect("FROM old WHERE id = 2", `[{"id":2,"part":"b","v":20}]`)

	w.alter(func(u *table.UpdateSchema) { u.AddColumn([]string{"odd"}, ice.PrimitiveTypes.Binary, "", false, nil) })
	content, err := json.Marshal(w.Metadata())
	check(t, err)
	l.put("db/t/metadata/v99.metadata.json", strings.Replace(string(content), `"binary"`, `"variant"`, 1))
	l.refused(l.Do("POST", "/refresh/t", ""), 400, `\"odd\" has the Iceberg type variant`)
	l.attachWith("narrow", l.path("db/t"), `"columns":["amount"]`)
	l.expect("FROM narrow ORDER BY 1", `[{"amount":1},{"amount":10}]`)
}

func TestAnIcebergFileMayLackIDsAndItsPartitionColumn(t *testing.T) {
	l := startLake(t)
	w := newIceberg(t, l.dir, 2, ice.IdentityTransform{})
	l.write("hive/100%25.parquet", "SELECT 5 AS legacy, 1::INTEGER AS id")
	w.change(w.describe("file:"+l.path("hive/100%25.parquet"), ice.ParquetFile, map[int]any{1000: "it's"}, 1), nil)
	l.refused(l.tryAttach(l.path("db/t"), ""), 400, "has no field IDs")
	w.mapNames(`[{"field-id":1,"names":["id"]},{"field-id":3,"names":["v","legacy"]}]`)
	l.Attach("t", l.path("db/t"), "id")
	l.expect("/lookup/t/1", `[{"id":1,"part":"it's","v":5}]`)
	l.expect("FROM t WHERE part = 'it''s'", `[{"id":1,"part":"it's","v":5}]`)
}

func filesUnder(t *testing.T, dir string, suffixes ...string) (paths []string) {
	check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if slices.Contains(suffixes, filepath.Ext(path)) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestAnIcebergRefreshReadsOnlyWhatIsNew(t *testing.T) {
	l := startLake(t)
	w := newIceberg(t, l.dir, 2, nil)
	w.append(`[{"id":1,"v":1},{"id":2,"v":2},{"id":3,"v":3}]`)
	w.deleteWhere(ice.EqualTo(ice.Reference("id"), int32(3)))
	l.Attach("t", l.path("db/t"), "id")
	old := filesUnder(t, l.dir, ".avro", ".parquet")
	w.append(`[{"id":2,"v":4}]`)
	for _, path := range old {
		check(t, os.Rename(path, path+".away"))
	}
	if status := l.refresh("t"); status.Rows != 2 || status.DuplicateKeys != 1 {
		t.Errorf("got %+v %+v", status, status.Status)
	}
	for _, path := range old {
		check(t, os.Rename(path+".away", path))
		check(t, os.Chtimes(path, time.Now(), time.Now().Add(time.Hour)))
	}
	// The query finds the files touched, which a refresh of its own then has to see.
	const want = `[{"id":1,"v":1},{"id":2,"v":4}]`
	l.expect("SELECT id, v FROM t ORDER BY id", want)
	w.append(`[{"id":1,"v":5}]`)
	l.refresh("t")
	l.restartWithoutDerived()
	l.expect("SELECT id, v FROM t ORDER BY id", `[{"id":1,"v":5},{"id":2,"v":4}]`)
}

func TestAnIcebergTableIsFoundByItsFolderOrAMetadataFile(t *testing.T) {
	l := startLake(t)
	w := newIceberg(t, t.TempDir(), 2, nil)
	w.append(`[{"id":1},{"id":2}]`)
	earlier := filepath.Base(w.MetadataLocation())
	w.deleteWhere(ice.EqualTo(ice.Reference("id"), int32(1)))
	check(t, os.CopyFS(l.path("copy"), os.DirFS(strings.TrimPrefix(w.Location(), "file://"))))
	l.Attach("folder", l.path("copy"))
	l.Attach("file", l.path("copy/metadata/"+earlier))
	l.expect("SELECT (SELECT list(id) FROM folder) AS a, (SELECT count(*) FROM file) AS b", `[{"a":[2],"b":2}]`)

	l.refused(l.tryAttach(l.path("copy"), `,"snapshot":"nope"`), 400, `no branch, tag or snapshot \"nope\"`)
	l.refused(l.tryAttach(l.path("copy/data"), `,"snapshot":"main"`), 400, "is not an Iceberg table")
	l.refused(l.tryAttach(l.dir, ""), 400, "attach it by itself")
	for _, path := range filesUnder(t, l.path("copy"), ".avro") {
		content, err := os.ReadFile(path)
		check(t, err)
		check(t, os.WriteFile(path, content[:len(content)-20], 0o600))
	}
	l.refused(l.tryAttach(l.path("copy"), ""), 400, ".avro as part of an Iceberg table")
	l.put("copy/metadata/v9.metadata.json", `{"format-version":4}`)
	l.refused(l.Do("POST", "/refresh/folder", ""), 400, "format-version")
	l.put("copy/metadata/v9.gz.metadata.json", "{}")
	l.refused(l.Do("POST", "/refresh/folder", ""), 400, "have the same version")
	l.expect("SELECT id FROM folder", `[{"id":2}]`)
}

func TestWhatAnIcebergTableNamesIsChecked(t *testing.T) {
	l, outside := startLake(t), t.TempDir()
	l.write("a.parquet", "SELECT 1 AS id")
	check(t, os.WriteFile(outside+"/a.parquet", []byte(l.parquet("SELECT 1 AS id")), 0o600))
	for i, c := range []struct {
		path   string
		format ice.FileFormat
		rows   int64
		status int
		words  string
	}{
		{"file://" + outside + "/a.parquet", ice.ParquetFile, 1, 403, "--allow-attach"},
		{"s3://bucket/a.parquet", ice.ParquetFile, 1, 400, "not a local file"},
		{l.path("a.orc"), ice.OrcFile, 1, 400, "in the format ORC"},
		{l.path("gone.parquet"), ice.ParquetFile, 1, 400, "gone.parquet"},
		{l.path("a.parquet"), ice.ParquetFile, 2, 400, "its Iceberg manifest says 2"},
	} {
		w := newIceberg(t, l.path(fmt.Sprint(i)), 2, nil)
		w.change(w.describe(c.path, c.format, nil, c.rows), nil)
		l.refused(l.tryAttach(l.path(fmt.Sprint(i, "/db/t")), ""), c.status, c.words)
	}
}

func TestAnIcebergTableInABucket(t *testing.T) {
	l := startBucketLake(t, 1<<20)
	w := newIceberg(t, t.TempDir(), 3, nil)
	dir, uploaded := strings.TrimPrefix(w.Location(), "file://"), map[string]bool{}
	upload := func() {
		for _, path := range filesUnder(t, dir, ".parquet", ".puffin", ".avro", ".json") {
			content, err := os.ReadFile(path)
			if check(t, err); !uploaded[path] {
				l.bucket.Put("in/t"+strings.TrimPrefix(path, dir), content)
			}
			uploaded[path] = true
		}
	}
	w.append(`[{"id":1},{"id":2}]`)
	upload()
	l.Attach("t", "s3://bucket/in/t", "id")
	if requests := l.requestsOf(func() { l.refresh("t") }); requests != 1 {
		t.Errorf("a refresh without a change made %d requests", requests)
	}
	w.deleteWhere(ice.EqualTo(ice.Reference("id"), int32(1)))
	upload()
	l.refresh("t")
	l.expect("SELECT id FROM t", `[{"id":2}]`)
}

func TestAKeyKeepsItsNameInAnIcebergTableThatIsMadeAgain(t *testing.T) {
	l := startLake(t)
	newIceberg(t, l.dir, 2, nil).append(`[{"id":1,"v":1}]`)
	l.Attach("t", l.path("db/t"), "id")
	l.remove("db/t")
	// The field ID that the key had is now that of another column.
	w := newIceberg(t, l.dir, 2, nil)
	w.alter(func(u *table.UpdateSchema) { u.RenameColumn([]string{"id"}, "n") })
	w.alter(func(u *table.UpdateSchema) { u.RenameColumn([]string{"v"}, "id") })
	w.append(`[{"n":7,"id":1},{"n":7,"id":2}]`)
	l.refresh("t")
	l.expect("SELECT id, n FROM t ORDER BY id", `[{"id":1,"n":7},{"id":2,"n":7}]`)
	l.Restart()
	w.alter(func(u *table.UpdateSchema) { u.RenameColumn([]string{"id"}, "key") })
	l.refresh("t")
	l.expect("/lookup/t/2", `[{"n":7,"part":null,"key":2}]`)
}

func TestIcebergNanosecondsAreRounded(t *testing.T) {
	l := startLake(t)
	w := newIceberg(t, l.dir, 3, nil)
	w.alter(func(u *table.UpdateSchema) {
		u.AddColumn([]string{"zoned"}, ice.PrimitiveTypes.TimestampTzNs, "", false, nil)
		u.AddColumn([]string{"plain"}, ice.PrimitiveTypes.TimestampNs, "", false, nil)
	})
	w.append(`[{"id":1,"zoned":1001,"plain":1001},{"id":2,"zoned":1002,"plain":1002}]`)
	l.Attach("t", l.path("db/t"), "id")
	l.expect("/lookup/t/1?columns=zoned,plain", `[{"zoned":"1970-01-01T00:00:00.000001Z","plain":"1970-01-01T00:00:00.000001"}]`)
	// Once rounded, the two rows are alike.
	w.change(nil, w.equalityDeletes(`[{"zoned":1001}]`, []int{4}, "zoned"))
	l.refused(l.Do("POST", "/refresh/t", ""), 400, "timestamptz_ns")
}
