package patch

import (
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/sqlexec/expr"
)

// sieve tells which changes to a table cannot matter to one scan of it.
type sieve struct {
	table   *schema.Table
	columns []int
	// filters holds those of the scan's that can be compiled.
	filters expr.Conditions
	// If pinned is not nil, a row passes only with that value at pinnedColumn.
	pinned       []byte
	pinnedColumn int
}

func newSieve(c expr.Compiler, s *scan) sieve {
	made := sieve{table: s.table, columns: s.columns}
	made.filters, _ = c.Conditions(expr.SplitConditions(s.filters))
	for _, filter := range made.filters.SafeTerms {
		if filter.Op != "=" || filter.Value != nil {
			continue
		}
		for i, arg := range filter.Args {
			column, other := arg.BareColumn(), filter.Args[1-i].Value
			if column != nil && other != nil && !other.Null && !expr.IsFloat(arg.Type.Kind) {
				made.pinned, made.pinnedColumn = row.At(expr.AppendField(nil, arg.Type.Kind, *other), 0),
					column.Position
			}
		}
	}
	return made
}

// indexedFrom is the size of a change set from which its index by value pays.
const indexedFrom = 8

// candidates returns the changes of a set that may pass, or false if they cannot be had.
func (s *sieve) candidates(snapshot *store.Snapshot, table *store.Table, set *store.ChangeSet) ([]store.RowChange, bool) {
	changes, ok := snapshot.Changes(table, set)
	if ok && s.pinned != nil && len(changes) >= indexedFrom {
		return set.Having(s.pinnedColumn, s.pinned), true
	}
	return changes, ok
}

// passes loads a row, which may be nil, into f.
func (s *sieve) passes(f *expr.Frame, fields []byte) bool {
	if fields == nil {
		return false
	}
	f.Load(fields, s.table.Columns, s.columns)
	return s.filters.Hold(f)
}

// sift returns whether a change's old and new row pass, each loaded into its frame. Neither does if
// the columns that are read stay the same.
func (s *sieve) sift(before, after *expr.Frame, change store.RowChange) (old, current bool) {
	old, current = s.passes(before, change.Old), s.passes(after, change.New)
	if old && current && !slices.ContainsFunc(s.columns, func(position int) bool {
		return !before.Values[position].Same(&after.Values[position])
	}) {
		return false, false
	}
	return old, current
}
