package expr_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tarn/internal/base/row"
	"tarn/sqlexec/expr"
)

func TestQuantilesEqualDuckDBs(t *testing.T) {
	j, s := newJudge(t), newSource()
	calls := []string{"median(a)"}
	for _, fraction := range []string{
		"0", "1", "0.5", "0.95", "0.1", "0.07", "0.333", "0.29::DOUBLE", "0.7::DOUBLE", "-0.25",
	} {
		for _, form := range []string{"cont", "disc"} {
			calls = append(calls, fmt.Sprintf("quantile_%s(a, %s)", form, fraction))
			if fraction[0] != '-' {
				calls = append(calls, fmt.Sprintf("percentile_%s(%s) WITHIN GROUP (ORDER BY a DESC)", form, fraction))
			}
		}
	}
	list := strings.Join(calls, ", ")
	for typ := range strings.SplitSeq(numbers+"; SMALLINT; UINTEGER; DECIMAL(9,2); "+moments, "; ") {
		in := j.draw(s, typ+"|INTEGER", 1000)
		// Groups have from one row to a hundred.
		groups := make([][]expr.Value, 40)
		root, columns := j.plan(list, typ)
		kind := columns[0].Type.Kind
		for i, fields := range in.values {
			group := s.IntN(1 + s.IntN(len(groups)))
			in.texts[1][i] = fmt.Sprint(group)
			if v := expr.Decode(kind, row.At(fields, 0)); v.IsNegativeZero() {
				// Which of the two zeros is picked is not defined.
				in.texts[0][i] = nil
			} else if !v.Null {
				groups[group] = append(groups[group], v)
			}
		}
		query, params := over("b, "+list, in.types, in.texts)
		rows, err := j.ask(query+" WHERE a IS NOT NULL GROUP BY b", params)
		if err != nil {
			t.Fatalf("%s: %v", typ, err)
		}
		nodes := root.Children("children")[0].Children("expressions")
		for i, output := range root.Children("expressions") {
			index, _ := output.Integer("index")
			term, err := expr.ReadAggregate(nodes[index], columns)
			if err != nil || len(term.Quantiles) != 1 {
				t.Fatalf("%s of %s was not read: %v", calls[i], typ, err)
			} else if !term.Quantiles[0].Supports(term.Argument.Type, term.Type) {
				if term.Type.Precision <= 18 {
					t.Errorf("%s of %s is not supported", calls[i], typ)
				}
				continue
			}
			argument, err := expr.Compiler{}.Compile(term.Argument)
			if err != nil {
				t.Fatal(err)
			}
			q, answered := term.Quantiles[0], 0
			for _, fields := range rows {
				values := groups[row.Int(row.At(fields, 0))]
				slices.SortFunc(values, func(a, b expr.Value) int { return expr.Compare(kind, a, b) })
				var f expr.Frame
				at := func(rank int64) expr.Value {
					f.Values = values[rank:]
					return argument(&f)
				}
				first, second, share := q.Ranks(int64(len(values)))
				got := spell(term.Type, q.Between(&f, term.Argument.Type.Kind, at(first), at(second), share))
				if f.Unsure {
					continue
				}
				answered++
				if want := spell(term.Type, expr.Decode(term.Type.Kind, row.At(fields, 1+i))); got != want {
					t.Errorf("%s of %d %s is %s, and in DuckDB %s", calls[i], len(values), typ, got, want)
					break
				}
			}
			if answered == 0 || i == 0 && 2*answered < len(rows) {
				t.Errorf("%s of %s was worked out for only %d of %d groups", calls[i], typ, answered, len(rows))
			}
		}
	}
}
