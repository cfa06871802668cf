package relation

import (
	"cmp"
	"errors"
	"slices"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
)

// ordering is an order of rows.
type ordering []sortKey

type sortKey struct {
	position int
	kind     schema.Kind
	// integer is set if the values are in Whole or Large.
	integer, descending, nullsFirst bool
}

func newOrdering(columns []*expr.Term, orders []order) (o ordering, err error) {
	for _, key := range orders {
		kind := key.column.Type.Kind
		if err := checkKey(key.column); err != nil {
			return nil, err
		}
		position := slices.Index(columns, key.column)
		o = append(o, sortKey{position, kind, kind.StoredAsInteger(), key.descending, key.nullsFirst})
	}
	return o, nil
}

// checkKey refuses a term whose values cannot be compared by their bytes.
func checkKey(t *expr.Term) error {
	if t.Type.Kind == 0 {
		return expr.ErrUnknownTerm
	} else if !t.Type.Kind.CanBeKey() {
		return errors.New("it sorts, groups or joins by a value of type " + t.Type.String())
	}
	return nil
}

func (k *sortKey) compare(a, b *expr.Value) (order int) {
	switch {
	case a.Null && b.Null:
		return 0
	case a.Null || b.Null:
		if a.Null == k.nullsFirst {
			return -1
		}
		return 1
	case k.integer && a.Large == nil && b.Large == nil:
		order = cmp.Compare(a.Whole, b.Whole)
	default:
		order = expr.Compare(k.kind, *a, *b)
	}
	if k.descending {
		return -order
	}
	return order
}

func (o ordering) compare(a, b []expr.Value) int {
	for i := range o {
		key := &o[i]
		if order := key.compare(&a[key.position], &b[key.position]); order != 0 {
			return order
		}
	}
	return 0
}

// sorted returns the rows in order. It gives up on a key of -0.0, which DuckDB's sort may turn into 0.0.
func (o ordering) sorted(rows Rows) (Rows, error) {
	for _, key := range o {
		isNegativeZero := func(row []expr.Value) bool { return row[key.position].IsNegativeZero() }
		if expr.IsFloat(key.kind) && slices.ContainsFunc(rows, isNegativeZero) {
			return nil, expr.ErrUnsure
		}
	}
	if !slices.IsSortedFunc(rows, o.compare) {
		rows = slices.Clone(rows)
		slices.SortFunc(rows, o.compare)
	}
	return rows, nil
}

// endOfTies returns the index after the last of the sorted rows that ties with the one at an index.
func (o ordering) endOfTies(rows Rows, index int) int {
	end := index + 1
	for end < len(rows) && o.compare(rows[index], rows[end]) == 0 {
		end++
	}
	return end
}

func isSame(a, b *expr.Value) bool { return a.Null && b.Null || a.Same(b) }

// areAlike reports whether all the rows have the same values at some positions.
func areAlike(rows Rows, positions []int) bool {
	for i := 1; i < len(rows); i++ {
		for _, position := range positions {
			if !isSame(&rows[0][position], &rows[i][position]) {
				return false
			}
		}
	}
	return true
}

// sorting is ORDER BY, LIMIT and OFFSET.
type sorting struct {
	input    operator
	ordering ordering
	// limit and offset may be nil.
	limit, offset expr.Expression
	// ranked is set if the input is a scan with a Ranking, by steps that take one row at a time.
	ranked bool
	// decisive has the columns in which tied rows must not differ if only some of them are kept (R2).
	decisive []int
}

func (b *builder) sort(n *node, input built, final bool) (_ built, err error) {
	s := &sorting{input: input.operator}
	if s.ordering, err = newOrdering(input.columns, n.orders); err != nil {
		return input, err
	}
	if s.limit, err = b.optional(nil, n.limit); err != nil {
		return input, err
	}
	if s.offset, err = b.optional(nil, n.offset); err != nil {
		return input, err
	}
	if !final {
		s.decisive = positions(input.columns, n.used)
	}
	if from := input.origin; from != nil && n.limit != nil && len(n.orders) > 0 {
		key := s.ordering[0]
		if key.position = slices.Index(from.columns, n.orders[0].column); key.position >= 0 {
			b.scans[from.scan.index].Ranking = &Ranking{key.position, key.descending, key.nullsFirst}
			s.ranked, from.scan.ranking, from.scan.exact = true, ordering{key}, from.filtered
		}
	}
	return built{operator: s, columns: input.columns}, nil
}

// maxCount is below the greatest LIMIT and OFFSET that DuckDB takes, and keeps their sum from overflowing.
const maxCount = 1 << 61

// count evaluates a limit or an offset.
func (r *run) count(e expr.Expression, unset int64) int64 {
	if e == nil {
		return unset
	}
	v := e(&r.frame)
	if v.Null {
		return unset
	}
	if v.Whole < 0 || v.Whole > maxCount {
		r.frame.GiveUp()
		return 0
	}
	return v.Whole
}

func (s *sorting) rows(r *run) (Rows, error) {
	offset := r.count(s.offset, 0)
	wanted := offset + r.count(s.limit, maxCount)
	rows, err := s.candidates(r, wanted)
	if err != nil {
		return nil, err
	}
	if rows, err = s.ordering.sorted(rows); err != nil {
		return nil, err
	}
	start, end := int(min(offset, int64(len(rows)))), int(min(wanted, int64(len(rows))))
	if start < end && (s.splitsTies(rows, start) || s.splitsTies(rows, end)) {
		return nil, expr.ErrUnsure
	}
	return rows[start:end], nil
}

// candidates returns rows among which the first wanted ones are, and all that tie with those.
func (s *sorting) candidates(r *run, wanted int64) (Rows, error) {
	if !s.ranked {
		return r.rows(s.input)
	}
	for first := wanted; ; first = 8 * (first + 8) {
		if r.first = first; first > MaxRows {
			r.first = -1
		}
		rows, err := r.rows(s.input)
		if err != nil || r.whole || r.first < 0 || int64(len(rows)) >= wanted {
			return rows, err
		}
	}
}

// splitsTies reports whether a cut before an index falls among tied rows that differ.
func (s *sorting) splitsTies(rows Rows, index int) bool {
	if len(s.decisive) == 0 || index == len(rows) {
		return false
	}
	start := index
	for start > 0 && s.ordering.compare(rows[start-1], rows[index]) == 0 {
		start--
	}
	return start < index && !areAlike(rows[start:s.ordering.endOfTies(rows, index)], s.decisive)
}
