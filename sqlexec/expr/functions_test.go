package expr_test

import (
	"strings"
	"testing"

	"tarn/internal/base/row"
	"tarn/sqlexec/expr"
)

// family is expressions over the columns a, b and c, and the domains to draw those from. Semicolons divide
// the expressions and the sets of domains, and bars the domains of a set.
type family struct{ expressions, domains string }

const (
	numbers = "TINYINT; INTEGER; BIGINT; HUGEINT; UTINYINT; UBIGINT; DECIMAL(4,1); DECIMAL(18,3); DECIMAL(38,20); " +
		"FLOAT; DOUBLE"
	moments = "DATE; TIMESTAMP; TIMESTAMPTZ"
	casts   = "a::TINYINT; a::INTEGER; a::BIGINT; a::HUGEINT; a::UTINYINT; a::UBIGINT; a::DECIMAL(4,1); " +
		"a::DECIMAL(18,3); a::DECIMAL(38,10); a::FLOAT; a::DOUBLE"
)

var families = []family{
	{casts, numbers + "; text of number"},
	{"a::BOOLEAN", "INTEGER; HUGEINT; text of BOOLEAN"},
	{"a::INTEGER", "BOOLEAN"},
	{"a::UUID", "text of UUID"},
	{"a::INTERVAL", "text of INTERVAL"},
	{"a::VARCHAR", "INTEGER; HUGEINT; UBIGINT; DECIMAL(4,1); DECIMAL(38,20); BOOLEAN; UUID; DATE; TIMESTAMP; JSON"},
	{"a::VARCHAR[]", "text of VARCHAR[]; INTEGER[]"},
	{"a::BIGINT[]; a::DOUBLE[]; a::DECIMAL(18,3)[]", "text of number[]; INTEGER[]; HUGEINT[]"},
	{"a::UUID[]", "text of UUID[]"},
	{"[a, b]; [a, NULL]; coalesce(a, NULL); nullif(a, b); least(a, b); greatest(a, b, NULL); a IN (b, NULL); " +
		"a NOT IN (b, b); a = b",
		"INTEGER|BIGINT; DOUBLE|DOUBLE; VARCHAR|VARCHAR; DATE|DATE; DECIMAL(4,1)|TINYINT; FLOAT|DECIMAL(4,1)"},
	{"a IN (1, b, 3); a NOT IN (1, 2); a IN [1, NULL]; a IN []", "TINYINT|TINYINT"},
	{"contains(a, b); list_contains(a, b)", "TINYINT[]|TINYINT; BIGINT[]|INTEGER; VARCHAR[]|VARCHAR; DOUBLE[]|DOUBLE"},
	{`a LIKE b; a NOT LIKE b; a ILIKE b; a NOT ILIKE b; a LIKE b ESCAPE '\'; ` +
		`a NOT LIKE b ESCAPE '\'; a ILIKE b ESCAPE '\'; ` +
		`a NOT ILIKE b ESCAPE '\'; a || b || a LIKE '%' || b || '_%'; ` +
		`a || b ILIKE '%' || b || '%' ESCAPE '\'; a LIKE 'a%' ESCAPE '\'`,
		"VARCHAR|VARCHAR"},
	{"a || b; concat(a, b, NULL); concat_ws(a, b, c, b)", "VARCHAR|VARCHAR|VARCHAR; VARCHAR|INTEGER|DATE"},
	{"a + b; a - b; a * b; a / b; a % b", "DOUBLE|DOUBLE; FLOAT|FLOAT; INTEGER|INTEGER; UBIGINT|UBIGINT"},
	{"a + b; a - b; a * b; a / b", "DECIMAL(4,1)|DECIMAL(18,3); DECIMAL(18,3)|INTEGER"},
	{"a // b", "INTEGER|INTEGER; HUGEINT|HUGEINT"},
	{"-a; abs(a); trunc(a); floor(a); ceil(a); round(a); round(a, 2); sqrt(a)",
		"DOUBLE; INTEGER; DECIMAL(4,1); DECIMAL(18,3)"},
	{"to_years(a); to_quarters(a); to_months(a); to_weeks(a); to_days(a); " +
		"to_hours(a); to_minutes(a); to_microseconds(a)", "INTEGER; BIGINT"},
	{"to_seconds(a); to_milliseconds(a); INTERVAL (a) DAY; INTERVAL (a) HOUR; to_timestamp(a)", "DOUBLE; INTEGER"},
	{"a * b; b * a; -a", "INTERVAL|INTEGER; INTERVAL|BIGINT; INTERVAL|DOUBLE"},
	{"a + b; a - b; b + a", "INTERVAL|INTERVAL; DATE|INTEGER; DATE|INTERVAL; TIMESTAMP|INTERVAL"},
	{"a - b", "DATE|DATE"},
	{"epoch_ms(a); make_timestamp(a); make_timestamp_ms(a); make_timestamptz(a)", "BIGINT"},
}

var zonedFamilies = []family{
	{"a::DATE; a::TIMESTAMP; a::TIMESTAMPTZ", moments + "; text of moment"},
	{"a::DATE[]; a::TIMESTAMP[]; a::TIMESTAMPTZ[]", "text of moment[]; DATE[]"},
	{"a + b; a - b; b + a", "TIMESTAMPTZ|INTERVAL"},
	{"epoch_ms(a); hour(a); year(a); dayofweek(a)", moments},
}

func TestFunctionsEqualDuckDBs(t *testing.T) {
	j, s := newJudge(t), newSource()
	for _, f := range families {
		j.holdFamily(s, f)
	}
	for _, zone := range []string{"UTC", "America/New_York", "Australia/Lord_Howe"} {
		for _, f := range zonedFamilies {
			j.in(zone).holdFamily(s, f)
		}
	}
}

// inputs is rows that were drawn: the texts by column, and the values by row.
type inputs struct {
	domains string
	types   []string
	texts   [][]any
	values  [][]byte
}

func (j judge) draw(s source, domains string, count int) (in inputs) {
	in.domains = domains
	for domain := range strings.SplitSeq(domains, "|") {
		typ, texts := s.column(domain, count)
		in.types, in.texts = append(in.types, typ), append(in.texts, texts)
	}
	var err error
	if in.values, err = j.ask(over("*", in.types, in.texts)); err != nil {
		j.Fatalf("%s: %v", domains, err)
	}
	return in
}

func (j judge) holdFamily(s source, f family) {
	for domains := range strings.SplitSeq(f.domains, "; ") {
		in, expressions := j.draw(s, domains, 300), strings.Split(f.expressions, "; ")
		terms, columns, c := j.terms(strings.Join(expressions, ", "), in.types...)
		for i, term := range terms {
			j.hold(c, expressions[i], withVariables(term), columns, in)
		}
	}
}

// withVariables puts a variable that cannot be pinned in the place of each column.
func withVariables(term *expr.Term) *expr.Term {
	return term.Rewrite(func(t *expr.Term) *expr.Term {
		if t.Op != expr.OpColumn {
			return nil
		}
		return &expr.Term{Op: expr.OpVariable, Type: t.Type, Position: t.Position}
	})
}

// hold has DuckDB work out an expression for just the rows that Go answers, so any error is one that Go has missed.
func (j judge) hold(c expr.Compiler, text string, term *expr.Term, columns []*expr.Term, in inputs) {
	name := j.zone + " " + text + " of " + in.domains
	evaluate, err := c.Compile(term)
	if err != nil {
		j.Errorf("%s: %v", name, err)
		return
	}
	var answers []expr.Value
	answered, useful := make([][]any, len(columns)), 0
	for i, fields := range in.values {
		var f expr.Frame
		for position, data := range row.Split(nil, fields) {
			f.Variables = append(f.Variables, expr.Decode(columns[position].Type.Kind, data))
		}
		if v := evaluate(&f); !f.Unsure {
			answers = append(answers, v)
			for position := range answered {
				answered[position] = append(answered[position], in.texts[position][i])
			}
			if !v.Null || in.texts[0][i] != nil {
				useful++
			}
		}
	}
	if useful < len(in.values)/20 {
		j.Errorf("%s was worked out for only %d of %d rows", name, useful, len(in.values))
	}
	wanted, err := j.ask(over(text, in.types, answered))
	if err != nil {
		j.Errorf("%s: Go answers where DuckDB fails: %v", name, err)
	}
	for i, fields := range wanted {
		got, want := spell(term.Type, answers[i]), spell(term.Type, expr.Decode(term.Type.Kind, row.At(fields, 0)))
		if got != want {
			var given []any
			for _, texts := range answered {
				given = append(given, texts[i])
			}
			j.Errorf("%s %q is %s, and in DuckDB %s", name, given, got, want)
			break
		}
	}
	if expr.CannotFail(term) {
		if _, err := j.ask(over(text, in.types, in.texts)); err != nil {
			j.Errorf("%s is said not to fail: %v", name, err)
		}
	}
}

func TestILikeFoldsEachCharacterAsDuckDBDoes(t *testing.T) {
	j := newJudge(t)
	terms, _, c := j.terms("a ILIKE b", "VARCHAR", "VARCHAR")
	matches, err := c.Compile(terms[0])
	if err != nil {
		t.Fatal(err)
	}
	rows, err := j.ask(`SELECT *, a ILIKE b FROM (
		SELECT chr(i::INTEGER) AS a, unnest([lower(a), upper(a)]) AS b FROM range(1, 131072) t(i)
		WHERE i NOT BETWEEN 55296 AND 57343 AND (i < 1536 OR lower(chr(i::INTEGER)) <> upper(chr(i::INTEGER))))`, nil)
	if err != nil {
		t.Fatal(err)
	}
	answered := 0
	for _, fields := range rows {
		f := expr.Frame{Values: []expr.Value{{Bytes: row.At(fields, 0)}, {Bytes: row.At(fields, 1)}}}
		if got := matches(&f); !f.Unsure {
			if answered++; got.IsTrue() != row.Bool(row.At(fields, 2)) {
				t.Errorf("%+q ILIKE %+q is %t", f.Values[0].Bytes, f.Values[1].Bytes, got.IsTrue())
			}
		}
	}
	if answered < 2000 {
		t.Errorf("only %d pairs were answered", answered)
	}
}
