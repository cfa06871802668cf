package sqlexec_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
	"tarn/internal/testkit/tarntest"
)

// A result whose columns are not nested goes by batches into an Arrow answer and into a new table.
func TestBatchesGiveWhatRowsDo(t *testing.T) {
	const kinds, repeats = 25, 500
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Store.BulkBytes = 100 << 10 })
	flat := rowtest.Fields(slices.DeleteFunc(rowtest.Types(), func(t schema.Type) bool { return t.Kind.IsNested() })...)
	source := rowtest.New(1)
	source.Ordinary = true
	rows, names, literals := source.Rows(flat, kinds), "id", []string(nil)
	for _, column := range flat {
		names += ", " + column.Name
	}
	for id, fields := range rows {
		literal := fmt.Sprint(id)
		rows[id] = nil
		for i, value := range row.Split(nil, fields) {
			// A NaN that is made of text has other bits.
			if value != nil && flat[i].Type.Kind.Family() == schema.FloatFamily && math.IsNaN(row.Float(value)) {
				value = nil
			}
			rows[id] = row.AppendValue(rows[id], value)
			literal += fmt.Sprintf(", (%s)::%s", rowtest.Literal(flat[i].Type, value), flat[i].Type)
		}
		literals = append(literals, "("+literal+")")
	}
	server.SQL(fmt.Sprintf("CREATE TABLE t AS SELECT * FROM (VALUES %s) v(%s), range(%d) r(n)",
		strings.Join(literals, ", "), names, repeats))

	var want bytes.Buffer
	writer, err := format.ByName("arrow").Open(&want, flat)
	check(t, err)
	for i := range kinds * repeats {
		check(t, writer.Write(rows[i%kinds]))
	}
	check(t, writer.Close())
	got := server.SQL("SELECT * EXCLUDE (id, n) FROM t ORDER BY n, id", "format=arrow").Body
	if at := firstDifference(got, want.String()); at >= 0 {
		t.Errorf("the answer of %d bytes differs at byte %d from the %d that rows make", len(got), at, want.Len())
	}
}
