package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/debezium"
	"tarn/internal/ingest/load"
)

// movedRows has the rows that were deleted because their keys changed. The insert that follows each may leave out its large values.
type movedRows struct {
	// byOrigin goes by Event.Origin.
	byOrigin map[string]movedRow
	bytes    int
}

type movedRow struct {
	table  *schema.Table
	fields []byte
}

// maxMovedBytes bounds the rows. Past it the earlier ones are forgotten, whose inserts have most likely come.
const maxMovedBytes = 4 << 20

func hasNewKey(r *kgo.Record) bool {
	return slices.ContainsFunc(r.Headers, func(header kgo.RecordHeader) bool { return header.Key == "__debezium.newkey" })
}

func (m *movedRows) add(e debezium.Event, table *schema.Table, fields []byte) {
	if m.bytes += len(e.Origin) + len(fields) + recordBytes; m.byOrigin == nil || m.bytes > maxMovedBytes {
		m.byOrigin, m.bytes = map[string]movedRow{}, len(fields)
	}
	if len(e.Origin) > 0 {
		m.byOrigin[string(e.Origin)] = movedRow{table, fields}
	}
}

// fillIn makes an inserted row whole, if it was deleted under its old key.
func (m *movedRows) fillIn(e debezium.Event, table *schema.Table, r load.Row) load.Row {
	old, isKnown := m.byOrigin[string(e.Origin)]
	if !isKnown || old.table.ID != table.ID {
		return r
	}
	var whole load.Row
	before := row.Split(nil, row.InLayoutOf(table, old.table.Layout, old.fields))
	for position, value := range row.Split(nil, r.Fields) {
		if !r.Given[position] {
			value = before[position]
		}
		whole.Fields = row.AppendValue(whole.Fields, value)
	}
	return whole
}
