package flight_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-adbc/go/adbc"
	"github.com/apache/arrow-go/v18/arrow"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
)

const users = "CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR); INSERT INTO users VALUES (1, 'Ada'), (2, 'Bo')"

func TestQueriesGoThroughTheCache(t *testing.T) {
	f := start(t)
	f.SQL(users)
	expect := func(want, outcome string, headers ...string) {
		t.Helper()
		got := f.query("SELECT count(*) FROM users", headers...)
		equal(t, got.String()+" "+got.note("tarn-cache"), want+" "+outcome)
	}
	expect("2", "miss")
	expect("2", "hit")
	expect("2", "bypass", "tarn-cache", "off")
	commit := f.SQL("INSERT INTO users VALUES (3, 'Cy')").Header.Get("Tarn-Commit")
	expect("2", "stale", "tarn-stale-ms", "3600000")
	fresh := f.query("SELECT count(*) FROM users", "tarn-stale-ms", "3600000", "tarn-after", commit)
	equal(t, fresh.String()+" "+fresh.note("tarn-commit"), "3 "+commit)

	var headers metadata.MD
	ticket := &arrowflight.Ticket{Ticket: []byte("SELECT name FROM users WHERE id = 2")}
	equal(t, must(readAll(f.client.DoGet(t.Context(), ticket, grpc.Header(&headers))))(t).String(), "Bo")
	equal(t, fmt.Sprint(headers["tarn-cache"], headers["tarn-commit"]), "[lookup] ["+commit+"]")
}

func TestATicketKeepsTheTermsOfItsQuery(t *testing.T) {
	f := start(t)
	const hour = "SELECT hour(TIMESTAMPTZ '2026-01-01 00:00:00Z')"
	info := must(f.client.Execute(f.with("tarn-tz", "Asia/Tokyo"), hour))(t)
	equal(t, must(f.fetch(t.Context())(info, nil))(t).String(), "9")
	equal(t, must(f.fetch(f.with("tarn-tz", "UTC"))(info, nil))(t).String(), "0")
	other := start(t)
	equal(t, must(other.fetch(t.Context())(info, nil))(t).String(), "9")
}

func TestErrorsKeepTheirCause(t *testing.T) {
	f := start(t)
	f.SQL(users)
	for _, c := range []struct {
		query   string
		code    codes.Code
		part    string
		headers []string
	}{
		{"SELEC 1", codes.InvalidArgument, "(SQLSTATE 42601)", nil},
		{"FROM nowhere", codes.NotFound, "(SQLSTATE 42P01)", nil},
		{" -- nothing", codes.InvalidArgument, "no SQL statement", nil},
		{"SELECT name::INT FROM users", codes.InvalidArgument, "Ada", nil},
		{"SELECT error(repeat('é', 50000))", codes.InvalidArgument, "… (SQLSTATE", nil},
		{"SELECT 'infinity'::DATE", codes.InvalidArgument, "22003", nil},
		{"SELECT $1", codes.InvalidArgument, "have no values", nil},
		{"SELECT $1, $a", codes.InvalidArgument, "all named", nil},
		{"FROM read_text('x')", codes.InvalidArgument, "read_text", nil},
		{"SET threads = 1", codes.InvalidArgument, "SET is not supported", nil},
		{"BEGIN", codes.InvalidArgument, "no open transactions", nil},
		{"BEGIN; DELETE FROM users; ROLLBACK", codes.InvalidArgument, "no open transactions", nil},
		{"INSERT INTO users VALUES (NULL, 'x')", codes.InvalidArgument, "23502", nil},
		{"SELECT 1", codes.InvalidArgument, `no option "stale"`, []string{"tarn-stale", "1"}},
		{"SELECT 1", codes.InvalidArgument, "stale_ms", []string{"tarn-stale-ms", "-1"}},
		{"SELECT 1", codes.InvalidArgument, "twice", []string{"tarn-after", "1", "tarn-after", "2"}},
		{"SELECT 1", codes.InvalidArgument, "Mars", []string{"tarn-tz", "Mars"}},
		{endless, codes.DeadlineExceeded, "timeout_ms", []string{"tarn-timeout-ms", "50"}},
	} {
		_, err := f.try(c.query, c.headers...)
		refused(t, err, c.code, c.part)
	}
	f.holds("SELECT count(*) n FROM users", `[{"n":2}]`)
	var trailers metadata.MD
	_, _ = f.client.Execute(t.Context(), "FROM nowhere", grpc.Trailer(&trailers))
	equal(t, fmt.Sprint(trailers["tarn-sqlstate"]), "[42P01]")
	refused(t, errOf(f.client.BeginTransaction(t.Context())), codes.Unimplemented, "no open transactions")
	if err := f.connect().Connection.(adbc.PostInitOptions).SetOption(adbc.OptionKeyAutoCommit, adbc.OptionValueDisabled); err == nil {
		t.Error("ADBC has turned autocommit off")
	}
}

const endless = "SELECT sum(hash(i)) FROM range(1000000000000) t(i)"

// ADBC fails unless the stream has the schema that was promised.
func TestTheSchemaIsKnownBeforehand(t *testing.T) {
	f := start(t)
	f.SQL(users)
	c := f.connect()
	for _, query := range []string{
		"FROM users", "FROM users WHERE id = 1", "FROM users WHERE false", "SELECT id, id, NULL FROM users", "DESCRIBE users", "SHOW TABLES",
		"SUMMARIZE users", "EXPLAIN FROM users", "PIVOT users ON name USING count(*)", "FROM tarn.main.users; -- end",
		"SELECT 'a'::ENUM('a'), '1'::BIT, union_value(n := 1), (1, 'x'), [1]::INT[1], sum(id), now()::TIMESTAMP_NS FROM users",
	} {
		got, err := c.execute(query, nil)
		if err != nil {
			t.Errorf("%s: %v", query, err)
			continue
		}
		result := must(f.client.GetExecuteSchema(t.Context(), query))(t)
		if described := must(arrowflight.DeserializeSchema(result.Schema, memory.DefaultAllocator))(t); !described.Equal(got.schema) {
			t.Errorf("%s is described as %s, and gives %s", query, described, got.schema)
		}
	}
	f.SQL("ALTER TABLE users ADD COLUMN age INT DEFAULT 7")
	equal(t, must(c.execute("FROM users WHERE id = 1", nil))(t).String(), "1|Ada|7")
	equal(t, must(c.execute("SELECT 1; SELECT 2", nil))(t).String(), "2")

	before := f.Metric("tarn_sql_executions_total")
	must(f.client.GetExecuteSchema(t.Context(), endless))(t)
	must(f.client.GetExecuteSchema(t.Context(), "DELETE FROM users RETURNING id"))(t)
	equal(t, f.Metric("tarn_sql_executions_total"), before)
	f.holds("SELECT count(*) n FROM users", `[{"n":2}]`)
}

// The client takes no message above 4 MiB.
func TestLargeAnswersComeInSmallMessages(t *testing.T) {
	f := start(t)
	for query, rows := range map[string]int64{
		"SELECT i, i::VARCHAR FROM range(600000) t(i)":                                            600_000,
		"SELECT repeat('x', 1500000 + i) FROM range(8) t(i)":                                      8,
		"SELECT repeat('x', CASE WHEN i % 5 = 4 THEN 4000000 ELSE 90000 END) FROM range(10) t(i)": 10,
		"SELECT list_transform(range(20000), lambda x: 1::HUGEINT + i) FROM range(40) t(i)":       40,
		"SELECT " + strings.Repeat("NULL::HUGEINT, ", 300) + "i FROM range(3000) t(i)":            3000,
	} {
		equal(t, f.query(query).rows(), rows)
	}
	last := f.query("SELECT i, i::VARCHAR FROM range(600000) t(i)")
	equal(t, lastRow(last), "599999|599999")
}

func lastRow(a answer) string {
	batch := a.batches[len(a.batches)-1]
	return answer{batches: []arrow.RecordBatch{batch.NewSlice(batch.NumRows()-1, batch.NumRows())}}.String()
}

func TestParameters(t *testing.T) {
	f := start(t)
	f.SQL(users)
	c, integer := f.connect(), arrow.PrimitiveTypes.Int32
	for _, each := range []struct {
		query  string
		values arrow.RecordBatch
		want   string
	}{
		{"SELECT name FROM users WHERE id = ?", record(t, `[2]`, "", bigint), "Bo"},
		{"SELECT name FROM users WHERE id = ?", record(t, `["2"]`, "0", text), "Bo"},
		{"SELECT ?, ?", record(t, `[1, "a'b"]`, "", bigint, "", text), "1|a'b"},
		{"SELECT $2, $1, $2", record(t, `[1, 2]`, "0", bigint, "1", integer), "2|1|2"},
		{"SELECT $a - $B", record(t, `[1, 10]`, "b", bigint, "A", bigint), "9"},
		{"SELECT $a - $b", record(t, `[1, 10]`, "0", bigint, "1", bigint), "-9"},
		{"SELECT ? IS NULL, coalesce(?, 5)", record(t, `[null, null]`, "", arrow.Null, "", integer), "true|5"},
		{"SELECT ? + ?", record(t, `["2026-01-30", 2]`, "", arrow.FixedWidthTypes.Date32, "", integer), "2026-02-01"},
		{"SELECT name FROM users WHERE id IN ? ORDER BY 1", record(t, `[[1, 2, 9]]`, "", arrow.ListOf(bigint)), "Ada;Bo"},
		{"SELECT name FROM users WHERE id IN ?", record(t, `[[2]]`, "", arrow.ListOf(integer)), "Bo"},
		{"SELECT name FROM users WHERE id = ANY(?)", record(t, `[[2]]`, "", arrow.ListOf(integer)), "Bo"},
		{"SELECT id FROM users ORDER BY id LIMIT ?", record(t, `[1]`, "", integer), "1"},
		{"SELECT id FROM users ORDER BY id LIMIT?", record(t, `[1]`, "", integer), "1"},
		{"SELECT '?', ? -- ?", record(t, `[0.5]`, "", arrow.PrimitiveTypes.Float64), "?|0.5"},
		{"SELECT ?; SELECT ?", record(t, `[1, 2]`, "", bigint, "", bigint), "2"},
	} {
		got, err := c.execute(each.query, each.values)
		if err != nil || got.String() != each.want {
			t.Errorf("%s gave %s, %v; want %s", each.query, got, err, each.want)
		}
	}
	for _, id := range []arrow.DataType{bigint, integer} {
		equal(t, must(c.execute("FROM users WHERE id = ?", record(t, `[1]`, "", id)))(t).note("tarn-cache"), "lookup")
	}
	refused(t, errOf(c.execute("SELECT ?, ?", record(t, `[1]`, "", bigint))), codes.InvalidArgument, "has 2 parameters, and 1 are given")
	refused(t, errOf(c.execute("SELECT $a, $b", record(t, `[1, 2]`, "a", bigint, "c", bigint))), codes.InvalidArgument, "$b has no value")
	refused(t, errOf(c.execute("SELECT ?", record(t, `[1], [2]`, "", bigint))), codes.InvalidArgument, "one row of parameters")
	refused(t, errOf(c.prepare("FROM nowhere WHERE id = ?", nil)), codes.NotFound, "nowhere")

	statement := must(c.prepare("SELECT id FROM users WHERE name = $name AND id > $least", nil))(t)
	equal(t, fieldsOf(must(statement.GetParameterSchema())(t)), "name utf8, least int64")
	equal(t, fieldsOf(must(statement.(adbc.StatementExecuteSchema).ExecuteSchema(t.Context()))(t)), "id int64")
	for id, name := range map[int]string{1: "Ada", 2: "Bo"} {
		check(t, statement.Bind(t.Context(), record(t, `["`+name+`", 0]`, "name", text, "least", bigint)))
		rows, _, err := statement.ExecuteQuery(t.Context())
		equal(t, must(readAll(rows, err))(t).String(), strconv.Itoa(id))
	}
}

func fieldsOf(described *arrow.Schema) string {
	var fields []string
	for _, field := range described.Fields() {
		fields = append(fields, field.Name+" "+field.Type.String())
	}
	return strings.Join(fields, ", ")
}
