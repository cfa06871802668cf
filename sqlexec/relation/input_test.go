package relation_test

import (
	"fmt"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/relation"
)

// naiveInput runs scans a row at a time, and takes every liberty that their contract gives.
type naiveInput struct {
	world     *world
	variables []expr.Value
	scans     []*naiveScan
	// asked has the first of each call of Scan.
	asked []int64
}

// A joined row has stride values for each source.
const stride = 10

type naiveScan struct {
	*relation.Scan
	// early reads only the first table.
	early, late expr.Conditions
	keys        [][]expr.Expression
	matches     []expr.Conditions
	columns     []expr.Expression
	aggregates  []expr.Aggregate
}

func spread(root *expr.Term) *expr.Term {
	return root.Rewrite(func(t *expr.Term) *expr.Term {
		if t.Op != expr.OpColumn {
			return nil
		}
		return expr.Column(t.Type, t.Source, t.Source*stride+t.Position)
	})
}

func spreadAll(terms []*expr.Term) (all []*expr.Term) {
	for _, t := range terms {
		all = append(all, spread(t))
	}
	return all
}

func (in *naiveInput) compile(scans []*relation.Scan) error {
	for _, scan := range scans {
		s, err := compileScan(scan)
		if err != nil {
			return err
		}
		in.scans = append(in.scans, s)
	}
	return nil
}

func compileScan(scan *relation.Scan) (s *naiveScan, err error) {
	var c expr.Compiler
	s = &naiveScan{Scan: scan}
	s.keys, s.matches = make([][]expr.Expression, len(s.Joins)), make([]expr.Conditions, len(s.Joins))
	conditions := func(filters []*expr.Term) (expr.Conditions, error) {
		return c.Conditions(relation.SplitFilters(filters, expr.CannotFail))
	}
	isLate := func(t *expr.Term) bool { return t.Sources > 1 }
	if s.early, err = conditions(slices.DeleteFunc(spreadAll(s.Filters), isLate)); err != nil {
		return nil, err
	}
	if s.late, err = conditions(spreadAll(s.Filters)); err != nil {
		return nil, err
	}
	for i, join := range s.Joins {
		if s.keys[i], err = c.All(spreadAll(join.Key)); err != nil {
			return nil, err
		}
		if s.matches[i], err = conditions(spreadAll(join.Matches)); err != nil {
			return nil, err
		}
	}
	for _, t := range s.Aggregates {
		for _, part := range []**expr.Term{&t.Argument, &t.Filter} {
			if *part != nil {
				*part = spread(*part)
			}
		}
		aggregate, err := c.Aggregate(t)
		if err != nil {
			return nil, err
		}
		s.aggregates = append(s.aggregates, aggregate)
	}
	s.columns, err = c.All(spreadAll(slices.Concat(s.Keys, s.Outputs)))
	return s, err
}

func (in *naiveInput) Row(table schema.TableID, key []byte) ([]byte, error) {
	return in.world.byKey[table][string(key)], nil
}

func (in *naiveInput) Scan(index int, first int64) (rows relation.Rows, whole bool, err error) {
	s, f := in.scans[index], &expr.Frame{Variables: in.variables}
	in.asked = append(in.asked, first)
	var joined relation.Rows
	for _, values := range in.world.rows[s.Table.ID] {
		f.Values = slices.Repeat([]expr.Value{expr.Null}, stride*(len(s.Joins)+1))
		if copy(f.Values, values); s.early.Hold(f) && in.join(s, f) && s.late.Hold(f) {
			joined = append(joined, f.Values)
		}
	}
	if rows, whole = joined, true; s.Grouped {
		rows = s.group(f, joined)
	} else {
		// A row that is left out need not have its other outputs evaluated.
		for i, values := range rows {
			f.Values = values
			rows[i] = append(values, s.columns[s.Ranking.Column](f))
		}
		rows, whole = s.best(rows, stride*(len(s.Joins)+1), first)
		for i := range rows {
			rows[i] = s.evaluate(f, rows[i])
		}
	}
	if s.Grouped && s.Ranking != nil {
		rows, whole = s.best(rows, s.Ranking.Column, first)
	}
	if slices.Reverse(rows); f.Unsure {
		return nil, false, expr.ErrUnsure
	}
	return rows, whole, nil
}

func (in *naiveInput) join(s *naiveScan, f *expr.Frame) bool {
	for i, join := range s.Joins {
		var key []byte
		for part, value := range s.keys[i] {
			v, kind := value(f), join.Table.Columns[join.Table.Key[part]].Type.Kind
			if v.Null {
				key = nil
				break
			}
			key = row.AppendKeyPart(key, kind, row.At(expr.AppendField(nil, kind, v), 0))
		}
		fields, own := in.world.byKey[join.Table.ID][string(key)], f.Values[(i+1)*stride:][:stride]
		for position, data := range row.Split(nil, fields) {
			own[position] = expr.Decode(join.Table.Columns[position].Type.Kind, data)
		}
		if fields == nil || !s.matches[i].Hold(f) {
			if copy(own, slices.Repeat([]expr.Value{expr.Null}, stride)); !join.Outer {
				return false
			}
		}
	}
	return true
}

func (s *naiveScan) evaluate(f *expr.Frame, joined []expr.Value) (values []expr.Value) {
	f.Values = joined
	for _, column := range s.columns {
		values = append(values, column(f))
	}
	return values
}

func (s *naiveScan) group(f *expr.Frame, joined relation.Rows) (rows relation.Rows) {
	var partials [][]expr.Partial
	groups := map[string]int{}
	find := func(keys []expr.Value) []expr.Partial {
		name := fmt.Sprint(keys)
		if _, found := groups[name]; !found {
			groups[name], rows = len(rows), append(rows, keys)
			partials = append(partials, make([]expr.Partial, len(s.aggregates)))
		}
		return partials[groups[name]]
	}
	if len(s.Keys) == 0 {
		find(nil)
	}
	for _, values := range joined {
		group := find(s.evaluate(f, values))
		for i := range s.aggregates {
			s.aggregates[i].Add(&group[i], s.aggregates[i].ArgumentOf(f), 1)
		}
	}
	for group := range rows {
		for i := range s.aggregates {
			rows[group] = append(rows[group], s.aggregates[i].Result(f, &partials[group][i]))
		}
	}
	return rows
}

// best leaves out the rows that it may, but for the last few of all, which must not pass for the next best.
func (s *naiveScan) best(rows relation.Rows, position int, first int64) (kept relation.Rows, whole bool) {
	terms := slices.Concat(s.Keys, s.Outputs)
	for _, aggregate := range s.Aggregates {
		terms = append(terms, &expr.Term{Type: aggregate.Type})
	}
	isBefore := func(a, b expr.Value) bool {
		if a.Null || b.Null {
			return a.Null != b.Null && a.Null == s.Ranking.NullsFirst
		}
		order := expr.Compare(terms[s.Ranking.Column].Type.Kind, a, b)
		return order != 0 && order > 0 == s.Ranking.Descending
	}
	for _, candidate := range rows {
		before := 0
		for _, other := range rows {
			if isBefore(other[position], candidate[position]) {
				before++
			}
		}
		if first < 0 || int64(before) < first || before >= len(rows)-2 {
			kept = append(kept, candidate)
		}
	}
	return kept, len(kept) == len(rows)
}
