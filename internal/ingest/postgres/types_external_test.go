//go:build external

package postgres_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// Each value is copied, streamed, and filled in as the default of an added column.
func TestExternalValuesArriveAlikeInEveryWay(t *testing.T) {
	cases := [][4]string{
		{"bool", "true", "BOOLEAN", "true"},
		{"int2", "-32768", "SMALLINT", "-32768"},
		{"int8", "-9223372036854775807 - 1", "BIGINT", "-9223372036854775808"},
		{"oid", "4294967295", "UINTEGER", "4294967295"},
		{"float4", "3.4028235e38", "FLOAT", "3.4028235e38"},
		{"float8", "0.1::float8 + 0.2", "DOUBLE", "0.30000000000000004"},
		{"float8", "'-Infinity'", "DOUBLE", "'-inf'"},
		{"float8", "'NaN'", "DOUBLE", "'nan'"},
		{"float8", "5e-324", "DOUBLE", "5e-324"},
		{"numeric(38,4)", "-9999999999999999999999999999999999.9999", "DECIMAL(38,4)", "'-9999999999999999999999999999999999.9999'"},
		{"numeric", "1.2500000000000000", "DECIMAL(38,10)", "1.25"},
		{"numeric(3,-2)", "12345", "DECIMAL(5,0)", "12300"},
		{"numeric(2,5)", "0.00012", "DECIMAL(5,5)", "0.00012"},
		{"numeric(50,1)", "1e45", "VARCHAR", "'1000000000000000000000000000000000000000000000.0'"},
		{"text", `E'tab\there\nline\\N \r\b "å😀"'`, "VARCHAR", `'tab' || chr(9) || 'here' || chr(10) || 'line\N ' || chr(13) || chr(8) || ' "å😀"'`},
		{"text", `'\N'`, "VARCHAR", `'\N'`},
		{"text", "''", "VARCHAR", "''"},
		{"text", "NULL", "VARCHAR", "NULL"},
		{"char(3)", "'a'", "VARCHAR", "'a  '"},
		{"bytea", `'\x00ff5c'`, "BLOB", `'\x00\xFF\x5C'`},
		{"bytea", `''`, "BLOB", `''`},
		{"uuid", "'0198c0de-0000-7000-8000-000000000001'", "UUID", "'0198c0de-0000-7000-8000-000000000001'"},
		{"jsonb", `'{"a":[1,"\\"]}'`, "JSON", `'{"a": [1, "\\"]}'`},
		{"json", `'null'`, "JSON", `'null'`},
		{"date", "'0044-03-15 BC'", "DATE", "'0044-03-15 (BC)'"},
		{"date", "'0001-02-29 BC'", "DATE", "'0001-02-29 (BC)'"},
		{"date", "'5874897-12-31'", "DATE", "'5874897-12-31'"},
		{"date", "'-infinity'", "DATE", "'-infinity'"},
		{"time", "'24:00:00'", "TIME", "'24:00:00'"},
		{"timestamp", "'2026-03-04 05:06:07.000008'", "TIMESTAMP", "'2026-03-04 05:06:07.000008'"},
		{"timestamptz", "'2026-03-04 05:06:07+05:30'", "TIMESTAMPTZ", "'2026-03-03 23:36:07+00'"},
		{"timestamptz", "'0100-01-02 03:04:05+00 BC'", "TIMESTAMPTZ", "'0100-01-02 (BC) 03:04:05+00'"},
		{"timestamptz", "'infinity'", "TIMESTAMPTZ", "'infinity'"},
		{"interval", "make_interval(-1, -2, 0, 3, -100, 0, -0.5)", "INTERVAL", "to_months(-14) + to_days(3) + to_microseconds(-360000500000)"},
		{"timetz", "'03:04:05+02'", "VARCHAR", "'03:04:05+02'"},
		{"inet", "'10.0.0.1/8'", "VARCHAR", "'10.0.0.1/8'"},
		{"mood", "'glad'", "VARCHAR", "'glad'"},
		{"price", "1.5", "DECIMAL(6,2)", "1.5"},
		{"price[]", "'{1.5}'", "DECIMAL(6,2)[]", "[1.5]"},
		{"int[]", "'[0:2]={1,NULL,3}'", "INTEGER[]", "[1, NULL, 3]"},
		{"int[]", "'{}'", "INTEGER[]", "[]"},
		{"int[][]", "'{{1},{2}}'", "VARCHAR", "'{{1},{2}}'"},
		{"text[]", `ARRAY['NULL', NULL, '', ' a,"b\', '{']`, "VARCHAR[]", `['NULL', NULL, '', ' a,"b\', '{']`},
		{"bytea[]", `ARRAY['\x01'::bytea]`, "BLOB[]", `['\x01']`},
		{"date[]", "'{0044-03-15 BC}'", "DATE[]", "['0044-03-15 (BC)']"},
		{"mood[]", "'{sad}'", "VARCHAR[]", "['sad']"},
		{"box[]", "ARRAY['(1,1),(0,0)'::box, '(2,2),(0,0)']", "VARCHAR", "'{(1,1),(0,0);(2,2),(0,0)}'"},
		{"int4range", "'[1,3]'", "VARCHAR", "'[1,4)'"},
	}
	var additions []string
	for i, c := range cases {
		additions = append(additions, fmt.Sprintf("ADD c%d %s DEFAULT (%s)", i, c[0], c[1]))
	}
	add := strings.Join(additions, ", ")
	p := follow(t, "tables='copied, filled'", `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN price AS numeric(6,2);
		CREATE TABLE copied (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED); CREATE TABLE filled (id int PRIMARY KEY);
		ALTER TABLE copied `+add+`; INSERT INTO copied VALUES (1); INSERT INTO filled VALUES (1)`)
	before := p.copies()
	p.exec("INSERT INTO copied VALUES (2); ALTER TABLE filled " + add + "; INSERT INTO filled VALUES (2)")
	if p.catchUp(); p.copies() != before {
		t.Error("the tables were copied again")
	}
	for i, c := range cases {
		for _, table := range []string{"copied", "filled"} {
			query := fmt.Sprintf("SELECT c%d::VARCHAR AS got, typeof(c%[1]d) = typeof(NULL::%s) AND c%[1]d::VARCHAR IS NOT DISTINCT FROM (%[3]s)::%[2]s::VARCHAR AS ok FROM %[4]s", i, c[2], c[3], table)
			if got := p.SQL(query).Body; strings.Count(got, `"ok":true`) != 2 {
				t.Errorf("%s %s in %s gives %s", c[0], c[1], table, got)
			}
		}
	}
}

func TestExternalAValueThatDoesNotFitIsNeverRounded(t *testing.T) {
	p := follow(t, "tables='t'", "CREATE TABLE t (id int PRIMARY KEY, a numeric, b numeric(5,1), c int[]); INSERT INTO t VALUES (0, 1, 1, '{1}')")
	remedy := regexp.MustCompile(`ALTER SOURCE .*\)`)
	for i, values := range []string{"1 / 3.0, 1, NULL", "1, 'NaN', NULL", "1, 1, '{{1},{2}}'"} {
		p.exec(fmt.Sprintf("INSERT INTO t VALUES (%d, %s)", i+1, values))
		p.expectStop(fmt.Sprintf(`column "%c" of table "t"`, 'a'+i))
		expectIn(t, p.SQL("SELECT count(*) AS n FROM t").Body, fmt.Sprint(`"n":`, i+1))
		p.SQL(remedy.FindString(p.status().Error))
		p.catchUp()
	}
	p.awaitEqual("t", "id, a, b, c")
	p.SQL("ALTER SOURCE app SET (as_text='t.c', as_double='t.a, t.b')")
	p.catchUp()
	expectIn(t, p.Must("GET", "/lookup/t/1", "").Body, `"a":0.3333333333333333,"b":1`)
}
