package expr_test

import (
	"testing"

	"tarn/sqlexec/expr"
)

func TestCompilingPinsOnlyWhatItNeeds(t *testing.T) {
	j := newJudge(t)
	for text, want := range map[string]bool{
		"date_trunc('day', a)": true, "time_bucket(INTERVAL 1 HOUR, a)": true, "a AT TIME ZONE 'Asia/Tokyo'": true,
		"round(c, 2)":        true,
		"a - INTERVAL 1 DAY": false, "b LIKE 'x%'": false, "b IN ('x', 'y')": false,
		"date_trunc('millennium', a)": false, "cos(round(c, 2))": false,
	} {
		terms, _, _ := j.terms(text, "TIMESTAMPTZ", "VARCHAR", "DOUBLE")
		var sample *expr.Sample
		terms[0] = terms[0].Rewrite(func(part *expr.Term) *expr.Term {
			if part.Value == nil {
				return nil
			}
			sample = &expr.Sample{Value: *part.Value}
			return &expr.Term{Op: expr.OpVariable, Type: part.Type, Sample: sample}
		})
		c, err := j.server.Executor.Zones.Compiler(t.Context(), j.server.Store.Head().Catalog, "", terms)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := c.Compile(terms[0]); sample.Pinned != want {
			t.Errorf("%s: pinned is %t, and the error is %v", text, sample.Pinned, err)
		}
	}
}
