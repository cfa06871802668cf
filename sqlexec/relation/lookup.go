package relation

import (
	"errors"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
)

var errTableWithGroups = errors.New(
	"it joins a table's rows to groups or a subquery, other than to look them up by their whole primary key")

// lookup fetches the rows of a table that those of a join's other input name by key. The join then takes them
// for the whole table.
type lookup struct {
	table *schema.Table
	// by is the other input, and key reads its rows.
	by  int
	key []expr.Expression
	// positions are those of the columns that are used, in ascending order.
	positions []int
}

// lookup compiles the input of a join that is a table's rows. columns are those of the other input.
func (b *builder) lookup(n *node, input int, columns []*expr.Term) (*lookup, built, error) {
	var steps []*node
	table := n.inputs[input]
	for ; len(table.inputs) == 1; table = table.inputs[0] {
		steps = append(steps, table)
	}
	needsAllRows := n.join == fullJoin || n.join == markJoin || input == 0 && (n.join == leftJoin || n.join == antiJoin)
	if table.kind != tableNode || needsAllRows || len(table.table.Key) == 0 {
		return nil, built{}, errTableWithGroups
	}
	conditions := n.terms
	if len(steps) > 0 && steps[len(steps)-1].kind == filterNode {
		conditions = slices.Concat(conditions, steps[len(steps)-1].terms)
	}
	key := lookupKey(table, columns, conditions)
	if slices.Contains(key, nil) {
		return nil, built{}, errTableWithGroups
	}
	if slices.ContainsFunc(steps, (*node).canFail) {
		return nil, built{}, errJoinedCanFail
	}
	l := &lookup{table: table.table, by: 1 - input, positions: positions(table.columns, table.used)}
	slices.Sort(l.positions)
	rows := built{operator: fetched{}}
	for _, position := range l.positions {
		rows.columns = append(rows.columns, table.columns[position])
	}
	var err error
	for _, step := range slices.Backward(steps) {
		if rows, err = b.step(step, rows, false); err != nil {
			return nil, rows, err
		}
	}
	l.key, err = b.compile(columns, key)
	return l, rows, err
}

// lookupKey returns what the conditions equate each column of a table's key with, or nil for that column.
// Each is a constant, or reads the given columns.
func lookupKey(table *node, columns, conditions []*expr.Term) []*expr.Term {
	key := make([]*expr.Term, len(table.table.Key))
	for _, c := range conditions {
		for i := 0; c.Op == "=" && i < 2; i++ {
			position := slices.Index(table.columns, keyColumn(c.Args[1-i], c.Args[i]))
			if part := slices.Index(table.table.Key, position); part >= 0 && readsOnly(c.Args[i], columns) {
				key[part] = c.Args[i]
			}
		}
	}
	return key
}

// fetched stands for the table among the operators of its side of the join.
type fetched struct{}

func (fetched) rows(r *run) (Rows, error) { return r.fetched, nil }

// fetch returns each row that is named, once.
func (l *lookup) fetch(r *run, by Rows) (Rows, error) {
	rows, err := r.arena.NewRows(len(by), len(l.positions))
	if err != nil {
		return nil, err
	}
	found, seen := 0, newKeySet(len(by))
	var key []byte
	var loaded expr.Frame
	for _, naming := range by {
		var complete bool
		r.frame.Values = naming
		if key, complete = l.appendKey(key[:0], &r.frame); !complete {
			continue
		}
		if _, isNew := seen.add(key); !isNew {
			continue
		}
		fields, err := r.input.Row(l.table.ID, key)
		if err != nil {
			return nil, err
		} else if fields == nil {
			continue
		}
		loaded.Load(fields, l.table.Columns, l.positions)
		for i, position := range l.positions {
			rows[found][i] = loaded.Values[position]
		}
		found++
	}
	return rows[:found], nil
}

// appendKey reports false for a key with a NULL in it.
func (l *lookup) appendKey(dst []byte, f *expr.Frame) ([]byte, bool) {
	var buffer [64]byte
	for i, part := range l.key {
		v, kind := part(f), l.table.Columns[l.table.Key[i]].Type.Kind
		if v.Null {
			return dst, false
		}
		dst = row.AppendKeyPart(dst, kind, row.At(expr.AppendField(buffer[:0], kind, v), 0))
	}
	return dst, true
}
