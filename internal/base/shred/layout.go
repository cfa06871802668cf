// Package shred splits rows into Parquet's columns, and puts them together again. The lake's files,
// Parquet answers and Delta checkpoints share it, each with its own names and types.
package shred

import (
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

const (
	// maxNesting keeps Parquet's definition levels, two for each list, within the byte that
	// parquet-go has for them.
	maxNesting = 64
	// maxLeaves bounds the buffers of a file's writer and reader, which has one for each leaf.
	maxLeaves = 10_000
)

// Mapping says how columns appear in a Parquet file. The zero Mapping keeps their names and types.
type Mapping struct {
	// ID, if set, is a required INT64 leaf that comes before the columns.
	ID parquet.Field
	// StandIn gives the type that the file has for one that is not nested.
	StandIn func(t schema.Type) schema.Type
	// Label gives the name and the field ID of a column (ordinal 0) and then of each of the struct
	// fields in it, depth first.
	Label func(column, ordinal int, name string) (label string, id int)
}

// Layout is the Parquet schema of a list of columns.
type Layout struct {
	schema  *parquet.Schema
	columns []*node
	// The columns have the leaves from first, which is 1 after an ID, up to but not including leaves.
	first, leaves int
}

// node is a column or a part of one, with its place in Parquet's leaves and levels.
type node struct {
	// label is the name in the file of a column or a struct's field.
	label string
	typ   *schema.Type
	// form and stored are set for a leaf.
	form     form
	stored   parquet.Type
	children []*node
	// The node's leaves are firstLeaf up to but not including endLeaf.
	firstLeaf, endLeaf int
	// defined is the definition level at which the node is not NULL.
	defined int
	// repeated is the repetition level of a list's or map's further elements.
	repeated int
}

// NewLayout refuses columns that a Parquet file cannot hold.
func NewLayout(columns []schema.Field, mapping Mapping) (*Layout, error) {
	b, root, layout := builder{Mapping: mapping}, &orderedGroup{}, &Layout{}
	if mapping.ID != nil {
		root.fields, b.leaves, layout.first = []parquet.Field{mapping.ID}, 1, 1
	}
	for b.column = range columns {
		b.name, b.ordinal = columns[b.column].Name, 0
		layout.columns = append(layout.columns, b.addField(root, &columns[b.column], 0, 1, 0))
	}
	if leaves := b.leaves - layout.first; b.err == nil && leaves > maxLeaves {
		const form = "the columns and their nested fields number %d, past the limit of %d"
		b.err = fault.Bad(fault.StateLimit, form, leaves, maxLeaves)
	}
	if b.err != nil {
		return nil, b.err
	}
	layout.schema, layout.leaves = parquet.NewSchema("tarn", root), b.leaves
	return layout, nil
}

// Describes reports whether a row group has this layout.
func (l *Layout) Describes(group parquet.RowGroup) bool {
	return parquet.EqualNodes(l.schema, group.Schema())
}

type builder struct {
	Mapping
	column, ordinal, leaves int
	// name is the column's, and err the first reason to refuse one.
	name string
	err  error
}

func (b *builder) addField(group *orderedGroup, field *schema.Field, depth, defined, repeated int) *node {
	label, id := field.Name, 0
	if b.Label != nil {
		label, id = b.Label(b.column, b.ordinal, field.Name)
	}
	b.ordinal++
	n, stored := b.build(&field.Type, depth, defined, repeated)
	n.label = label
	group.fields = append(group.fields, parquet.Group{label: parquet.FieldID(parquet.Optional(stored), id)}.Fields()...)
	return n
}

func (b *builder) build(t *schema.Type, depth, defined, repeated int) (n *node, stored parquet.Node) {
	switch {
	case b.err != nil:
	case depth > maxNesting:
		const form = "the type of column %q is nested deeper than the limit of %d; cast it to JSON"
		b.err = fault.Bad(fault.StateLimit, form, b.name, maxNesting)
	case t.Kind.IsNested() && len(t.Fields) == 0:
		b.err = fault.Unsupported("column %q has a struct without fields, which Parquet cannot hold", b.name)
	}
	n = &node{typ: t, firstLeaf: b.leaves, defined: defined, repeated: repeated + 1}
	switch t.Kind {
	case schema.List:
		element, storedElement := b.build(&t.Fields[0].Type, depth+1, defined+2, n.repeated)
		n.children, stored = []*node{element}, parquet.List(parquet.Optional(storedElement))
	case schema.Map:
		key, storedKey := b.build(&t.Fields[0].Type, depth+1, defined+1, n.repeated)
		value, storedValue := b.build(&t.Fields[1].Type, depth+1, defined+2, n.repeated)
		n.children, stored = []*node{key, value}, parquet.Map(storedKey, parquet.Optional(storedValue))
	case schema.Struct:
		group := &orderedGroup{}
		for i := range t.Fields {
			n.children = append(n.children, b.addField(group, &t.Fields[i], depth+1, defined+1, repeated))
		}
		stored = group
	default:
		standIn := *t
		if b.StandIn != nil {
			standIn = b.StandIn(standIn)
		}
		stored = parquetType(standIn)
		n.form, n.stored = formOf(t.Kind, stored), stored.Type()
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

// form is how a value that is not nested lies in Parquet: one of its physical types, or one of these.
// An integer keeps its low bits.
type form = parquet.Kind

const (
	// asInt128 is 16 bytes, big-endian.
	asInt128 form = parquet.FixedLenByteArray + 1 + iota
	// asText is what row.AppendText writes.
	asText
)

func formOf(kind schema.Kind, stored parquet.Node) form {
	physical := stored.Type().Kind()
	switch {
	case physical == parquet.FixedLenByteArray && kind.StoredAsInteger():
		return asInt128
	case physical == parquet.ByteArray && kind.Traits().Width > 0:
		return asText
	}
	return physical
}

// parquetType gives a decimal its narrowest form.
func parquetType(t schema.Type) parquet.Node {
	physical := parquet.FixedLenByteArrayType(16)
	switch {
	case t.Kind != schema.Decimal:
		return t.Kind.Traits().Parquet
	case t.Precision <= 9:
		physical = parquet.Int32Type
	case t.Precision <= 18:
		physical = parquet.Int64Type
	}
	return parquet.Decimal(int(t.Scale), int(t.Precision), physical)
}

// tag is that of a value of the leaf that is not NULL.
func (n *node) tag(repetition int) uint64 {
	kind := n.form
	switch kind {
	case asInt128:
		kind = parquet.FixedLenByteArray
	case asText:
		kind = parquet.ByteArray
	}
	return tagOf(kind, repetition, n.defined, n.firstLeaf)
}

// toParquet converts a value. Bytes that the result points to are appended to arena.
func (n *node) toParquet(arena, value []byte, repetition int) (cell, []byte) {
	start, tag := len(arena), n.tag(repetition)
	switch n.form {
	case parquet.Boolean, parquet.Int64:
		return cell{bits: uint64(row.Int(value)), tag: tag}, arena
	case parquet.Double:
		return cell{bits: math.Float64bits(row.Float(value)), tag: tag}, arena
	case parquet.Int32:
		return cell{bits: uint64(int32(row.Int(value))), tag: tag}, arena
	case parquet.Float:
		return cell{bits: uint64(math.Float32bits(float32(row.Float(value)))), tag: tag}, arena
	case asInt128:
		high, low := row.Int128(value)
		arena = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(arena, uint64(high)), low)
	case asText:
		arena = row.AppendText(arena, n.typ, value)
	default:
		arena = append(arena, value...)
	}
	return bytesCell(arena[start:], tag), arena
}

// appendField is the inverse of toParquet.
func (n *node) appendField(dst []byte, value parquet.Value) ([]byte, error) {
	switch n.form {
	case parquet.Boolean:
		return row.AppendBool(dst, value.Boolean()), nil
	case parquet.Int32:
		return row.AppendInt(dst, int64(value.Int32())), nil
	case parquet.Int64:
		return row.AppendInt(dst, value.Int64()), nil
	case parquet.Float:
		return row.AppendFloat(dst, value.Float()), nil
	case parquet.Double:
		return row.AppendDouble(dst, value.Double()), nil
	case asInt128:
		data := value.ByteArray()
		return row.AppendInt128(dst, int64(binary.BigEndian.Uint64(data)), binary.BigEndian.Uint64(data[8:])), nil
	case asText:
		return row.ParseText(dst, n.typ, value.ByteArray())
	}
	return row.AppendBytes(dst, value.ByteArray()), nil
}
