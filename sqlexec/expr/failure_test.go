package expr_test

import (
	"slices"
	"strings"
	"testing"

	"tarn/sqlexec/expr"
)

func TestCannotFailKnowsTermsThatDoNotCompile(t *testing.T) {
	j := newJudge(t)
	in := j.draw(newSource(), "VARCHAR|JSON|INTEGER|DOUBLE", 300)
	safe := []string{
		"lower(a) = upper(a)", "length(trim(a)) > 2", "ltrim(a, a) || rtrim(a)", "b->>'k'", "b->'k'->>'$.k[0]'",
		"a ILIKE a",
		"starts_with(a, a)", "suffix(a, a)", "contains(a, a)", "strlen(a)", "d::VARCHAR", "round(d / c, c)",
		"c::DECIMAL(12,2)",
		"CASE WHEN c > 0 THEN nullif(d, 0) ELSE coalesce(c, 1) END",
	}
	fallible := []string{
		"a->>'k'", "b->>('$' || a)", "c + 1", "abs(c)", "c::DECIMAL(11,2)", "d::BIGINT", "a::DATE",
		`a LIKE a ESCAPE '\'`, "sqrt(d)",
	}
	all := slices.Concat(safe, fallible)
	terms, _, _ := j.terms(strings.Join(all, ", "), in.types...)
	for i, term := range terms {
		_, err := j.ask(over(all[i], in.types, in.texts))
		if said := expr.CannotFail(term); said != (i < len(safe)) || said && err != nil {
			t.Errorf("CannotFail(%s) is %t, and DuckDB's error is %v", all[i], said, err)
		}
	}
}

func TestConditionsComeFirstOnlyWhereNoErrorIsMissed(t *testing.T) {
	terms, _, _ := newJudge(t).terms("a = 1, lower(b) = 'x', b::INTEGER = 1", "INTEGER", "VARCHAR")
	if first, rest := expr.SplitConditions(terms[:2]); !slices.Equal(first, terms[:2]) || rest != nil {
		t.Errorf("of two that cannot fail, %d are first", len(first))
	}
	if first, rest := expr.SplitConditions(terms); !slices.Equal(first, terms[:1]) || !slices.Equal(rest, terms[1:]) {
		t.Errorf("beside one that can fail, %d are first", len(first))
	}
}
