package patch

import (
	"bytes"
	"errors"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
)

// finish says how groups become the answer: HAVING, the select list, ORDER BY and LIMIT.
type finish struct {
	*grouping
	columns           []schema.Field
	passes            expr.Conditions
	outputs, rankings []expr.Expression
}

func finishing(c expr.Compiler, root *relation, columns []schema.Field) (f *finish, err error) {
	f = &finish{grouping: root.grouping, columns: columns}
	if f.passes, err = c.Conditions(nil, f.having); err != nil {
		return nil, err
	}
	if f.outputs, err = c.All(root.columns); err != nil {
		return nil, err
	}
	for i, column := range root.columns {
		if len(columns) != len(root.columns) || !column.Type.Equal(columns[i].Type) {
			return nil, errors.New("the type of a result column depends on a parameter")
		}
	}
	for _, order := range f.order {
		ranking, err := c.Compile(order.Term)
		if err != nil {
			return nil, err
		}
		if !order.Type.Kind.CanBeKey() {
			return nil, errors.New("it sorts by a nested value")
		}
		f.rankings = append(f.rankings, ranking)
	}
	return f, nil
}

// update works out the answer's rows for the groups that have changed, and reports whether any of
// those rows did. It ends early if the allowance is spent.
func (g *groups) update(how *finish) (changed bool) {
	var output, rank []byte
	for _, dirty := range g.dirty {
		if !g.step() {
			break
		}
		dirty.dirty = false
		g.bytes -= dirty.answerBytes()
		if output, rank = output[:0], rank[:0]; dirty.rows == 0 && len(g.keys) > 0 {
			g.remove(dirty)
		} else if g.load(dirty); how.passes.Hold(&g.after) {
			output, rank = how.appendOutput(output, &g.after), append(how.appendRank(rank, &g.after), dirty.key...)
		}
		if changed = changed || !bytes.Equal(output, dirty.output); string(rank) != dirty.rank {
			if changed = true; dirty.rank != "" {
				g.ranked.Delete(dirty)
			}
			if dirty.rank = string(rank); dirty.rank != "" {
				g.ranked.ReplaceOrInsert(dirty)
			}
		}
		if dirty.output = append(dirty.output[:0], output...); dirty.rank == "" {
			dirty.output = nil
		}
		g.bytes += dirty.answerBytes()
	}
	if clear(g.dirty); cap(g.dirty) > 1<<14 {
		g.dirty = nil
	}
	g.dirty = g.dirty[:0]
	return changed
}

// load puts a group's keys and aggregates into g.after.
func (g *groups) load(each *group) {
	f := &g.after
	f.Values, g.key = f.Values[:0], append(g.key[:0], each.key...)
	for i, keys := 0, g.key; i < len(g.keys); i++ {
		var data []byte
		data, keys = row.Next(keys)
		f.Values = append(f.Values, expr.Decode(g.keys[i].Type.Kind, data))
	}
	for i := range g.aggregates {
		f.Values = append(f.Values, g.aggregates[i].Result(f, &each.partials[i]))
	}
}

func (how *finish) appendOutput(dst []byte, f *expr.Frame) []byte {
	for i, output := range how.outputs {
		dst = expr.AppendField(dst, how.columns[i].Type.Kind, output(f))
	}
	return dst
}

// appendRank appends bytes that sort as the rows do. They are never empty.
func (how *finish) appendRank(dst []byte, f *expr.Frame) []byte {
	var buffer [32]byte
	for i, order := range how.order {
		v := how.rankings[i](f)
		if v.Null == order.nullsFirst {
			dst = append(dst, 0)
		} else {
			dst = append(dst, 1)
		}
		if v.Null {
			continue
		}
		start := len(dst)
		dst = row.AppendKeyPart(dst, order.Type.Kind, row.At(expr.AppendField(buffer[:0], order.Type.Kind, v), 0))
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
