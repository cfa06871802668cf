package format_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	_ "github.com/duckdb/duckdb-go/v2"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest"
	"tarn/internal/testkit/rowtest"
)

func openDuckDB(t *testing.T) *sql.DB {
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false")
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

func saveParquet(t *testing.T, columns []schema.Field, rows ...[]byte) string {
	data, err := encode("parquet", columns, rows...)
	check(t, err)
	path := filepath.Join(t.TempDir(), "answer.parquet")
	check(t, os.WriteFile(path, data, 0o600))
	return path
}

// parquetType is the mapping that docs/formats.md states.
func parquetType(t schema.Type) schema.Type {
	switch t.Kind {
	case schema.HugeInt, schema.UHugeInt:
		return rowtest.Decimal(38, 0)
	case schema.Interval:
		return varchar
	}
	return t
}

func parquetValue(t schema.Type, value []byte) []byte {
	if t.Kind == schema.Interval {
		return row.AppendText(nil, &t, value)
	}
	return value
}

func TestDuckDBReadsParquetAsWritten(t *testing.T) {
	db := openDuckDB(t)
	columns := rowtest.Fields(append(rowtest.Types(), rowtest.Of(schema.TimestampNS))...)
	rows := ordinaryRows(columns, 24)
	path := saveParquet(t, columns, rows...)
	for position, column := range columns {
		typ := rowtest.Retyped(column.Type, parquetType)
		var expected []string
		for i, fields := range rows {
			value := rowtest.Converted(column.Type, row.At(fields, position), parquetValue)
			expected = append(expected, fmt.Sprintf("(%d, %s::%s)", i, rowtest.Literal(typ, value), typ))
		}
		var equal int
		check(t, db.QueryRow(fmt.Sprintf(`SELECT count(*) FROM read_parquet('%s', file_row_number = true)
			JOIN (VALUES %s) v(i, want) ON i = file_row_number WHERE %[3]s IS NOT DISTINCT FROM want AND typeof(%[3]s) = typeof(want)`,
			path, strings.Join(expected, ","), column.Name)).Scan(&equal))
		if equal != len(rows) {
			t.Errorf("%s: DuckDB reads %d of %d rows as they were written", column.Type, equal, len(rows))
		}
	}
}

func TestBinaryFormatsKeepNamesAndOrderWithoutRows(t *testing.T) {
	tuple := schema.Type{Kind: schema.Struct, Fields: []schema.Field{{Type: varchar}, {Type: bigint}}}
	columns := []schema.Field{{Name: "z", Type: tuple}, {Name: "sum(a.b)", Type: bigint}, {Name: "z", Type: bigint}, {Name: "日 1", Type: bigint}}
	var described string
	check(t, openDuckDB(t).QueryRow(fmt.Sprintf(
		"SELECT string_agg(column_name || ' ' || column_type, '; ') FROM (DESCRIBE FROM '%s')", saveParquet(t, columns))).Scan(&described))
	if want := "z STRUCT(v1 VARCHAR, v2 BIGINT); sum(a.b) BIGINT; z_1 BIGINT; 日 1 BIGINT"; described != want {
		t.Errorf("got %s, want %s", described, want)
	}

	data, err := encode("arrow", columns)
	check(t, err)
	stream, err := ipc.NewReader(bytes.NewReader(data))
	check(t, err)
	var names []string
	for _, field := range stream.Schema().Fields() {
		names = append(names, field.Name)
	}
	if !slices.Equal(names, []string{"z", "sum(a.b)", "z_1", "日 1"}) || stream.Next() || stream.Err() != nil {
		t.Errorf("Arrow has columns %q, %v", names, stream.Err())
	}
}

func TestAppendReadsAnswersBackEqual(t *testing.T) {
	// JSON cannot tell the document null from NULL, so rows are compared as JSON.
	table := rowtest.Table(1, rowtest.Types()...)
	rows := ordinaryRows(table.Fields(), 2000)
	object := format.NewObject(table.Fields())
	for _, name := range []string{"json", "ndjson", "csv", "arrow", "parquet"} {
		data, err := encode(name, table.Fields(), rows...)
		check(t, err)
		unread := rows
		_, err = ingest.Read(bytes.NewReader(data), table, ingest.Options{TempDir: t.TempDir()}, func(r ingest.Row) error {
			if got, want := object.Append(nil, r.Fields), object.Append(nil, unread[0]); !bytes.Equal(got, want) {
				return fmt.Errorf("got\n%s\nwant\n%s", got, want)
			}
			unread = unread[1:]
			return nil
		})
		if err != nil || len(unread) > 0 {
			t.Errorf("%s: %d rows are not read back: %v", name, len(unread), err)
		}
	}
}

func TestValueThatAFormatCannotHoldIsRefused(t *testing.T) {
	for _, c := range []struct {
		kind    schema.Kind
		text    string
		formats string
	}{
		{schema.HugeInt, "-1" + strings.Repeat("0", 38), "arrow parquet"},
		{schema.UHugeInt, "340282366920938463463374607431768211455", "arrow parquet"},
		{schema.Date, "infinity", "arrow parquet"},
		{schema.TimestampTZ, "-infinity", "arrow parquet"},
		{schema.Time, "24:00:00", "arrow parquet"},
		{schema.Interval, "2562048:00:00", "arrow"},
	} {
		inner := rowtest.Of(c.kind)
		batch := column.NewBatch(rowtest.Fields(inner))
		batch.AddRow(parse(t, inner, c.text))
		writer, err := format.ByName("arrow").Open(io.Discard, rowtest.Fields(inner))
		check(t, err)
		if taken, _ := writer.(format.BatchWriter).WriteBatch(batch); taken {
			t.Errorf("%s was taken in a batch", c.text)
		}
		columns, fields := rowtest.Fields(bigint, schema.ListOf(inner)), row.AppendBytes([]byte{0}, parse(t, inner, c.text))
		for _, name := range format.Names() {
			_, err := encode(name, columns, fields)
			if refused := strings.Contains(c.formats, name); refused != (err != nil) {
				t.Errorf("%s in %s: got %v", c.text, name, err)
			} else if kind, _ := fault.Classify(err); refused && (kind != fault.Invalid || !strings.Contains(err.Error(), `"f1"`) || !strings.Contains(err.Error(), c.text)) {
				t.Errorf("the message is %q", err)
			}
		}
	}
}
