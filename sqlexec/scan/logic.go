package scan

import (
	"slices"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

func (r *runner) numbers(terms []*expr.Term) ([]*vector, error) {
	vectors := make([]*vector, len(terms))
	for i, t := range terms {
		var err error
		if vectors[i], err = r.number(t); err != nil {
			return nil, err
		}
	}
	return vectors, nil
}

func (r *runner) logic(t *expr.Term) (*vector, error) {
	switch t.Op {
	case "and", "or":
		return r.junction(t)
	case "not":
		return r.unary(t, func(out, in []int64) {
			for i, v := range in {
				out[i] = v ^ 1
			}
		})
	case "is null", "is not null":
		operand, err := r.natural(t.Args[0])
		if err != nil {
			return nil, err
		}
		out, null, flip := r.buffer(), operand.null(), truth(t.Op == "is not null")
		return &vector{typ: t.Type, values: func(rows slice.Rows) []int64 {
			for i, v := range operand.values(rows) {
				out[i] = truth(v == null) ^ flip
			}
			return out[:len(rows)]
		}}, nil
	}
	return nil, nil
}

// junction works out every argument, as DuckDB may.
func (r *runner) junction(t *expr.Term) (*vector, error) {
	args, err := r.numbers(t.Args)
	if err != nil {
		return nil, err
	}
	// With its arguments and its result turned over, an AND is an OR. There the sign bit is NULL, and bit 0 is true.
	out, flip := r.buffer(), truth(t.Op == "and")
	return &vector{typ: t.Type, values: func(rows slice.Rows) []int64 {
		out := out[:len(rows)]
		clear(out)
		for _, arg := range args {
			for i, v := range arg.values(rows) {
				out[i] |= v ^ flip&^(v>>63)
			}
		}
		for i, v := range out {
			if v&1 != 0 {
				v = 1
			}
			out[i] = v ^ flip&^(v>>63)
		}
		return out
	}}, nil
}

// choice covers CASE and coalesce. It works out a part only for the rows that come to it.
func (r *runner) choice(t *expr.Term) (*vector, error) {
	terms := t.Args
	if t.Op == "coalesce" {
		terms = nil
		for _, arg := range t.Args[:len(t.Args)-1] {
			terms = append(terms, expr.Call("is not null", expr.Of(schema.Boolean), arg), arg)
		}
		terms = append(terms, t.Args[len(t.Args)-1])
	} else if t.Op != expr.OpCase {
		return nil, nil
	}
	args, err := r.numbers(terms)
	if err != nil {
		return nil, err
	}
	out := r.buffer()
	var leftRows, leftPlaces, takenRows, takenPlaces [batchRows]uint16
	fill := func(result *vector, rows, places slice.Rows) {
		if len(rows) > 0 {
			for i, v := range result.values(rows) {
				out[places[i]] = v
			}
		}
	}
	return &vector{typ: t.Type, values: func(all slice.Rows) []int64 {
		rows, places := all, slice.Span(0, len(all))
		for branch := range slices.Chunk(args, 2) {
			if len(branch) == 1 || len(rows) == 0 {
				fill(branch[0], rows, places)
				break
			}
			left, taken := 0, 0
			for i, holds := range branch[0].values(rows) {
				row, place := rows[i], places[i]
				leftRows[left], leftPlaces[left], takenRows[taken], takenPlaces[taken] = row, place, row, place
				taken, left = taken+int(holds&1), left+int(^holds&1)
			}
			fill(branch[1], takenRows[:taken], takenPlaces[:taken])
			rows, places = leftRows[:left], leftPlaces[:left]
		}
		return out[:len(all)]
	}}, nil
}
