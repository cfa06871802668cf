package expr_test

import (
	"fmt"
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
		"a ILIKE a", "c // 2", "c % 3",
		"starts_with(a, a)", "suffix(a, a)", "contains(a, a)", "strlen(a)", "d::VARCHAR", "round(d / c, c)",
		"c::DECIMAL(12,2)", "TRY_CAST(a AS INTEGER)", "TRY_CAST(b->'k' AS DOUBLE)",
		"CASE WHEN c > 0 THEN nullif(d, 0) ELSE coalesce(c, 1) END",
	}
	fallible := []string{
		"a->>'k'", "b->>('$' || a)", "c + 1", "abs(c)", "c::DECIMAL(11,2)", "d::BIGINT", "a::DATE",
		`a LIKE a ESCAPE '\'`, "sqrt(d)", "c // -1", "c % c",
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
	const conditions = "a = 1, lower(b) = 'x', a IN [1, 2], b LIKE '%2%', a IN (1, 2, 4), b::INTEGER = 1"
	terms, _, _ := newJudge(t).terms(conditions, "INTEGER", "VARCHAR")
	if first, rest := expr.SplitConditions(terms[:5]); !slices.Equal(first, terms[:5]) || rest != nil {
		t.Errorf("of five that cannot fail, %d are first", len(first))
	}
	if first, rest := expr.SplitConditions(terms); !slices.Equal(first, terms[:1]) || !slices.Equal(rest, terms[1:]) {
		t.Errorf("beside one that can fail, %d are first", len(first))
	}
}

func TestTimeFunctionsFailOnlyForFarTimes(t *testing.T) {
	const day = 24 * 3600 * 1_000_000
	texts := []string{"a::DATE", "a::TIMESTAMP", "a::TIMESTAMPTZ", "epoch(a)", "time_bucket(INTERVAL 1000000 DAY, a)"}
	for text := range stepFunctions {
		texts = append(texts, strings.ReplaceAll(text, "there", "Pacific/Apia"))
	}
	relied := 0
	for _, zone := range []string{"UTC", "America/Havana"} {
		j := newJudge(t).in(zone)
		for _, typ := range []string{"DATE", "TIMESTAMP", "TIMESTAMPTZ"} {
			ordinary := fmt.Sprintf(
				"(SELECT (DATE 'epoch' + (i * %d // 50)::INTEGER)::%s AS a FROM range(-50, 51) t(i) "+
					"UNION ALL VALUES ('infinity'::%[2]s), ('-infinity'::%[2]s))", expr.FarMoment/day, typ)
			for _, text := range texts {
				if typ == "DATE" && strings.Contains(text, "AT TIME ZONE") {
					continue
				}
				terms, _, c := j.terms(text, typ)
				rest, columns := c.WithoutTimeFunctions(terms[0], func(*expr.Term) bool { return true })
				if columns == nil || !expr.CannotFail(rest) {
					continue
				}
				relied++
				if _, err := j.ask("SELECT count("+text+") FROM "+ordinary, nil); err != nil {
					t.Errorf("%s of a %s in %s is said not to fail: %v", text, typ, zone, err)
				}
			}
		}
	}
	if relied < 2*len(texts) {
		t.Errorf("only %d terms were said not to fail", relied)
	}
}
