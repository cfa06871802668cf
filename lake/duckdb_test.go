package lake

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	_ "github.com/duckdb/duckdb-go/v2"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

// storedType is the mapping that docs/formats.md states.
func storedType(t schema.Type) schema.Type {
	switch t.Kind {
	case schema.UTinyInt:
		return rowtest.Of(schema.SmallInt)
	case schema.USmallInt:
		return rowtest.Of(schema.Integer)
	case schema.UInteger, schema.Time:
		return rowtest.Of(schema.BigInt)
	case schema.UBigInt:
		return rowtest.Decimal(20, 0)
	case schema.HugeInt, schema.UHugeInt, schema.UUID, schema.Interval, schema.JSON:
		return rowtest.Of(schema.Varchar)
	}
	return t
}

func storedValue(t schema.Type, value []byte) []byte {
	if storedType(t).Kind == schema.Varchar {
		return row.AppendText([]byte{}, &t, value)
	}
	return value
}

func openDuckDB(t *testing.T) *sql.DB {
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false")
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

func TestDuckDBReadsTheSameValues(t *testing.T) {
	db := openDuckDB(t)
	lake, _ := openLake(t, vfs.Default, t.TempDir())
	table := rowtest.Table(1, rowtest.Types()...)
	rows := randomRows(table, 1, 1, 24)
	path := lake.storage.Locate(writeRows(t, lake, table, rows)[0].Name + ".parquet")

	for position, column := range table.Columns {
		name, stored := column.Name, rowtest.Retyped(column.Type, storedType)
		var expected []string
		for _, id := range rows.ids() {
			value := rowtest.Converted(column.Type, row.At(rows[id], position), storedValue)
			expected = append(expected, fmt.Sprintf("(%d, %s::%s)", id, rowtest.Literal(stored, value), stored))
		}
		var equal int
		check(t, db.QueryRow(fmt.Sprintf(`SELECT count(*) FROM '%s' JOIN (VALUES %s) v(id, want) ON id = %s
			WHERE %[4]s IS NOT DISTINCT FROM want AND typeof(%[4]s) = typeof(want)`,
			path, strings.Join(expected, ","), schema.RowIDColumn, name)).Scan(&equal))
		if equal != len(rows) {
			t.Errorf("%s: DuckDB reads %d of %d rows as they were written", column.Type, equal, len(rows))
		}
		if !column.Type.Kind.IsNested() {
			expectStatisticsCover(t, db, path, name, stored, rows, position, column.Type)
		}
	}
}

// expectStatisticsCover filters for single values, which DuckDB first looks for in the statistics.
func expectStatisticsCover(t *testing.T, db *sql.DB, path, name string, stored schema.Type, rows rowSet, position int, original schema.Type) {
	t.Helper()
	var filters []string
	for _, id := range rows.ids()[:12] {
		if value := row.At(rows[id], position); value != nil {
			filters = append(filters, fmt.Sprintf("EXISTS (FROM '%s' WHERE %s = %s)", path, name, rowtest.Literal(stored, storedValue(original, value))))
		}
	}
	var found bool
	check(t, db.QueryRow("SELECT "+strings.Join(filters, " AND ")).Scan(&found))
	if !found {
		t.Errorf("%s: a filter misses a value that the file holds", original)
	}
}
