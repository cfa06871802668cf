package pgwire_test

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

var typeCases = []struct {
	typ, literal string
	oid          uint32
	text         string
}{
	{"BOOLEAN", "true", 16, "t"}, {"TINYINT", "-128", 21, "-128"}, {"USMALLINT", "65535", 23, "65535"}, {"UINTEGER", "4294967295", 20, "4294967295"},
	{"BIGINT", "-9223372036854775808", 20, "-9223372036854775808"}, {"UBIGINT", "18446744073709551615", 1700, "18446744073709551615"},
	{"HUGEINT", "-170141183460469231731687303715884105727", 1700, "-170141183460469231731687303715884105727"},
	{"DECIMAL(12,2)", "-10000.5", 1700, "-10000.50"}, {"DECIMAL(38,9)", "0.00001", 1700, "0.000010000"}, {"DECIMAL(4,1)", "0", 1700, "0.0"},
	{"FLOAT", "0.1", 700, "0.1"}, {"DOUBLE", "1e15", 701, "1e+15"}, {"DOUBLE", "1e-5", 701, "1e-05"}, {"DOUBLE", "-inf", 701, "-Infinity"},
	{"VARCHAR", "naïve\t\\", 25, "naïve\t\\"}, {"VARCHAR", "", 25, ""}, {"BLOB", `\x00\x5C\x27a\xFF`, 17, `\x005c2761ff`}, {"JSON", `{"a":[1]}`, 114, `{"a":[1]}`},
	{"UUID", "ff000000-0000-4000-8000-000000000001", 2950, "ff000000-0000-4000-8000-000000000001"},
	{"DATE", "1969-12-31", 1082, "1969-12-31"}, {"DATE", "0044-03-15 (BC)", 1082, "0044-03-15 BC"}, {"DATE", "-infinity", 1082, "-infinity"},
	{"TIME", "23:59:59.25", 1083, "23:59:59.25"}, {"TIMESTAMP", "1960-01-02 03:04:05.000006", 1114, "1960-01-02 03:04:05.000006"},
	{"TIMESTAMP", "infinity", 1114, "infinity"}, {"TIMESTAMPTZ", "2026-01-02 03:04:05+01", 1184, "2026-01-02 02:04:05+00"},
	{"INTERVAL", "14 months 1 day 25 hours", 1186, "1 year 2 mons 1 day 25:00:00"}, {"INTERVAL", "-1 day 1 second", 1186, "-1 days +00:00:01"},
	{"INTEGER[]", "[1, NULL]", 1007, "{1,NULL}"}, {"BIGINT[]", "[]", 1016, "{}"}, {"DATE[]", "[2026-01-02]", 1182, "{2026-01-02}"},
	{"VARCHAR[]", `[a b, "NULL", "", "q\""]`, 1009, `{"a b","NULL","","q\""}`}, {"BLOB[]", "[ab]", 1001, `{"\\x6162"}`},
	{"INTEGER[][]", "[[1], [2, 3]]", 114, "[[1],[2,3]]"}, {"STRUCT(a INTEGER)", "{a: 1}", 114, `{"a":1}`},
	{"MAP(VARCHAR, INTEGER)", "{k=1}", 114, `{"k":1}`},
}

// Each value is read in text and in binary, and both forms are written back, as parameters and by COPY.
func TestEveryTypeBothWays(t *testing.T) {
	c, ctx := start(t).connect(), t.Context()
	var columns, literals, marks, texts []string
	for i, known := range typeCases {
		columns, marks = append(columns, fmt.Sprintf("c%d %s", i, known.typ)), append(marks, fmt.Sprint("$", i+1))
		literals, texts = append(literals, "'"+known.literal+"'"), append(texts, known.text)
	}
	c.script("CREATE TABLE t (" + strings.Join(columns, ", ") + "); INSERT INTO t VALUES (" + strings.Join(literals, ", ") + ") => INSERT 0 1")
	var decoded [2][]any
	var forms [2][][]byte
	for code := range int16(2) {
		result := c.PgConn().ExecParams(ctx, "SELECT * FROM t", nil, nil, nil, []int16{code}).Read()
		check(t, result.Err)
		forms[code] = result.Rows[0]
		for i, field := range result.FieldDescriptions {
			if got := string(forms[code][i]); field.DataTypeOID != typeCases[i].oid || code == 0 && got != texts[i] {
				t.Errorf("%v came as %d %q", typeCases[i], field.DataTypeOID, got)
			}
			typ, _ := c.TypeMap().TypeForOID(field.DataTypeOID)
			value, err := typ.Codec.DecodeValue(c.TypeMap(), field.DataTypeOID, code, forms[code][i])
			check(t, err)
			if number, is := value.(pgtype.Numeric); is {
				value, _ = number.Float64Value()
			} else if moment, is := value.(time.Time); is {
				value = moment.UTC()
			}
			if decoded[code] = append(decoded[code], value); code == 1 && !reflect.DeepEqual(decoded[0][i], value) {
				t.Errorf("%v is %v in text and %v in binary", typeCases[i], decoded[0][i], value)
			}
		}
	}
	var oids []uint32
	for _, known := range typeCases {
		oids = append(oids, known.oid)
	}
	for code := range int16(2) {
		for _, declared := range [][]uint32{nil, oids} {
			check(t, c.PgConn().ExecParams(ctx, "INSERT INTO t VALUES ("+strings.Join(marks, ", ")+")", forms[code], declared, []int16{code}, nil).Read().Err)
		}
	}
	line := strings.ReplaceAll(strings.NewReplacer(`\`, `\\`, "\t", `\t`).Replace(strings.Join(texts, "\x00")), "\x00", "\t")
	_, err := c.PgConn().CopyFrom(ctx, strings.NewReader(line), "COPY t FROM STDIN")
	check(t, err)
	if got, want := c.simple("SELECT *, count(*) FROM t GROUP BY ALL"), strings.Join(texts, "|")+"|6"; got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}

func TestParametersGetTheirTypes(t *testing.T) {
	f := start(t)
	f.SQL("CREATE TABLE t (id BIGINT PRIMARY KEY, n INTEGER, name VARCHAR, ts TIMESTAMPTZ, day DATE, x DOUBLE, price DECIMAL(9,2))")
	f.SQL("INSERT INTO t VALUES (1, 5, 'a', '2026-01-02 03:00:00Z', '2026-01-02', 0.5, 1.25)")
	c, moment := f.connect(), time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	for _, known := range []struct {
		sql, want string
		params    []any
	}{
		{"SELECT $1", "[x]", []any{"x"}},
		{"SELECT $1::int + $2::int", "[3]", []any{1, 2}},
		{"SELECT $1::float8, $2::text, $3::bool", "[NaN <nil> true]", []any{math.NaN(), nil, true}},
		{"SELECT n + $1, x * $2 FROM t", "[6 1.25]", []any{1, 2.5}},
		{"SELECT x * n + $1, $2 * t.x, $3 * 2, (x + 1) * $4, sqrt($5), round(x, $6) FROM t", "[3 0.25 6 0.75 1.5 0.5]", []any{0.5, 0.5, 3, 0.5, 2.25, 1}},
		{"SELECT (price * $1)::VARCHAR, (day + $2)::VARCHAR FROM t WHERE ts + $3 > ts", "[0.15625 2026-01-03]", []any{0.125, 1, time.Hour}},
		{"SELECT id FROM t WHERE name = $2 AND n > $1 LIMIT $3 OFFSET $4", "[1]", []any{4, "a", 1, 0}},
		{"SELECT id FROM t WHERE ts BETWEEN $1 AND $2 AND day = $3", "[1]", []any{moment, moment.AddDate(0, 0, 1), moment}},
		{"SELECT id FROM t WHERE ts > $1::timestamptz - $2::interval", "[1]", []any{moment, time.Hour}},
		{"SELECT id FROM t WHERE name = ANY($1) AND day = ANY($2) AND n <> ALL($3) AND id = $4", "[1]", []any{[]string{"a"}, []time.Time{moment}, []int{}, 1}},
		{"SELECT id FROM t WHERE ($1 IS NULL OR n = $1) AND name LIKE $2 || '%'", "[1]", []any{5, "a"}},
		{"SELECT id FROM t WHERE id IN ($1, $2) AND price = $3", "[1]", []any{1, 2, 1.25}},
		{"SELECT name, count(*) FROM t WHERE n >= $1 GROUP BY name HAVING sum(n) > $2", "[a 1]", []any{1, 2}},
		{"SELECT coalesce($1, n), CASE WHEN n > $2 THEN $3 ELSE 'no' END FROM t", "[5 yes]", []any{nil, 1, "yes"}},
		{"SELECT date_trunc($1, day)::DATE::VARCHAR, upper($2) FROM t", "[2026-01-01 B]", []any{"month", "b"}},
		{"SELECT count(*) FROM generate_series(1, $1)", "[3]", []any{3}},
		{"SELECT sum(u)::BIGINT FROM unnest($1::int[]) AS u", "[3]", []any{[]int32{1, 2}}},
		{"UPDATE t SET n = n + $1 WHERE id = $2 RETURNING n", "[7]", []any{2, 1}},
		{"INSERT INTO t (id, n) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET n = t.n + $3 RETURNING n", "[10]", []any{1, 0, 3}},
		{"INSERT INTO t (id, name) VALUES ($1, $2), ($3, $4) RETURNING id", "[2]", []any{2, "b", 3, "c"}},
		{"PIVOT (SELECT name FROM t) ON name USING count(*)", "[1 1 1]", nil},
	} {
		rows, _ := c.Query(t.Context(), known.sql, known.params...)
		got, err := pgx.CollectOneRow(rows, func(row pgx.CollectableRow) ([]any, error) { return row.Values() })
		if err != nil || fmt.Sprint(got) != known.want {
			t.Errorf("%s gave %v, %v; want %s", known.sql, got, err, known.want)
		}
	}
	if got := c.extended("SELECT $1::numeric, $2::numeric, $4::int", "1.2345678e2", "7", "unused", "4"); got != "123.45678|7|4" {
		t.Errorf("numbers came back as %s", got)
	}
	if got := c.extended("SELECT $1::timestamp, $2::date", "2026-01-02T03:00:00.000+05:00", "2026-01-02 -08"); got != "2026-01-02 03:00:00|2026-01-02" {
		t.Errorf("an offset was not ignored: %s", got)
	}
}

func TestLiteralsThatDriversWrite(t *testing.T) {
	bothWays(t, `
		SELECT '\x0102'::bytea, E'\\x03'::bytea, 'a\000'::bytea => \x0102|\x03|\x6100
		SELECT '{1,2}'::int[], '{"a,b",NULL}'::text[], 2 = ANY('{1,2}'::int[]), 'b' = ANY('{a,b}') => {1,2}|{"a,b",NULL}|t|t
		SELECT '{"a":1}'::jsonb, 'x'::name, CAST('{}' AS pg_catalog.jsonb) => {"a":1}|x|{}
		SELECT '-1.23456'::numeric, 1.23456::numeric, 1.23456::numeric(3,1) => -1.23456|1.23456|1.2
		CREATE TABLE files (name TEXT, content BLOB) => CREATE TABLE
		INSERT INTO files VALUES ('a', '\x0102') => 0A000: text or bytes
		INSERT INTO files VALUES ('\x0102'::text, '\x0102'::bytea) RETURNING name, octet_length(content) => \x0102|2
		SELECT '{1,{2}}'::int[] => 0A000: one dimension`)
}
