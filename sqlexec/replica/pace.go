package replica

import (
	"time"

	"tarn/internal/store"
)

// loadRows in a second is a load, which would lose much of its speed to a fill that followed it.
const loadRows = 250_000

// inflow measures how fast the store gains rows.
type inflow struct {
	// rows had been written at since.
	rows  int64
	since time.Time
}

// isLoad reports whether rows have come at the rate of a load, since a call about a second or more ago.
func (f *inflow) isLoad(rows int64, now time.Time) bool {
	seconds := now.Sub(f.since).Seconds()
	isLoad := float64(rows-f.rows) >= loadRows*max(seconds, 1)
	if isLoad || seconds >= 1 {
		f.rows, f.since = rows, now
	}
	return isLoad
}

func writtenRows(head *store.Snapshot) (rows int64) {
	for _, table := range head.Tables {
		rows += int64(table.LastRow())
	}
	return rows
}
