package flight_test

import (
	"fmt"
	"strings"
	"testing"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

// Rows that DuckDB has made are read by ADBC, and sent back as an ingest and as parameters.
func TestEveryTypeGoesBothWays(t *testing.T) {
	f := start(t)
	c, source := f.connect(), rowtest.New(1)
	source.Ordinary = true
	fields := append([]schema.Field{{Name: "id", Type: rowtest.Of(schema.BigInt)}}, rowtest.Fields(rowtest.Types()...)...)
	var columns, rows []string
	for _, field := range fields {
		columns = append(columns, field.Name+" "+field.Type.String())
	}
	for id, fieldsOfRow := range source.Rows(fields[1:], 25) {
		values := []string{fmt.Sprint(id)}
		for i, value := range row.Split(nil, fieldsOfRow) {
			values = append(values, rowtest.Literal(fields[i+1].Type, value))
		}
		rows = append(rows, "INSERT INTO original VALUES ("+strings.Join(values, ", ")+")")
	}
	for _, table := range []string{"original", "ingested", "bound"} {
		f.SQL("CREATE TABLE " + table + " (" + strings.Join(columns, ", ") + ")")
	}
	f.SQL("BEGIN; " + strings.Join(rows, "; ") + "; COMMIT")

	read := must(c.execute("FROM original ORDER BY id", nil))(t)
	must(c.ingestAll("ingested", "append", read))(t)
	must(c.ingestAll("created", "create", read))(t)
	must(c.executeMany("INSERT INTO bound VALUES (?"+strings.Repeat(", ?", len(fields)-1)+")", read.batches[0]))(t)
	want := f.SQL("FROM original ORDER BY id", "format=csv").Body
	for _, table := range []string{"ingested", "created", "bound"} {
		if f.SQL("FROM "+table+" ORDER BY id", "format=csv").Body == want {
			continue
		}
		for _, field := range fields {
			of := func(table string) string {
				return f.SQL("SELECT " + field.Name + " FROM " + table + " ORDER BY id").Body
			}
			if got, want := of(table), of("original"); got != want {
				t.Errorf("%s in %s:\n got %s\nwant %s", field.Type, table, got, want)
			}
		}
		t.Errorf("%s differs", table)
	}

	// A parameter that is only selected keeps its type, unless it is NULL or an empty list.
	first := read.batches[0].NewSlice(0, 1)
	echoed := must(c.execute("SELECT ?"+strings.Repeat(", ?", len(fields)-1), first))(t)
	for i, column := range echoed.batches[0].Columns() {
		sent := first.Column(i)
		if sent.IsValid(0) && sent.ValueStr(0) != "[]" && (column.DataType().Fingerprint() != sent.DataType().Fingerprint() || column.ValueStr(0) != sent.ValueStr(0)) {
			t.Errorf("%s %s came back as %s %s", sent.DataType(), sent.ValueStr(0), column.DataType(), column.ValueStr(0))
		}
	}
}
