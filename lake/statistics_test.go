package lake

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/testkit/rowtest"
)

func TestPublishedStatisticsBoundEveryValue(t *testing.T) {
	db := openDuckDB(t)
	lake, _ := openLake(t, vfs.Default, t.TempDir())
	for _, typ := range rowtest.Scalars() {
		table, bounded := rowtest.Table(1, typ), 0
		name := table.Columns[0].Name
		var checks []string
		for seed := range schema.RowID(12) {
			written := writeRows(t, lake, table, randomRows(table, 1+100*seed, 1, 1+int(seed)/2))[0]
			file, err := lake.OpenFile(written.FileInfo)
			check(t, err)
			add, err := addOf(file, table, 0)
			check(t, err)
			var stats struct{ MinValues, MaxValues, NullCount map[string]json.RawMessage }
			check(t, json.Unmarshal([]byte(add.Stats), &stats))
			wrong := fmt.Sprintf("count(*) - count(%s) <> %s", name, stats.NullCount[name])
			for beyond, bound := range map[string]json.RawMessage{"<": stats.MinValues[name], ">": stats.MaxValues[name]} {
				if text := string(bound); bound != nil {
					_ = json.Unmarshal(bound, &text) // A number stays as it is written.
					literal := strings.ReplaceAll(sqltext.Quote(text), "\x00", "' || chr(0) || '")
					wrong += fmt.Sprintf(" OR bool_or(%s %s (%s)::%s)", name, beyond, literal, storedType(typ))
					bounded++
				}
			}
			checks = append(checks, fmt.Sprintf("(SELECT if(%s, %s, NULL) FROM read_parquet('%s', can_have_nan = true))",
				wrong, sqltext.Quote(add.Stats), lake.storage.Locate(file.Name+".parquet")))
		}
		var wrong string
		if check(t, db.QueryRow("SELECT concat("+strings.Join(checks, ", ")+")").Scan(&wrong)); wrong != "" {
			t.Errorf("%s: these are wrong: %s", typ, wrong)
		}
		if bounded == 0 && typ.Kind != schema.Boolean && typ.Kind != schema.Blob {
			t.Errorf("no file has the bounds of a %s", typ)
		}
	}
}
