package patch

import (
	"bytes"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/store"
)

// sieve tells which changes to a table cannot matter to one scan of it.
type sieve struct {
	table   *schema.Table
	columns []int
	// width is how many of a row's fields cover the columns.
	width int
	// filters holds those of the scan's that can be compiled.
	filters conditions
	// If pinned is not nil, a row passes only with that value at pinnedColumn.
	pinned       []byte
	pinnedColumn int
}

func (c compiler) sieve(s *scan) sieve {
	made := sieve{table: s.table, columns: s.columns}
	if len(s.columns) > 0 {
		made.width = slices.Max(s.columns) + 1
	}
	made.filters, _ = c.conditions(s.filters)
	for _, filter := range made.filters.safeTerms {
		if filter.op != "=" || filter.value != nil {
			continue
		}
		for i, arg := range filter.args {
			column, other := bareColumn(arg), filter.args[1-i].value
			if column != nil && other != nil && !other.null && !isFloat(arg.typ.Kind) {
				made.pinned, made.pinnedColumn = row.At(appendField(nil, arg.typ.Kind, *other), 0), column.position
			}
		}
	}
	return made
}

// bareColumn sees through a cast between integers, which leaves a value's bytes as they are.
func bareColumn(t *term) *term {
	if t.op == opCast && t.typ.Kind.IsInteger() && t.args[0].typ.Kind.IsInteger() && t.typ.Kind.Bits() > t.args[0].typ.Kind.Bits() && !t.typ.Kind.IsUnsigned() {
		t = t.args[0]
	}
	if t.op != opColumn || t.source == nil {
		return nil
	}
	return t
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
func (s *sieve) passes(f *frame, fields []byte) bool {
	if fields == nil {
		return false
	}
	f.load(fields, s.width)
	return s.filters.hold(f)
}

// sift returns whether a change's old and new row pass, each loaded into its frame. Neither does if
// the columns that are read stay the same.
func (s *sieve) sift(before, after *frame, change store.RowChange) (old, current bool) {
	old, current = s.passes(before, change.Old), s.passes(after, change.New)
	if old && current && !slices.ContainsFunc(s.columns, func(position int) bool {
		a, b := before.values[position], after.values[position]
		return !bytes.Equal(a, b) || (a == nil) != (b == nil)
	}) {
		return false, false
	}
	return old, current
}
