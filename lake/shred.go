package lake

import (
	"fmt"
	"math"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/row"
	"tarn/internal/schema"
)

// rowIDFieldID is the Parquet field ID of the row ID, out of the way of every column's.
const rowIDFieldID = math.MaxInt32 - 1000

// node is a column or a part of one, with its place in Parquet's leaves and levels.
type node struct {
	typ      *schema.Type
	form     leafForm
	children []*node
	// The node's leaves are firstLeaf up to but not including endLeaf.
	firstLeaf, endLeaf int
	// defined is the definition level at which the node is not NULL.
	defined int
	// repeated is the repetition level of a list's or map's further elements.
	repeated int
}

// layout maps a list of columns to a Parquet schema. Leaf 0 is the row ID.
type layout struct {
	schema  *parquet.Schema
	columns []*node
	leaves  int
	fieldID schema.ColumnID
}

func newLayout(columns []schema.Column) *layout {
	l := &layout{leaves: 1}
	rowID := parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked)
	root := parquet.Group{schema.RowIDColumn: parquet.FieldID(rowID, rowIDFieldID)}
	for i := range columns {
		l.fieldID = columns[i].ID
		l.columns = append(l.columns, l.addField(root, &columns[i].Type, 1, 0))
	}
	l.schema = parquet.NewSchema("tarn", root)
	return l
}

// addField pads the name because a Group sorts by name, and leaves must come in ID order.
func (l *layout) addField(group parquet.Group, t *schema.Type, defined, repeated int) *node {
	id := l.fieldID
	l.fieldID++
	n, stored := l.build(t, defined, repeated)
	group[fmt.Sprintf("c%08d", id)] = parquet.FieldID(parquet.Optional(stored), int(id))
	return n
}

func (l *layout) build(t *schema.Type, defined, repeated int) (n *node, stored parquet.Node) {
	n = &node{typ: t, firstLeaf: l.leaves, defined: defined, repeated: repeated + 1}
	switch t.Kind {
	case schema.List:
		element, storedElement := l.build(&t.Fields[0].Type, defined+2, n.repeated)
		n.children, stored = []*node{element}, parquet.List(parquet.Optional(storedElement))
	case schema.Map:
		key, storedKey := l.build(&t.Fields[0].Type, defined+1, n.repeated)
		value, storedValue := l.build(&t.Fields[1].Type, defined+2, n.repeated)
		n.children, stored = []*node{key, value}, parquet.Map(storedKey, parquet.Optional(storedValue))
	case schema.Struct:
		group := parquet.Group{}
		for i := range t.Fields {
			n.children = append(n.children, l.addField(group, &t.Fields[i].Type, defined+1, repeated))
		}
		stored = group
	default:
		n.form, stored = leafOf(t)
		l.leaves++
	}
	n.endLeaf = l.leaves
	return n, stored
}

// shredder splits rows into the values of each leaf.
type shredder struct {
	leaves [][]parquet.Value
	arena  []byte
}

func (s *shredder) addRow(l *layout, id schema.RowID, fields []byte) {
	s.leaves[0] = append(s.leaves[0], parquet.Int64Value(int64(id)).Level(0, 0, 0))
	s.addFields(l.columns, fields, 0)
}

func (s *shredder) addFields(nodes []*node, fields []byte, repetition int) (rest []byte) {
	for _, n := range nodes {
		var value []byte
		value, fields = row.Next(fields)
		s.add(n, value, repetition)
	}
	return fields
}

func (s *shredder) add(n *node, value []byte, repetition int) {
	switch {
	case value == nil:
		s.addNulls(n, repetition, n.defined-1)
	case n.children == nil:
		var stored parquet.Value
		stored, s.arena = n.toParquet(s.arena, value)
		s.leaves[n.firstLeaf] = append(s.leaves[n.firstLeaf], stored.Level(repetition, n.defined, n.firstLeaf))
	case len(value) == 0:
		s.addNulls(n, repetition, n.defined)
	default:
		for ; len(value) > 0; repetition = n.repeated {
			value = s.addFields(n.children, value, repetition)
		}
	}
}

func (s *shredder) addNulls(n *node, repetition, definition int) {
	for leaf := n.firstLeaf; leaf < n.endLeaf; leaf++ {
		s.leaves[leaf] = append(s.leaves[leaf], parquet.NullValue().Level(repetition, definition, leaf))
	}
}

// assembler is the inverse of shredder. It holds each leaf's unread values of one row.
type assembler [][]parquet.Value

func (a assembler) appendRow(dst []byte, l *layout, stored parquet.Row) ([]byte, error) {
	stored.Range(func(leaf int, values []parquet.Value) bool {
		a[leaf] = values
		return true
	})
	return a.appendFields(dst, l.columns)
}

func (a assembler) appendFields(dst []byte, nodes []*node) (_ []byte, err error) {
	for _, n := range nodes {
		if dst, err = a.appendField(dst, n); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (a assembler) appendField(dst []byte, n *node) (_ []byte, err error) {
	first := a[n.firstLeaf][0]
	switch definition := first.DefinitionLevel(); {
	case definition < n.defined:
		a.skip(n)
		return row.AppendNull(dst), nil
	case n.children == nil:
		a.skip(n)
		return n.appendField(dst, first)
	case definition == n.defined && n.typ.Kind != schema.Struct:
		a.skip(n)
		return row.AppendBytes(dst, ""), nil
	}
	dst, start := row.Begin(dst)
	for more := true; more; {
		if dst, err = a.appendFields(dst, n.children); err != nil {
			return nil, err
		}
		next := a[n.firstLeaf]
		more = n.typ.Kind != schema.Struct && len(next) > 0 && next[0].RepetitionLevel() == n.repeated
	}
	return row.End(dst, start), nil
}

func (a assembler) skip(n *node) {
	for leaf := n.firstLeaf; leaf < n.endLeaf; leaf++ {
		a[leaf] = a[leaf][1:]
	}
}
