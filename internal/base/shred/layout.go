// Package shred splits rows into Parquet's columns and puts them together again. The lake's files
// and Parquet answers share it, each with its own names and types.
package shred

import (
	"slices"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/schema"
)

// Mapping says how columns appear in a Parquet file.
type Mapping struct {
	// Leading holds required leaves that come before the columns, and are not part of the rows.
	Leading parquet.Group
	// Leaf maps a type that is not nested.
	Leaf func(t *schema.Type) (Form, parquet.Node)
	// Label gives the name and the field ID, or 0, of a column (ordinal 0) and then of each of the
	// struct fields in it, depth first.
	Label func(column, ordinal int, name string) (label string, id int)
}

// Layout is the Parquet schema of a list of columns.
type Layout struct {
	schema  *parquet.Schema
	columns []*node
	leaves  int
}

// node is a column or a part of one, with its place in Parquet's leaves and levels.
type node struct {
	typ      *schema.Type
	form     Form
	children []*node
	// The node's leaves are firstLeaf up to but not including endLeaf.
	firstLeaf, endLeaf int
	// defined is the definition level at which the node is not NULL.
	defined int
	// repeated is the repetition level of a list's or map's further elements.
	repeated int
}

// NewLayout maps columns, if they pass Check.
func NewLayout(columns []schema.Field, mapping Mapping) (*Layout, error) {
	if err := Check(columns); err != nil {
		return nil, err
	}
	b := builder{Mapping: mapping, leaves: len(mapping.Leading)}
	root := &orderedGroup{fields: slices.Clone(mapping.Leading.Fields())}
	var nodes []*node
	for b.column = range columns {
		b.ordinal = 0
		nodes = append(nodes, b.addField(root, &columns[b.column], 1, 0))
	}
	return &Layout{schema: parquet.NewSchema("tarn", root), columns: nodes, leaves: b.leaves}, nil
}

type builder struct {
	Mapping
	column, ordinal, leaves int
}

func (b *builder) addField(group *orderedGroup, field *schema.Field, defined, repeated int) *node {
	label, id := b.Label(b.column, b.ordinal, field.Name)
	b.ordinal++
	n, stored := b.build(&field.Type, defined, repeated)
	group.fields = append(group.fields, parquet.Group{label: parquet.FieldID(parquet.Optional(stored), id)}.Fields()...)
	return n
}

func (b *builder) build(t *schema.Type, defined, repeated int) (n *node, stored parquet.Node) {
	n = &node{typ: t, firstLeaf: b.leaves, defined: defined, repeated: repeated + 1}
	switch t.Kind {
	case schema.List:
		element, storedElement := b.build(&t.Fields[0].Type, defined+2, n.repeated)
		n.children, stored = []*node{element}, parquet.List(parquet.Optional(storedElement))
	case schema.Map:
		key, storedKey := b.build(&t.Fields[0].Type, defined+1, n.repeated)
		value, storedValue := b.build(&t.Fields[1].Type, defined+2, n.repeated)
		n.children, stored = []*node{key, value}, parquet.Map(storedKey, parquet.Optional(storedValue))
	case schema.Struct:
		group := &orderedGroup{}
		for i := range t.Fields {
			n.children = append(n.children, b.addField(group, &t.Fields[i], defined+1, repeated))
		}
		stored = group
	default:
		n.form, stored = b.Leaf(t)
		b.leaves++
	}
	n.endLeaf = b.leaves
	return n, stored
}

// orderedGroup keeps its fields in the order given, where a parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g *orderedGroup) Fields() []parquet.Field { return g.fields }
