package relation

import (
	"encoding/binary"

	"tarn/sqlexec/expr"
)

// grouping is an aggregate or a DISTINCT over the rows of an operator.
type grouping struct {
	input      operator
	key        hashKey
	aggregates []expr.Aggregate
	// distinct says of each aggregate whether it takes each value once.
	distinct []bool
}

func (b *builder) group(n *node, input built) (_ built, err error) {
	g := &grouping{input: input.operator}
	if g.key, err = b.hashKey(input.columns, n.terms); err != nil {
		return input, err
	}
	for i, t := range n.aggregates {
		distinct := t.Distinct && t.Argument != nil && checkKey(t.Argument) == nil
		t.Distinct = t.Distinct && !distinct
		aggregate, err := b.compiler.Aggregate(mapAggregate(t, placing(input.columns)))
		if err != nil {
			return input, err
		}
		aggregate.AsQuotient = expr.SplitsAverage(n.aggregates, i, len(n.terms) > 0)
		g.aggregates, g.distinct = append(g.aggregates, aggregate), append(g.distinct, distinct)
	}
	return built{operator: g, columns: n.columns}, nil
}

func (g *grouping) rows(r *run) (Rows, error) {
	input, err := r.rows(g.input)
	if err != nil {
		return nil, err
	}
	groupOf, firsts := g.assign(r, input)
	keys := len(g.key.parts)
	rows, err := r.arena.NewRows(len(firsts), keys+len(g.aggregates))
	if err != nil {
		return nil, err
	}
	for i, row := range rows {
		r.frame.Values = firsts[i]
		for j, part := range g.key.parts {
			row[j] = part(&r.frame)
		}
	}
	partials := make([]expr.Partial, len(rows))
	for j := range g.aggregates {
		clear(partials)
		g.accumulate(r, j, input, groupOf, partials)
		for i, row := range rows {
			row[keys+j] = g.aggregates[j].Result(&r.frame, &partials[i])
		}
	}
	return rows, nil
}

// assign returns the group of each row, and the first row of each group. Without keys there is always one group.
func (g *grouping) assign(r *run, input Rows) (groupOf []int32, firsts Rows) {
	groupOf = make([]int32, len(input))
	if len(g.key.parts) == 0 {
		return groupOf, Rows{nil}
	}
	groups, key := newKeySet(len(input)), make([]byte, 0, 64)
	for i, row := range input {
		r.frame.Values = row
		key, _ = g.key.append(key[:0], &r.frame)
		var isNew bool
		if groupOf[i], isNew = groups.add(key); isNew {
			firsts = append(firsts, row)
		}
	}
	return groupOf, firsts
}

func (g *grouping) accumulate(r *run, index int, input Rows, groupOf []int32, partials []expr.Partial) {
	aggregate := &g.aggregates[index]
	var key []byte
	var seen keySet
	if g.distinct[index] {
		seen = newKeySet(len(input))
	}
	for i, row := range input {
		r.frame.Values = row
		v := aggregate.ArgumentOf(&r.frame)
		if g.distinct[index] {
			key = binary.LittleEndian.AppendUint32(key[:0], uint32(groupOf[i]))
			key = appendKeyValue(key, &r.frame, aggregate.Argument.Type.Kind, v)
			if _, isNew := seen.add(key); !isNew {
				continue
			}
		}
		aggregate.Add(&partials[groupOf[i]], v, 1)
	}
}
