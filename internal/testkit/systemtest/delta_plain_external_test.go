//go:build external

package systemtest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"tarn/internal/testkit/natstest"
)

// compareReaders follows the lines of the docs. It prints the rows as tarn does, if every reader has the same.
const compareReaders = `
import duckdb, json, pyarrow as pa
table = DeltaTable(location)
dataset, files = table.to_pyarrow_dataset(), table.file_uris()
names = ", ".join(f'"{name}"' if name in duckdb.read_parquet(files, union_by_name=True).columns else f'NULL AS "{name}"' for name in in_polars.columns)
readings = [
    json.loads(in_pandas.to_json(orient="records")), in_polars.to_dicts(),
    pa.table(duckdb.sql("FROM dataset")).to_pylist(), pa.table(duckdb.read_parquet(files, union_by_name=True).select(names)).to_pylist(),
]
readings = [sorted(rows, key=lambda row: row["id"]) for rows in readings]
assert all(rows == readings[1] for rows in readings), [rows[:3] for rows in readings]
assert table.count() == dataset.count_rows() == polars.scan_delta(location).select(polars.len()).collect().item() == len(readings[1])
print(json.dumps(readings[1], separators=(",", ":"), ensure_ascii=False), end="")
`

func (s *server) expectPlain(table string) {
	s.t.Helper()
	page, err := os.ReadFile("../../../docs/lake.md")
	check(s.t, err)
	_, lines, _ := strings.Cut(string(page), "```python\n")
	lines, _, _ = strings.Cut(lines, "```")
	s.expectReadBy("import sys; location = sys.argv[1]\n"+lines+compareReaders, table)
}

func TestExternalOrdinaryToolsReadAPlainTableThroughEveryChange(t *testing.T) {
	c := &cluster{t: t, nats: natstest.Start(t, "always"), flags: []string{"--lake", t.TempDir()}}
	c.add(2)[0].sql(createT + "; CHECKPOINT")
	leader, _ := c.roles()
	leader.expectPlain("t")
	for _, change := range []string{
		"ALTER TABLE t SET (publish='plain')",
		"DELETE FROM t WHERE id > 100; ALTER TABLE t ADD note VARCHAR DEFAULT 'old'; ALTER TABLE t ALTER v TYPE BIGINT",
		`ALTER TABLE t RENAME note TO "a, (é)"; ALTER TABLE t ADD note INTEGER; UPDATE t SET note = 5 WHERE id = 50`,
	} {
		leader.passCheckpoint()
		leader.sql(change + "; CHECKPOINT")
		leader.expectPlain("t")
		leader.stop()
		leader.launch()
		leader.await()
		leader, _ = c.roles()
	}
	leader.sql("UPDATE t SET v = 0; VACUUM FULL t")
	leader.expectPlain("t")
	leader.expectPublished()
}

func TestExternalATableOfRelease1BecomesPlain(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("../../../lake/testdata/damaged_delta_log")))
	s := serve(t, dir)
	s.sql("ALTER TABLE t SET (publish='plain'); CHECKPOINT")
	s.expectPlain("t")
	s.expectPublished()
}

// findEveryValue filters for each value, with readers that skip files by their statistics.
const findEveryValue = `
import sys, polars, pyarrow.compute
from deltalake import DeltaTable
table = DeltaTable(sys.argv[1])
rows, dataset, scan = table.to_pyarrow_table(), table.to_pyarrow_dataset(), polars.scan_delta(sys.argv[1])
frame = polars.from_arrow(rows)
for name in [name for name in rows.column_names if not frame[name].dtype.is_nested()]:
    column, field = polars.col(name), pyarrow.compute.field(name)
    tests = [(column.is_null(), field.is_null())]
    for at, value in enumerate(rows[name]):
        if value.is_valid and value.as_py() == value.as_py():
            own = polars.lit(frame[name][at], frame[name].dtype)
            tests += [(column == own, field == value), (column > own, field > value), (column < own, field < value)]
    for in_polars, in_arrow in tests:
        if scan.filter(in_polars).collect().height != frame.filter(in_polars).height:
            print("polars misses", in_polars)
        if dataset.to_table(filter=in_arrow).num_rows != rows.filter(in_arrow).num_rows:
            print("pyarrow misses", in_arrow)
print(rows.num_rows, end="")
`

func TestExternalReadersSkipNoFileThatHasAValue(t *testing.T) {
	s := serve(t, t.TempDir())
	s.sql("CREATE TABLE t (id BIGINT, s VARCHAR, f FLOAT, d DOUBLE, m DECIMAL(38,4), c DECIMAL(9,2), ts TIMESTAMP, tz TIMESTAMPTZ, day DATE, ok BOOLEAN)")
	const moment, wide = "'2026-01-02 03:04:05.000999'", "1234567890123456789012.3456"
	for _, rows := range []string{
		fmt.Sprintf("(9007199254740993, repeat('é', 40), 0.1, 0.1, %s, 0.07, %s, %[2]s, '1969-12-31', true)", wide, moment),
		fmt.Sprintf("(-1, '', 0, 'NaN', -%s, -0.29, '1969-12-31 23:59:59.999999', NULL, NULL, false), (NULL, NULL, 'inf', 1, NULL, NULL, NULL, NULL, NULL, NULL)", wide),
		"(0, repeat(chr(1114111), 20), '-0.0', '-inf', 0.0001, 1234567.89, '0001-01-01', '9999-12-31', '9999-12-31', NULL)",
	} {
		s.sql("INSERT INTO t VALUES " + rows + "; CHECKPOINT")
	}
	s.sql("ALTER TABLE t ADD late INTEGER; INSERT INTO t (id, late) VALUES (5, 5); CHECKPOINT")
	create := "CREATE TABLE wide AS SELECT MAP {1: 2} AS m"
	for i := range 35 {
		create += fmt.Sprintf(", %d AS c%[1]d", i)
	}
	s.sql(create + "; CHECKPOINT")
	expectFound := func(table, rows string) {
		got, err := python(findEveryValue, s.location(table))
		if check(t, err); got != rows {
			t.Error(got)
		}
	}
	expectFound("t", "5")
	expectFound("wide", "1")
	s.sql("ALTER TABLE wide DROP m; ALTER TABLE wide DROP c0; CHECKPOINT")
	expectFound("wide", "1")
}
