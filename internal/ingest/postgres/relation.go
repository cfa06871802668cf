package postgres

import (
	"cmp"
	"slices"

	"github.com/jackc/pglogrepl"
)

// relation says where the stream has the columns of a table, for one of its leaves.
type relation struct {
	// origin is a place among the source's.
	origin int
	// places has the index in a tuple of each of the table's columns. One that is later than these is not in the tuple.
	places []int
}

// bind returns nil for a table that is not the source's. Only the columns from firstNew on may be lacking, since a change
// may be from before they were added.
func (f *follower) bind(message *pglogrepl.RelationMessage, firstNew func(origin int) int) (*relation, error) {
	place := slices.IndexFunc(f.origins, func(o *origin) bool { return o.leaf(message.RelationID) != nil })
	if place < 0 {
		return nil, nil
	}
	o := f.origins[place]
	bound := &relation{origin: place, places: slices.Repeat([]int{-1}, len(o.Columns))}
	var key []string
	for i, column := range message.Columns {
		position := o.column(column.Name)
		if position < 0 || o.Columns[position].Type != column.DataType || o.Columns[position].Modifier != column.TypeModifier {
			return nil, f.stop("%s has changed in Postgres: it has had a column %q that the source's table lacks, or has with another type", o.Path, column.Name)
		}
		if bound.places[position] = i; column.Flags&isKeyFlag != 0 {
			key = append(key, column.Name)
		}
	}
	if lacking := slices.Index(bound.places, -1); lacking >= 0 && lacking < firstNew(place) {
		return nil, f.stop("Postgres has not sent column %q of %s", o.Columns[lacking].Name, o.Path)
	}
	if message.ReplicaIdentity != fullIdentity && !isSameSet(key, o.Key) {
		return nil, f.stop("%s has changed in Postgres: it has had another replica identity", o.Path)
	}
	return bound, nil
}

// These are in a relation's message.
const isKeyFlag, fullIdentity = 1, 'f'

// value returns nil for a column that the tuple lacks.
func (r *relation) value(tuple *pglogrepl.TupleData, position int) *pglogrepl.TupleDataColumn {
	if position >= len(r.places) || r.places[position] < 0 {
		return nil
	}
	return tuple.Columns[r.places[position]]
}

// hasUnchanged reports whether a large value is left out, since the update has not changed it.
func hasUnchanged(tuple *pglogrepl.TupleData) bool {
	return slices.ContainsFunc(tuple.Columns, func(c *pglogrepl.TupleDataColumn) bool { return c.DataType == pglogrepl.TupleDataTypeToast })
}

// rowChange is an insert, an update or a delete. old has at least the key, and is nil for an insert. new is nil for a delete.
type rowChange struct {
	*relation
	old, new *pglogrepl.TupleData
}

// changeOf has a nil relation for any other message, and for a table that is not the source's.
func changeOf(message pglogrepl.Message, relations map[uint32]*relation) rowChange {
	switch m := message.(type) {
	case *pglogrepl.InsertMessage:
		return rowChange{relations[m.RelationID], nil, m.Tuple}
	case *pglogrepl.UpdateMessage:
		return rowChange{relations[m.RelationID], cmp.Or(m.OldTuple, m.NewTuple), m.NewTuple}
	case *pglogrepl.DeleteMessage:
		return rowChange{relations[m.RelationID], m.OldTuple, nil}
	}
	return rowChange{}
}
