package scan

import (
	"reflect"
	"strings"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// aggregate compiles one of the scan's aggregates.
func (g *groups) aggregate(index int) (output, error) {
	t := &g.r.Aggregates[index]
	switch name := t.Name; {
	case t.Argument == nil && name != "count_star", t.Distinct && name != "count" && name != "min" && name != "max":
	case name == "count" && t.Distinct:
		return g.distinct(t)
	case name == "count" || name == "count_star":
		return g.count(t)
	case (name == "sum" || name == "avg") && t.Argument.Type.Kind == schema.Double:
		return g.floatSum(t)
	case name == "sum" || name == "avg" || name == "count_if" || name == "countif":
		return g.exactSum(t, expr.SplitsAverage(g.r.Aggregates, index, len(g.keys) > 0))
	case extremes[name] != 0:
		return g.extreme(t)
	case t.Quantiles != nil:
		return g.quantile(t)
	case strings.HasPrefix(name, "stddev") || strings.HasPrefix(name, "var"):
		return g.spread(t)
	}
	return output{}, t.Refusal()
}

// accumulate returns the accumulator of a kind for an aggregate's argument, and has create make the first.
// compile gives the argument's vector.
func accumulate[A accumulator](g *groups, kind string, t *expr.AggregateTerm,
	compile func(*expr.Term) (*vector, error), create func(argument *vector) A) (none A, err error) {
	name := kind + " " + signature(t.Argument) + " " + signature(t.Filter)
	if known, ok := g.byName[name].(A); ok {
		return known, nil
	}
	argument := t.Argument
	if argument == nil {
		argument = expr.Literal(expr.Of(schema.Boolean), expr.Boolean(true))
	}
	by := &g.r.summarising
	by.inArgument, by.names = true, append(by.names, kind+" "+signature(t.Argument))
	v, err := compile(argument)
	if by.inArgument = false; err != nil {
		return none, err
	}
	in := input{values: v.values, argument: v.values}
	if t.Filter != nil {
		passes, err := g.r.number(t.Filter)
		if err != nil {
			return none, err
		}
		if in.values, in.passes = g.r.masked(v, passes), passes; expr.CannotFail(argument) && t.By == nil {
			in.alone = g.r.filtered(v, passes)
		}
	}
	made := create(v)
	if skips, can := any(made).(skipper); can && t.Filter == nil && t.By == nil && v.field != nil {
		in.alone = func(rows slice.Rows, group int64) []int64 {
			if skips.canSkip(&g.r.chunk.Fields[v.field.ID], group) {
				return nil
			}
			return v.values(rows)
		}
	}
	in.accumulator, g.byName[name] = made, made
	g.inputs = append(g.inputs, in)
	return made, nil
}

// skipper is an accumulator that can tell from the bounds of a chunk's values that they do not matter to a group.
type skipper interface {
	canSkip(values *slice.Packed, group int64) bool
}

// filtered gives the values of only the rows in which a condition holds.
func (r *runner) filtered(v, condition *vector) func(slice.Rows, int64) []int64 {
	keep, kept := condition.filter(), make(slice.Rows, batchRows)
	return func(rows slice.Rows, _ int64) []int64 {
		if rows = keep(kept, rows); len(rows) == 0 {
			return nil
		}
		return v.values(rows)
	}
}

// masked gives NULL where a condition does not hold. It works the values out there too, as DuckDB does.
func (r *runner) masked(v, condition *vector) func(slice.Rows) []int64 {
	out, null := r.buffer(), v.null()
	return func(rows slice.Rows) []int64 {
		values := v.values(rows)
		for i, holds := range condition.values(rows) {
			value := values[i]
			if holds != 1 {
				value = null
			}
			out[i] = value
		}
		return out[:len(rows)]
	}
}

// states is the part of an accumulator that has a T for each group.
type states[T any] struct{ of []T }

func (s *states[T]) finish(count int) { s.of = grown(s.of, count) }
func (s *states[T]) reset(bool)       { s.of = s.of[:0] }
func (s *states[T]) bytes() int       { return cap(s.of) * int(reflect.TypeFor[T]().Size()) }

type counts struct {
	states[int64]
	null int64
}

func (c *counts) add(to *placing, values []int64) {
	c.finish(to.count)
	of, null, sign := c.of, c.null, to.sign
	for i, v := range values {
		of[to.groupOf(i)] += sign & -truth(v != null)
	}
}

func (c *counts) empty() merger { return &counts{null: c.null} }

func (c *counts) merge(to *placing, from merger, places slice.Rows) {
	c.finish(to.count)
	others := from.(*counts).of
	for i, place := range places {
		c.of[to.groupOf(i)] += others[place]
	}
}

func countOutput(from accumulator, number func(group int) int64) output {
	return output{func(group int) expr.Value { return expr.Value{Whole: number(group)} }, number, from}
}

func (g *groups) count(t *expr.AggregateTerm) (output, error) {
	if t.Argument == nil && t.Filter == nil {
		return countOutput(nil, func(group int) int64 { return g.rows[group] }), nil
	}
	c, err := accumulate(g, "count", t, g.r.natural, func(v *vector) *counts { return &counts{null: v.null()} })
	return countOutput(c, func(group int) int64 { return c.of[group] }), err
}
