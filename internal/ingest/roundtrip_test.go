package ingest

import (
	"bytes"
	"slices"
	"testing"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

// A file of one narrow row has the least to show of its layout and its conventions.
func TestNarrowAnswersAreReadBackEqual(t *testing.T) {
	const seed, filesPerType = 1, 40
	random := rowtest.New(seed)
	for _, kind := range rowtest.Types() {
		for i := range filesPerType {
			table := rowtest.Table(1, []schema.Type{kind, kind}[:1+i%2]...)
			// A row of NULLs is a blank line.
			rows := slices.DeleteFunc(random.Rows(table.Fields(), 1+i%5), func(fields []byte) bool { return row.At(fields, 0) == nil })
			want, _, err := readRows(bytes.NewReader(answer(format.JSON, table, rows)), table, Options{})
			if err != nil {
				t.Fatalf("seed %d, %s: %v", seed, kind, err)
			}
			body := answer(format.ByName("csv"), table, rows)
			if got, _, err := readRows(bytes.NewReader(body), table, Options{}); err != nil || got != want {
				t.Fatalf("seed %d, %s: %q gave %s, %v; want %s", seed, kind, body, got, err, want)
			}
		}
	}
}

func answer(form *format.Format, table *schema.Table, rows [][]byte) []byte {
	var out bytes.Buffer
	w := must(form.Open(&out, table.Fields()))
	for _, fields := range rows {
		must(0, w.Write(fields))
	}
	must(0, w.Close())
	return out.Bytes()
}
