package flight_test

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc/codes"

	"tarn/serve/flight"
)

func TestAWriteSentAsAQueryRunsOnce(t *testing.T) {
	f := start(t)
	must(f.client.Execute(t.Context(), "CREATE TABLE log (n BIGINT)"))(t)
	info := must(f.client.Execute(t.Context(), "INSERT INTO log VALUES (1), (2)"))(t)
	f.holds("SELECT count(*) n FROM log", `[{"n":2}]`)
	equal(t, info.TotalRecords, 2)
	returning := must(f.client.Execute(t.Context(), "UPDATE log SET n = n + 10 WHERE n > 1 RETURNING n"))(t)
	for range 2 {
		equal(t, must(f.fetch(t.Context())(info, nil))(t).String(), fmt.Sprint("2|", f.Node.Commit()-1))
		equal(t, must(f.fetch(t.Context())(returning, nil))(t).String(), "12")
	}
	_, err := readAll(f.client.DoGet(t.Context(), &arrowflight.Ticket{Ticket: []byte("SELECT 1; DELETE FROM log")}))
	refused(t, err, codes.InvalidArgument, "a ticket only reads")
	f.holds("SELECT sum(n) n FROM log", `[{"n":13}]`)
}

func TestManyReturnedRowsAreHeldForTheirOwner(t *testing.T) {
	f := start(t, withTokens, func(c *flight.Config) { c.MaxBodyBytes = 4 << 10 })
	f.SQL("CREATE TABLE log (n BIGINT)")
	writer, insert := f.with("authorization", "Bearer w"), "INSERT INTO log FROM range(500) RETURNING n"
	first := must(f.client.Execute(writer, insert))(t)
	for range 2 {
		equal(t, must(f.fetch(writer)(first, nil))(t).rows(), 500)
	}
	refused(t, errOf(f.fetch(f.with("authorization", "Bearer r"))(first, nil)), codes.NotFound, "the write is commit 2")
	for range 64 {
		must(f.client.Execute(writer, insert))(t)
	}
	refused(t, errOf(f.fetch(writer)(first, nil)), codes.NotFound, "not held here")
}

func TestACallIsOneCommit(t *testing.T) {
	f := start(t)
	c := f.connect()
	commits := func(want int, do func()) {
		t.Helper()
		before := f.Node.Commit()
		do()
		equal(t, int(f.Node.Commit()-before), want)
	}
	commits(1, func() { must(c.execute(users, nil))(t) })
	commits(1, func() {
		equal(t, must(f.client.ExecuteUpdate(t.Context(), "BEGIN; INSERT INTO users VALUES (3, 'Cy'); DELETE FROM users WHERE id = 1; COMMIT"))(t), 2)
	})
	commits(1, func() {
		equal(t, must(c.executeMany("UPDATE users SET name = $name WHERE id = $id", record(t, `[2, "B"], [3, null], [4, "D"]`, "id", bigint, "name", text)))(t), 2)
	})
	commits(1, func() {
		equal(t, must(c.execute("INSERT INTO users VALUES (?, 'x')", record(t, `[8], [9]`, "", bigint)))(t).String()[:2], "2|")
	})
	commits(0, func() {
		_, err := c.executeMany("INSERT INTO users VALUES (?, 'x')", record(t, `[20], [null], [21]`, "", bigint))
		refused(t, err, codes.InvalidArgument, "23502")
		refused(t, errOf(c.execute("DELETE FROM users; SELECT error('stop')", nil)), codes.InvalidArgument, "stop")
		refused(t, errOf(c.executeMany("DELETE FROM users WHERE id = ?", nil)), codes.InvalidArgument, "have no values")
		refused(t, errOf(c.execute("DELETE FROM users WHERE id = ? RETURNING *", record(t, `[8], [9]`, "", bigint))), codes.InvalidArgument, "RETURNING")
		equal(t, must(c.executeMany("FROM users", nil))(t), 0)
	})
	f.holds("SELECT list(name ORDER BY id) n FROM users", `[{"n":["B",null,"x","x"]}]`)
	equal(t, must(c.execute("DELETE FROM users WHERE id = ?; SELECT count(*) FROM users", record(t, `[9]`, "", bigint)))(t).String(), "3")

	// These are more than a transaction has statements.
	const many = 25_000
	var rows strings.Builder
	for i := range many {
		fmt.Fprintf(&rows, `,[%d,"n"]`, 100+i)
	}
	commits(1, func() {
		equal(t, must(c.executeMany("INSERT INTO users VALUES (?, ?)", record(t, rows.String()[1:], "", bigint, "", text)))(t), many)
	})
	f.holds("SELECT count(*) n FROM users", `[{"n":25003}]`)
	for _, statement := range []string{"CHECKPOINT", "CREATE ENDPOINT one AS FROM users WHERE id = $id", "TRUNCATE users", "DROP ENDPOINT one"} {
		must(c.execute(statement, nil))(t)
	}
	f.holds("FROM users", "[]")
}

func TestAStatementRefusesAProducersMark(t *testing.T) {
	f := start(t)
	f.SQL("CREATE TABLE log (n BIGINT)")
	marked, insert := f.with("tarn-producer", "p", "tarn-seq", "1"), "INSERT INTO log VALUES (1)"
	refused(t, errOf(f.client.Execute(marked, insert)), codes.InvalidArgument, "only an ingest")
	refused(t, errOf(f.client.ExecuteUpdate(marked, insert)), codes.InvalidArgument, "only an ingest")
	equal(t, must(f.fetch(marked)(f.client.Execute(marked, "FROM log")))(t).rows(), 0)
	// A connection may name the producer for all its ingests.
	equal(t, must(f.client.ExecuteUpdate(f.with("tarn-producer", "p"), insert))(t), 1)
}

func TestAnUpdateAwaitsItsClosingWord(t *testing.T) {
	f := start(t)
	f.SQL("CREATE TABLE log (n BIGINT)")
	send := func() putting {
		return f.putValues(f.with("tarn-end", "done"), "INSERT INTO log VALUES (?)", record(t, `[1]`, "", bigint))
	}
	refused(t, errOf(send().end()), codes.InvalidArgument, "without the metadata")
	f.holds("FROM log", "[]")
	whole := send()
	check(t, whole.WriteMetadata([]byte("done")))
	must(whole.end())(t)
	f.holds("FROM log", `[{"n":1}]`)
}

// putValues has sent a statement with rows of parameters, as a plain client does, and leaves the stream open.
func (f *fixture) putValues(ctx context.Context, sql string, rows arrow.RecordBatch) putting {
	p := put(ctx, f.t, f.client, "")
	p.SetFlightDescriptor(&arrowflight.FlightDescriptor{Type: arrowflight.DescriptorCMD, Cmd: []byte(sql)})
	check(f.t, p.Write(rows))
	return p
}

// An answer from the cache never waits, and so never notices that its client has gone.
func TestRowsOfParametersEndWithTheirClient(t *testing.T) {
	f := start(t)
	const many, hits = 1 << 22, `tarn_queries_total{outcome="hit"}`
	nulls := arrow.NewSchema([]arrow.Field{{Type: arrow.Null, Nullable: true}}, nil)
	ctx, cancel := context.WithCancel(t.Context())
	f.putValues(ctx, "SELECT ?", array.NewRecordBatch(nulls, []arrow.Array{array.NewNull(many)}, many))
	for f.Metric(hits) == 0 {
		runtime.Gosched()
	}
	cancel()
	f.awaitCalls("DoPut", 1)
	if f.Metric(hits) >= many-1 {
		t.Error("the query ran for every row")
	}
}

func TestDecimalsAreInsertedAsPlainRows(t *testing.T) {
	f := start(t)
	f.SQL("CREATE TABLE prices (exact DECIMAL(10, 3), rounded DECIMAL(4, 1), whole INT, wide DOUBLE, spelled VARCHAR)")
	c, decimal := f.connect(), &arrow.Decimal128Type{Precision: 5, Scale: 2}
	// These are more than a transaction has statements.
	const many = 10_500
	must(c.executeMany("INSERT INTO prices (exact) VALUES (?)", record(t, strings.Repeat(`,["1.25"]`, many)[1:], "", decimal)))(t)
	equal(t, f.query("SELECT sum(exact)::VARCHAR FROM prices").String(), "13125.000")
	columns := slices.Repeat([]any{"", decimal}, 5)
	for _, rest := range []string{"", " RETURNING 1"} {
		f.SQL("DELETE FROM prices")
		must(c.executeMany("INSERT INTO prices VALUES (?, ?, ?, ?, ?)"+rest, record(t, "["+strings.Repeat(`,"-2.50"`, 5)[1:]+"]", columns...)))(t)
		equal(t, f.query("SELECT COLUMNS(*)::VARCHAR FROM prices").String(), "-2.500|-2.5|-3|-2.5|-2.50")
	}
	f.SQL("DELETE FROM prices")
	must(c.executeMany("INSERT INTO prices (exact) VALUES (?) UNION SELECT 2.5", record(t, `["2.50"]`, "", decimal)))(t)
	f.holds("SELECT count(*) n FROM prices", `[{"n":1}]`)
	for _, scale := range []int{0, 1, 20, 37, 38} {
		digits := "12345678901234567890123456789012345678"
		value := strings.TrimSuffix("-"+cmp.Or(digits[:38-scale], "0")+"."+digits[38-scale:], ".")
		widest := record(t, `["`+value+`"]`, "", &arrow.Decimal128Type{Precision: 38, Scale: int32(scale)})
		f.SQL(fmt.Sprintf("CREATE OR REPLACE TABLE widest (n DECIMAL(38, %d))", scale))
		must(c.executeMany("INSERT INTO widest VALUES (?)", widest))(t)
		equal(t, f.query("SELECT ltrim(n::VARCHAR, '-0') FROM widest").String(), strings.TrimLeft(value, "-0"))
		equal(t, must(c.execute("SELECT count(*) FROM widest WHERE n = ?", widest))(t).String(), "1")
	}
}
