package relation

import (
	"errors"

	"tarn/sqlexec/expr"
)

// Arena has the memory for the rows of one run after another. Fresh memory would miss the cache, and costs
// a small run a tenth of its time. The zero Arena is ready for use.
type Arena struct {
	values []expr.Value
	rows   Rows
}

// maxArenaValues keeps an arena to about a megabyte.
const maxArenaValues = 16_384

// ErrManyRows means that an operator would give more than MaxRows, or more than five values for each of those.
var ErrManyRows = errors.New("it has more groups or tied rows than are worth handling outside DuckDB")

// NewRows returns rows of zero values, which are valid until Reset.
func (a *Arena) NewRows(count, width int) (Rows, error) {
	if count > MaxRows || count*width > maxValues {
		return nil, ErrManyRows
	}
	rows, block := take(&a.rows, count), take(&a.values, count*width)
	for i := range rows {
		rows[i], block = block[:width:width], block[width:]
	}
	return rows, nil
}

// Reset takes back all rows.
func (a *Arena) Reset() {
	clear(a.values)
	clear(a.rows)
	a.values, a.rows = a.values[:0], a.rows[:0]
}

// take returns some of the room behind a list. If there is too little, it leaves the list to those who have
// parts of it, and starts a larger one.
func take[S ~[]E, E any](list *S, count int) S {
	if count > maxArenaValues {
		return make(S, count)
	}
	if count > cap(*list)-len(*list) {
		*list = make(S, 0, min(2*(cap(*list)+count), maxArenaValues))
	}
	start := len(*list)
	*list = (*list)[:start+count]
	return (*list)[start : start+count : start+count]
}
