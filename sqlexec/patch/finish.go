package patch

import (
	"bytes"
	"errors"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/instance"
)

// finish says how groups become the answer: HAVING, the select list, ORDER BY and LIMIT.
type finish struct {
	*grouping
	columns           []schema.Field
	passes            conditions
	outputs, rankings []expression
}

func (c compiler) finishing(root *relation, columns []schema.Field) (f *finish, err error) {
	f = &finish{grouping: root.grouping, columns: columns}
	if f.passes, err = c.conditions(f.having); err != nil {
		return nil, err
	}
	if f.outputs, err = c.all(root.columns); err != nil {
		return nil, err
	}
	for i, column := range root.columns {
		if len(columns) != len(root.columns) || !column.typ.Equal(columns[i].Type) {
			return nil, errors.New("the type of a result column depends on a parameter")
		}
	}
	for _, order := range f.order {
		ranking, err := c.compile(order.term)
		if err != nil {
			return nil, err
		}
		if !order.typ.Kind.CanBeKey() {
			return nil, errors.New("it sorts by a nested value")
		}
		f.rankings = append(f.rankings, ranking)
	}
	return f, nil
}

// update works out the answer's rows for the groups that have changed, and reports whether any of
// those rows did. With no finish it only drops the empty groups.
func (g *groups) update(how *finish) (changed bool) {
	var output, rank, fields []byte
	for _, dirty := range g.dirty {
		dirty.dirty = false
		if output, rank = output[:0], rank[:0]; dirty.rows == 0 && len(g.keys) > 0 {
			g.remove(dirty)
		} else if how != nil {
			fields = append(fields[:0], dirty.key...)
			for i := range g.aggregates {
				fields = appendField(fields, g.aggregates[i].typ.Kind, g.aggregates[i].result(&g.after, &dirty.partials[i]))
			}
			if g.after.load(fields, len(g.keys)+len(g.aggregates)); how.passes.hold(&g.after) {
				output, rank = how.appendOutput(output, &g.after), append(how.appendRank(rank, &g.after), dirty.key...)
			}
		}
		if changed = changed || !bytes.Equal(output, dirty.output); string(rank) != dirty.rank {
			if changed = true; dirty.rank != "" {
				g.ranked.Delete(dirty)
			}
			if dirty.rank = string(rank); dirty.rank != "" {
				g.ranked.ReplaceOrInsert(dirty)
			}
		}
		dirty.output = append(dirty.output[:0], output...)
	}
	if clear(g.dirty); cap(g.dirty) > 1<<14 {
		g.dirty = nil
	}
	g.dirty = g.dirty[:0]
	return changed
}

func (how *finish) appendOutput(dst []byte, f *frame) []byte {
	for i, output := range how.outputs {
		dst = appendField(dst, how.columns[i].Type.Kind, output(f))
	}
	return dst
}

// appendRank appends bytes that sort as the rows do. They are never empty.
func (how *finish) appendRank(dst []byte, f *frame) []byte {
	var buffer [32]byte
	for i, order := range how.order {
		v := how.rankings[i](f)
		if v.null == order.nullsFirst {
			dst = append(dst, 0)
		} else {
			dst = append(dst, 1)
		}
		if v.null {
			continue
		}
		start := len(dst)
		dst = row.AppendKeyPart(dst, order.typ.Kind, row.At(appendField(buffer[:0], order.typ.Kind, v), 0))
		for j := start; order.descending && j < len(dst); j++ {
			dst[j] = ^dst[j]
		}
	}
	return append(dst, 0)
}

// write writes the answer as of the last update.
func (g *groups) write(how *finish, sink instance.Sink) error {
	writer, err := sink(how.columns)
	if err != nil {
		return err
	}
	place := -how.offset
	g.ranked.Ascend(func(next *group) bool {
		if place++; place > 0 && (place <= how.limit || how.limit < 0) {
			err = writer.Write(next.output)
		}
		return err == nil && (place < how.limit || how.limit < 0)
	})
	if err != nil {
		return err
	}
	return writer.Close()
}
