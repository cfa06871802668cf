package debezium_test

import (
	"strings"
	"testing"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest"
)

// FuzzEvents holds that any body gives sound rows, or an error that blames it.
func FuzzEvents(f *testing.F) {
	f.Add(`{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"id","type":"int32"},
		{"field":"a","type":"array","items":{"type":"int64","name":"io.debezium.time.MicroTimestamp"}},
		{"field":"s","type":"struct","name":"io.debezium.time.StructuredDate"},
		{"field":"d","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]}]},
		"payload":{"op":"u","before":{"id":2},"after":{"id":1,"a":[5],"s":{"year":1,"month":1,"day":1},"d":"MDk="}}}`)
	f.Add(`[{"op":"c","after":{"id":1,"v":"2026-01-02"}},null,{"op":"t"},{"op":"u","after":{"id":1,"v":` + unchanged + `}},{"op":"d","before":{"id":1}}]`)
	f.Fuzz(func(t *testing.T, body string) {
		options := ingest.Options{Debezium: true, TempDir: t.TempDir(), Truncate: func() error { return nil }}
		inferred, err := ingest.Infer(strings.NewReader(body), options)
		var table *schema.Table
		if err == nil {
			defer func() { _ = inferred.Close() }()
			table, err = schema.NewTable("t", inferred.Columns, []string{"id"})
		}
		if err == nil {
			_, err = ingest.Read(inferred.Body(), table, options, func(r ingest.Row) error {
				if !row.IsSound(table.Fields(), r.Fields) {
					t.Errorf("the row %x is not sound", r.Fields)
				}
				return nil
			})
		}
		if kind, _ := fault.Classify(err); err != nil && kind != fault.Invalid && kind != fault.TooLarge {
			t.Error(err)
		}
	})
}
