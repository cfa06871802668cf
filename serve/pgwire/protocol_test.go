package pgwire_test

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	p "github.com/jackc/pgx/v5/pgproto3"

	"tarn/sqlexec/instance"
)

const accounts = "CREATE TABLE a (id BIGINT PRIMARY KEY, name VARCHAR NOT NULL); INSERT INTO a VALUES (1, 'one'), (2, 'two'), (3, 'three')"

func bind(statement string, params ...string) *p.Bind {
	message := &p.Bind{PreparedStatement: statement}
	for _, param := range params {
		message.Parameters = append(message.Parameters, []byte(param))
	}
	return message
}

var (
	execute, syncUp, flush = &p.Execute{}, &p.Sync{}, &p.Flush{}
	describePortal         = &p.Describe{ObjectType: 'P'}
)

func TestSimpleQueries(t *testing.T) {
	r := start(t).connectRaw()
	r.expect("C:CREATE_TABLE C:INSERT_0_3 Z:I", &p.Query{String: accounts})
	for _, empty := range []string{"", " ;; ", "-- ping", "/* a */ ;"} {
		r.expect("I Z:I", &p.Query{String: empty})
	}
	r.expect("T:25 D:one C:SELECT_1 T:20 C:SELECT_0 C:UPDATE_2 C:DELETE_1 Z:I",
		&p.Query{String: "SELECT name FROM a WHERE id = 1; SELECT id FROM a WHERE false; UPDATE a SET name = 'x' WHERE id > 1; DELETE FROM a WHERE id = 3;"})
	r.expect("T:20 D:9 C:INSERT_0_1 T:25 D:UTC C:SHOW Z:I", &p.Query{String: "INSERT INTO a VALUES (9, 'n') RETURNING id; SHOW timezone"})
	r.expect("C:INSERT_0_1 E:23502 Z:I", &p.Query{String: "INSERT INTO a VALUES (4, 'four'); INSERT INTO a VALUES (5, NULL); SELECT 1"})
	r.expect("C:INSERT_0_1 E:42P01 Z:I", &p.Query{String: "INSERT INTO a VALUES (4, 'four'); INSERT INTO missing VALUES (1)"})
	r.expect("T:20 D:3 C:SELECT_1 Z:I", &p.Query{String: "SELECT count(*) FROM a"})
	r.expect("N C:COMMIT Z:I", &p.Query{String: "COMMIT"})
}

func TestExtendedQueries(t *testing.T) {
	f := start(t)
	f.SQL(accounts)
	r := f.connectRaw()
	r.expect("1 t:20 T:20,25", &p.Parse{Name: "s", Query: "SELECT * FROM a WHERE id = $1"}, &p.Describe{ObjectType: 'S', Name: "s"}, flush)
	r.expect("2 T:20,25 D:2|two C:SELECT_1 C:SELECT_0 Z:I", bind("s", "2"), describePortal, execute, execute, syncUp)
	r.expect("E:42P05 Z:I", &p.Parse{Name: "s", Query: "SELECT 1"}, bind("s", "1"), execute, syncUp)
	r.expect("1 2 n I Z:I", &p.Parse{Query: "-- nothing"}, bind(""), describePortal, execute, syncUp)
	r.expect("1 t:20,25 n 2 n C:INSERT_0_1 Z:I", &p.Parse{Query: "INSERT INTO a VALUES ($1, $2)"}, &p.Describe{ObjectType: 'S'}, bind("", "4", "four"), describePortal, execute, syncUp)
	for state, message := range map[string]p.FrontendMessage{
		"42601": &p.Parse{Query: "SELECT 1; SELECT 2"}, "42703": &p.Parse{Query: "SELECT nothing FROM a"}, "26000": bind("unknown"),
		"08P01": bind("s"), "22P02": bind("s", "x"), "22003": bind("s", "9223372036854775808"), "34000": &p.Execute{Portal: "unknown"},
		"22P03": &p.Bind{PreparedStatement: "s", ParameterFormatCodes: []int16{1}, Parameters: [][]byte{{1}}},
		"0A000": &p.Parse{Query: "SELECT $1", ParameterOIDs: []uint32{600}}, "42501": &p.Parse{Query: "FROM read_text('x')"},
	} {
		// The error comes at once, and all up to the Sync is skipped.
		r.expect("E:"+state, message)
		r.expect("Z:I", bind("s", "1"), execute, &p.Query{String: "SELECT 1"}, syncUp)
	}
	r.expect("3 3 E:26000 Z:I", &p.Close{ObjectType: 'S', Name: "s"}, &p.Close{ObjectType: 'P', Name: "none"}, bind("s", "1"), syncUp)
}

func TestPortalsKeepTheirPlace(t *testing.T) {
	f := start(t)
	f.SQL(accounts)
	r := f.connectRaw()
	two := &p.Execute{Portal: "p", MaxRows: 2}
	open := &p.Bind{DestinationPortal: "p", PreparedStatement: "s"}
	for _, sql := range []string{"SELECT id FROM a ORDER BY id", "SELECT id FROM a WHERE id IN (1, 2, 3)"} {
		r.expect("1 2 D:1 D:2 s Z:I E:34000 Z:I", &p.Parse{Name: "s", Query: sql}, open, two, syncUp, two, syncUp)
		r.expect("C:BEGIN Z:T 2 D:1 D:2 s Z:T", &p.Query{String: "BEGIN"}, open, two, syncUp)
		for range 2 {
			r.expect("T:25 D:one D:two D:three C:SELECT_3 Z:T", &p.Query{String: "SELECT name FROM a WHERE id IN (1, 2, 3)"})
		}
		r.expect("D:3 C:SELECT_1 Z:T C:COMMIT C:DEALLOCATE Z:I", two, syncUp, &p.Query{String: "COMMIT; DEALLOCATE s"})
	}
}

func TestABatchIsOneTransaction(t *testing.T) {
	f := start(t)
	f.SQL(accounts)
	r, c := f.connectRaw(), f.connect()
	r.expect("1 Z:I", &p.Parse{Name: "s", Query: "INSERT INTO a VALUES ($1, nullif($2, ''))"}, syncUp)
	r.expect("2 C:INSERT_0_1 2 E:23502 Z:I 2 C:INSERT_0_1 Z:I",
		bind("s", "4", "x"), execute, bind("s", "5", ""), execute, bind("s", "6", "x"), execute, &p.Parse{Name: "skipped", Query: "SELECT 1"}, syncUp,
		bind("s", "7", "x"), execute, syncUp)
	r.expect("1 2 C:INSERT_0_1 E:22P02 Z:I", &p.Parse{Name: "skipped", Query: "SELECT 1"}, bind("s", "8", "x"), execute, bind("s", "no", "x"), execute, syncUp)
	before := f.Store.Head().Commit
	r.expect("2 C:INSERT_0_1", bind("s", "9", "x"), execute, flush)
	c.script("SELECT id FROM a WHERE id > 3 => 7")
	r.expect("2 C:INSERT_0_1 Z:I", bind("s", "10", "x"), execute, syncUp)
	c.script("SELECT id FROM a WHERE id > 3 ORDER BY id => 7; 9; 10")
	if commits := f.Store.Head().Commit - before; commits != 1 {
		t.Errorf("the batch made %d commits", commits)
	}
}

func TestAnAnswerTooLargeForMemory(t *testing.T) {
	c := start(t).connect()
	rows, _ := c.Query(t.Context(), "SELECT range, repeat('x', 100000) FROM range(200)")
	var id, next int64
	var text string
	tag, err := pgx.ForEachRow(rows, []any{&id, &text}, func() error {
		if next++; id != next-1 || len(text) != 100000 {
			return fmt.Errorf("row %d is %d with %d bytes", next, id, len(text))
		}
		return nil
	})
	if err != nil || tag.String() != "SELECT 200" {
		t.Errorf("%s, %v", tag, err)
	}
}

func TestPreparedStatementsFollowTheSchema(t *testing.T) {
	f := start(t)
	f.SQL(accounts)
	r := f.connectRaw()
	r.expect("1 1 Z:I", &p.Parse{Name: "all", Query: "SELECT * FROM a WHERE id = $1"}, &p.Parse{Name: "one", Query: "SELECT name FROM public.a WHERE id = $1"}, syncUp)
	f.SQL("ALTER TABLE a ADD COLUMN extra INTEGER")
	r.expect("2 D:one C:SELECT_1 E:0A000 Z:I", bind("one", "1"), execute, bind("all", "1"), execute, syncUp)
}

func TestAPreparedQueryOutlastsChangesToOtherTables(t *testing.T) {
	f := start(t)
	f.SQL(accounts)
	c := f.connect()
	ask := func() {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var count int
		if err := c.QueryRow(ctx, "SELECT count(*) FROM a WHERE id > $1", 1).Scan(&count); err != nil || count != 2 {
			t.Errorf("got %d, %v", count, err)
		}
	}
	ask()
	f.SQL("CREATE TABLE other (n INTEGER)")
	// With every slot for analysis taken, nothing can be described again.
	var held, holders sync.WaitGroup
	release := make(chan struct{})
	for range max(4, 2*runtime.GOMAXPROCS(0)) {
		held.Add(1)
		holders.Go(func() {
			_ = f.Executor.Analyzer.Evaluate(t.Context(), f.Store.Head().Catalog, "", func(instance.Runner) error {
				held.Done()
				<-release
				return nil
			})
		})
	}
	held.Wait()
	ask()
	close(release)
	holders.Wait()
}

func TestPointQueriesAndHitsAvoidTheExecutor(t *testing.T) {
	f := start(t)
	f.SQL(accounts + "; CREATE TABLE d (day DATE PRIMARY KEY); INSERT INTO d VALUES ('2000-01-02')")
	c, r := f.connect(), f.connectRaw()
	var name string
	c.script("SELECT name FROM public.a WHERE id = 1 => one\nSELECT name FROM a WHERE id = 2; => two")
	check(t, c.QueryRow(t.Context(), "SELECT name FROM a WHERE id = $1", 3).Scan(&name))
	check(t, c.QueryRow(t.Context(), "SELECT name FROM a WHERE id = ANY($1)", []int64{3, 9}).Scan(&name))
	r.expect("1 2 D:2000-01-02 C:SELECT_1 Z:I", &p.Parse{Query: "SELECT * FROM d WHERE day = $1", ParameterOIDs: []uint32{1082}},
		&p.Bind{ParameterFormatCodes: []int16{1}, Parameters: [][]byte{{0, 0, 0, 1}}}, execute, syncUp)
	if lookups, runs := f.Metric(pointQueries), f.Executor.Executions.Load(); lookups != 5 || runs != 0 || name != "three" {
		t.Errorf("%g lookups and %d runs gave %q", lookups, runs, name)
	}
	for range 3 {
		c.script("SELECT max(name) FROM a => two")
	}
	if runs := f.Executor.Executions.Load(); runs != 1 {
		t.Errorf("one query ran %d times", runs)
	}
}

const endless = "SELECT count(*) FROM range(1000000000000) WHERE range % 7 = 9"

func TestCancelAndTimeout(t *testing.T) {
	f := start(t)
	c := f.connect()
	answer := make(chan string)
	go func() { answer <- c.simple(endless) }()
	for got := ""; got == ""; {
		check(t, c.PgConn().CancelRequest(t.Context()))
		select {
		case got = <-answer:
			if !matches(got, "57014: user request") {
				t.Error(got)
			}
		case <-time.After(20 * time.Millisecond):
		}
	}
	go func() { answer <- c.simple("SET statement_timeout = '0.3s'; " + endless) }()
	for got := ""; got == ""; {
		f.dialRaw().expect("closed", &p.CancelRequest{ProcessID: c.PgConn().PID(), SecretKey: []byte("else")})
		select {
		case got = <-answer:
			if !matches(got, "57014: statement timeout") {
				t.Errorf("beside cancels with the wrong key: %s", got)
			}
		case <-time.After(20 * time.Millisecond):
		}
	}
	c.script("SELECT 1 => 1")
}

func TestStartingUp(t *testing.T) {
	f := start(t)
	r := f.dialRaw()
	for _, request := range []p.FrontendMessage{&p.GSSEncRequest{}, &p.SSLRequest{}} {
		r.expect("", request)
		answer := make([]byte, 1)
		if _, err := io.ReadFull(r.conn, answer); err != nil || answer[0] != 'N' {
			t.Fatalf("%T got %q, %v", request, answer, err)
		}
	}
	r.expect("v R K Z:I", &p.StartupMessage{ProtocolVersion: p.ProtocolVersion32, Parameters: map[string]string{"user": "u", "_pq_.new": "1"}})
	f.dialRaw().expect("E:0A000 closed", &p.StartupMessage{ProtocolVersion: 2 << 16})
	f.dialRaw().expect("R E:42704 closed", &p.StartupMessage{ProtocolVersion: p.ProtocolVersion30, Parameters: map[string]string{"user": "u", "nonsense": "1"}})
	for name, want := range map[string]string{"server_version": "15.0", "client_encoding": "UTF8", "DateStyle": "ISO, MDY", "integer_datetimes": "on"} {
		if got := f.connect().PgConn().ParameterStatus(name); got != want {
			t.Errorf("%s is %q", name, got)
		}
	}
}

func TestBadMessagesEndOnlyTheirConnection(t *testing.T) {
	f := start(t)
	for data, want := range map[string]string{
		"Q\x7f\xff\xff\xff": "E:54000 closed", "Q\x00\x00\x00\x01": "E:08P01 closed", "?\x00\x00\x00\x04": "E:08P01 closed",
		"Q\x00\x00\x00\x05x": "E:08P01 Z:I", "Q\x00\x00\x00\x06\xff\x00": "E:42601 Z:I",
		"B\x00\x00\x00\x04": "E:08P01", "P\x00\x00\x00\x05\x00": "E:08P01", "D\x00\x00\x00\x04": "E:08P01", "E\x00\x00\x00\x04": "E:08P01", "C\x00\x00\x00\x04": "E:08P01",
	} {
		r := f.connectRaw()
		_, err := r.conn.Write([]byte(data))
		check(t, err)
		r.expect(want)
	}
	r := f.dialRaw()
	_, err := r.conn.Write([]byte("GET / HTTP/1.1\r\n\r\n"))
	check(t, err)
	r.expect("E:08P01 closed")
	f.connect().script("SELECT length('" + strings.Repeat("x", 100_000) + "') => 100000")
}

func TestStatementsAndPortalsAreBounded(t *testing.T) {
	r := start(t).connectRaw()
	var parses, binds []p.FrontendMessage
	for i := range 10_001 {
		parses, binds = append(parses, &p.Parse{Name: fmt.Sprint(i), Query: "SELECT 1"}), append(binds, &p.Bind{DestinationPortal: fmt.Sprint(i), PreparedStatement: "0"})
	}
	for _, parse := range parses[:10_000] {
		r.Send(parse)
	}
	r.expect("", flush)
	for range 100 {
		r.expect(strings.TrimSpace(strings.Repeat("1 ", 100)))
	}
	r.expect("E:54000 Z:I", parses[10_000], syncUp)
	r.expect(strings.Repeat("2 ", 100)+"E:54000 Z:I", append(binds[:101], syncUp)...)
}

func TestShutdownRollsBackAndSaysWhy(t *testing.T) {
	f := start(t)
	f.SQL(accounts)
	waiting, busy := f.connectRaw(), f.connectRaw()
	waiting.expect("C:BEGIN C:DELETE_3 Z:T", &p.Query{String: "BEGIN; DELETE FROM a"})
	busy.expect("", &p.Query{String: endless})
	for f.Executor.Executions.Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	ctx, giveUp := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- f.door.Shutdown(ctx) }()
	waiting.expect("E:57P01 closed")
	giveUp()
	check(t, <-ended)
	if got := f.SQL("SELECT count(*) AS n FROM a").Body; !strings.Contains(got, `"n":3`) {
		t.Error(got)
	}
}

// The allocations that it reports include the client's.
func BenchmarkPointQuery(b *testing.B) {
	f := start(b)
	f.SQL(accounts)
	r := f.connectRaw()
	r.expect("1 Z:I", &p.Parse{Name: "s", Query: "SELECT name FROM a WHERE id = $1"}, syncUp)
	for name, messages := range map[string][]p.FrontendMessage{
		"simple": {&p.Query{String: "SELECT name FROM a WHERE id = 2;"}}, "prepared": {bind("s", "2"), describePortal, execute, syncUp},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				for _, message := range messages {
					r.Send(message)
				}
				check(b, r.Flush())
				for done := false; !done; {
					message, err := r.Receive()
					if _, failed := message.(*p.ErrorResponse); failed || err != nil {
						b.Fatal(message, err)
					}
					_, done = message.(*p.ReadyForQuery)
				}
			}
		})
	}
}
