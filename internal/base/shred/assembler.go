package shred

import (
	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Assembler is the inverse of Writer, for a Mapping that keeps every integer's sign.
type Assembler struct {
	layout *Layout
	// unread holds each leaf's unread values of one row.
	unread [][]parquet.Value
}

// NewAssembler prepares for the rows of a file that was written with layout.
func NewAssembler(layout *Layout) *Assembler {
	return &Assembler{layout: layout, unread: make([][]parquet.Value, layout.leaves)}
}

// AppendRow appends the fields of a row.
func (a *Assembler) AppendRow(dst []byte, stored parquet.Row) ([]byte, error) {
	stored.Range(func(leaf int, values []parquet.Value) bool {
		a.unread[leaf] = values
		return true
	})
	return a.appendFields(dst, a.layout.columns)
}

func (a *Assembler) appendFields(dst []byte, nodes []*node) (_ []byte, err error) {
	for _, n := range nodes {
		if dst, err = a.appendField(dst, n); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (a *Assembler) appendField(dst []byte, n *node) (_ []byte, err error) {
	first := a.unread[n.firstLeaf][0]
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
		next := a.unread[n.firstLeaf]
		more = n.typ.Kind != schema.Struct && len(next) > 0 && next[0].RepetitionLevel() == n.repeated
	}
	return row.End(dst, start), nil
}

func (a *Assembler) skip(n *node) {
	for leaf := n.firstLeaf; leaf < n.endLeaf; leaf++ {
		a.unread[leaf] = a.unread[leaf][1:]
	}
}
