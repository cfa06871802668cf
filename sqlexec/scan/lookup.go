package scan

import (
	"context"
	"errors"
	"fmt"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/internal/store"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// lookup has, for each value of a join's key, a column of the joined table's row with that key.
type lookup struct {
	derivedState
	table *schema.Table
	// positions are those of the column, or of several that have one code together. Without any, an entry
	// is true if there is a row.
	positions []int
	// version is the joined table's that the pages are of.
	version *version.Version

	key, fields []byte
}

var errJoinKey = errors.New("the key of a join in it is neither columns nor a function of one column that cannot fail")

// joined compiles a column of the table of a join.
func (r *runner) joined(index int, positions []int, coded bool) (*vector, error) {
	join := &r.Joins[index]
	codes, err := r.joinKey(index)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%p %d.%d %v %t", codes.dictionary, join.Table.ID, join.Table.Revision, positions, coded)
	table := r.table.Derive(name, func(output *slice.Dictionary) slice.Derived {
		l := &lookup{table: join.Table, positions: positions}
		if l.input = codes.dictionary; coded {
			l.output = output
		}
		return l
	})
	v := r.through(table.(derived), index, codes)
	if field, at := codes.field, r.use(table.(derived), index); len(positions) == 0 && field != nil {
		found := v.filter()
		v.keep = func(dst, rows slice.Rows) slice.Rows {
			// As a rule every key but NULL has its row.
			if r.view.pages[at].nulls == 1 && r.chunk.Fields[field.ID].Low > 0 {
				return rows
			}
			return found(dst, rows)
		}
	}
	if v.typ = expr.Of(schema.Boolean); len(join.Matches) == 0 || r.matching == index+1 {
		return v, nil
	}
	return r.unlessUnmatched(v, index)
}

// unlessUnmatched gives NULL where the joined row fails the conditions of its outer join.
func (r *runner) unlessUnmatched(v *vector, index int) (*vector, error) {
	defer func(outer int) { r.matching = outer }(r.matching)
	r.matching = index + 1
	matches, err := r.number(expr.Call("and", v.typ, r.Joins[index].Matches...))
	if err != nil {
		return nil, err
	}
	return &vector{typ: v.typ, dictionary: v.dictionary, values: r.masked(v, matches)}, nil
}

// joinKey compiles codes whose values are the key of the joined table, or the fields of a key of several columns.
func (r *runner) joinKey(index int) (v *vector, err error) {
	if r.joinKeys[index] != nil {
		return r.joinKeys[index], nil
	}
	terms := r.Joins[index].Key
	var positions []int
	var first *expr.Term
	for _, t := range terms {
		if column := t.BareColumn(); column != nil && !expr.IsFloat(column.Type.Kind) {
			first, positions = column, append(positions, column.Position)
		}
	}
	switch column, varies := soleColumn(terms[0]); {
	case len(positions) == len(terms):
		v, err = r.columns(first.Source, positions, first.Type, true)
	case len(terms) > 1 || column == nil || !expr.CannotFail(terms[0]) || expr.IsFloat(terms[0].Type.Kind):
		err = errJoinKey
	case varies && withoutVariables(terms[0]) == nil:
		err = errJoinKey
	default:
		v, err = r.mapped(withoutVariables(terms[0]), column, true)
	}
	r.joinKeys[index] = v
	return v, err
}

func (l *lookup) behind(snapshot *store.Snapshot) int {
	entries, table := l.input.Entries(), snapshot.Table(l.table.ID)
	if table == nil || table.Version == l.version {
		return entries.Len() - l.pages.len
	}
	if table.Watch(); l.version == nil {
		return entries.Len()
	}
	sets, unbroken := table.ChangeSets(l.version)
	changes := entries.Len() - l.pages.len
	for _, set := range sets {
		changes += set.Size
	}
	if !unbroken {
		return entries.Len()
	}
	return max(1, min(changes, entries.Len()))
}

func (l *lookup) refresh(ctx context.Context, snapshot *store.Snapshot) error {
	table := snapshot.Table(l.table.ID)
	if table == nil || table.Revision != l.table.Revision {
		return slice.ErrDropped
	}
	entries := l.input.Entries()
	if table.Version != l.version && (l.pages.len == 0 || !l.follow(snapshot, table, &entries)) {
		l.pages = pages{version: l.pages.version + 1}
	}
	l.version = table.Version
	for code := l.pages.len; code < entries.Len(); code++ {
		entry, err := l.entry(snapshot, table, entries.Value(int64(code)))
		if err != nil {
			return err
		}
		if l.pages.add(entry); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

// follow looks up again the keys that have changed. It reports false if that cannot be done, or is no quicker.
func (l *lookup) follow(snapshot *store.Snapshot, table *store.Table, entries *slice.Entries) bool {
	sets, unbroken := table.ChangeSets(l.version)
	earlier, budget := l.pages, l.pages.len
	var value []byte
	for _, set := range sets {
		if budget -= set.Size; budget < 0 {
			return false
		}
		changes, ok := snapshot.Changes(table, set)
		for i := 0; ok && i < len(changes); i++ {
			fields := changes[i].New
			if fields == nil {
				fields = changes[i].Old
			}
			if fields == nil {
				continue
			}
			if code := l.input.Find(valueOf(&value, fields, table.Key)); code != 0 && code < int64(earlier.len) {
				entry, err := l.entry(snapshot, table, entries.Value(code))
				l.pages.set(&earlier, int(code), entry)
				ok = err == nil
			}
		}
		if !ok {
			return false
		}
	}
	return unbroken
}

// valueOf returns what a dictionary has for some columns of a row.
func valueOf(buffer *[]byte, fields []byte, positions []int) []byte {
	if len(positions) == 1 {
		return row.At(fields, positions[0])
	}
	*buffer = (*buffer)[:0]
	for _, position := range positions {
		*buffer = row.AppendValue(*buffer, row.At(fields, position))
	}
	return *buffer
}

// entry looks up one key, as the input dictionary has it.
func (l *lookup) entry(snapshot *store.Snapshot, table *store.Table, key []byte) (int64, error) {
	missing := (&vector{dictionary: l.output}).null()
	l.key = l.key[:0]
	for _, position := range table.Key {
		part := key
		if len(table.Key) > 1 && key != nil {
			part, key = row.Next(key)
		}
		if part == nil {
			return missing, nil
		}
		l.key = row.AppendKeyPart(l.key, table.Columns[position].Type.Kind, part)
	}
	var buffer [256]byte
	fields, err := snapshot.Get(buffer[:0], table, l.key)
	switch {
	case fields == nil:
		return missing, err
	case len(l.positions) == 0:
		return 1, nil
	}
	value := valueOf(&l.fields, fields, l.positions)
	if l.output == nil {
		kind := table.Columns[l.positions[0]].Type.Kind
		return toNumber(kind, expr.Decode(kind, value)), nil
	}
	if code := l.output.Add(value); code != 0 || value == nil {
		return code, nil
	}
	return failed, nil
}
