package sources_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/source"
	"tarn/internal/testkit/tarntest"
)

// counter is a connection whose source writes the numbers below its option upto, each in a commit of its own.
type counter struct {
	// failures has the errors of the next attempts, and unreachable is that of Release.
	failures    chan error
	unreachable error
	// sinks, unless it is nil, gets each attempt's sink in the place of any work.
	sinks chan source.Sink
}

func (*counter) Kind() string { return "counter" }

func (c *counter) Release(context.Context, *schema.Source) error { return c.unreachable }

func (*counter) Prepare(_ context.Context, r source.Request) (source.Plan, error) {
	plan := source.Plan{Tables: []string{"numbers"}, Position: r.Position}
	if r.Before == nil {
		table, _ := schema.NewTable("numbers", []schema.Field{{Name: "n", Type: schema.Type{Kind: schema.BigInt}}}, nil)
		table.MirroredBy, plan.Create = r.Source.Name, []*schema.Table{table}
	}
	return plan, source.CheckOptions(r.Source.Options, "upto")
}

func (c *counter) Follow(ctx context.Context, definition *schema.Source, sink source.Sink) error {
	select {
	case err := <-c.failures:
		return err
	case c.sinks <- sink:
	default:
	}
	upto, _ := strconv.Atoi(definition.Options["upto"])
	for n, _ := strconv.Atoi(string(sink.Position().At)); n < upto; n++ {
		if err := write(ctx, sink, n); err != nil {
			return err
		}
	}
	sink.Report(source.Progress{CurrentAt: time.Now()})
	<-ctx.Done()
	return ctx.Err()
}

// write gives a memo only with the first number.
func write(ctx context.Context, sink source.Sink, n int) error {
	tx, err := sink.Begin(ctx, 0)
	if err != nil {
		return err
	}
	defer tx.Close()
	batch, err := tx.Write(sink.Catalog().Table("numbers"), source.Upsert)
	if err != nil {
		return err
	}
	to := schema.Position{At: fmt.Append(nil, n+1)}
	if n == 0 {
		to.Memo = []byte(`"first"`)
	} else if memo := string(sink.Position().Memo); memo != `"first"` {
		return fault.Bad(fault.StateBadData, "the memo is %s", memo)
	}
	return cmp.Or(batch.Put(row.AppendInt(nil, int64(n)), nil), tx.Commit(to))
}

func start(t *testing.T, c *counter, adjust ...func(*tarntest.Config)) *tarntest.Server {
	t.Parallel()
	return tarntest.Start(t, append(adjust, func(config *tarntest.Config) {
		config.Node.Connections = map[string]source.Connection{"c": c}
	})...)
}

func await(t *testing.T, s *tarntest.Server, words ...string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(2 * time.Millisecond) {
		list := s.Must("GET", "/sources", "").Body
		if !slices.ContainsFunc(words, func(each string) bool { return !strings.Contains(list, each) }) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%q are not in %s", words, list)
		}
	}
}

func expect(t *testing.T, s *tarntest.Server, statement string, status int, words string) {
	t.Helper()
	if reply := s.Do("POST", "/sql", statement); reply.Status != status || !strings.Contains(reply.Body, words) {
		t.Errorf("%s gives %d %s, not %d with %q", statement, reply.Status, reply.Body, status, words)
	}
}

const countSQL = "SELECT count(*) AS n, count(DISTINCT n) AS different FROM numbers"

func TestEachChangeCountsOnceThroughRestartsAndPauses(t *testing.T) {
	s := start(t, &counter{})
	s.SQL("CREATE SOURCE app FROM C WITH (upto=5)")
	for round, statement := range []string{"CHECKPOINT", "ALTER SOURCE app PAUSE", "CHECKPOINT", "ALTER SOURCE APP RESUME"} {
		s.SQL(fmt.Sprintf("ALTER SOURCE app SET (upto=%d); %s", 10*(round+1), statement))
		if s.Restart(); round == 1 || round == 2 {
			await(t, s, `"state":"paused"`, `"lag_seconds":null`)
		}
	}
	await(t, s, `"state":"following"`, `"position":40`, `"errors":0`)
	expect(t, s, countSQL, 200, `"n":40,"different":40`)
	s.SQL("ALTER SOURCE app RESTART")
	await(t, s, `"state":"following"`, `"rows":40`)
	expect(t, s, countSQL, 200, `"n":80,"different":40`)
	if got := s.Metric(`tarn_source_rows_total{source="app"}`); got != 40 {
		t.Errorf("the metric counts %v rows", got)
	}
}

// Such a sink is what a leader has that does not yet know of its successor (O1).
func TestASinkThatHasBeenOvertakenWritesNothing(t *testing.T) {
	c := &counter{sinks: make(chan source.Sink, 1)}
	s := start(t, c)
	s.SQL("CREATE SOURCE app FROM c")
	s.SQL("ALTER SOURCE app SET (upto=1)")
	await(t, s, `"position":1`)
	if err := write(t.Context(), <-c.sinks, 0); err == nil {
		t.Error("a change was written twice")
	}
	s.SQL("ALTER SOURCE app PAUSE; ALTER SOURCE app RESUME")
	last := <-c.sinks
	if s.SQL("DROP SOURCE app"); write(t.Context(), last, 1) == nil {
		t.Error("a source that is dropped has written")
	}
	expect(t, s, countSQL, 200, `"n":1,`)
}

func TestASourceWaitsWhileTheBacklogIsFull(t *testing.T) {
	s := start(t, &counter{}, func(c *tarntest.Config) { c.Store.BacklogRows, c.Store.TierEvery = 4, time.Hour })
	s.SQL("CREATE SOURCE app FROM c WITH (upto=30)")
	await(t, s, `"position":30`, `"errors":0`)
}

func TestOnlyAnErrorThatNeedsAPersonStopsASource(t *testing.T) {
	c := &counter{failures: make(chan error, 2)}
	s := start(t, c)
	c.failures <- fmt.Errorf("dial db.example: %w", io.ErrUnexpectedEOF)
	c.failures <- fault.Bad(fault.StateBadData, "do this")
	s.SQL("CREATE SOURCE app FROM c WITH (upto=2)")
	await(t, s, `"state":"stopped"`, `"errors":2`, `"error":"do this"`)
	c.failures <- fmt.Errorf("dial db.example: %w", io.ErrUnexpectedEOF)
	s.SQL("ALTER SOURCE app RESUME")
	await(t, s, `"state":"following"`, `"position":2`, `"error":"cannot follow the source: unexpected EOF"`)

	s.Config.Node.Connections = nil
	s.Restart()
	await(t, s, `"state":"stopped"`, "--connection c=URL")
	expect(t, s, countSQL, 200, `"n":2`)
}

func TestASourceThatCannotBeReleasedIsDroppedOnlyByForce(t *testing.T) {
	s := start(t, &counter{unreachable: io.EOF})
	s.SQL("CREATE SOURCE app FROM c WITH (upto=1)")
	expect(t, s, "DROP SOURCE app", 503, "FORCE")
	await(t, s, `"state":"following"`)
	expect(t, s, "DROP SOURCE app FORCE; INSERT INTO numbers VALUES (7); "+countSQL, 200, `"n":2`)
	await(t, s, "[]")
}

func TestBadStatementsAreRefusedByName(t *testing.T) {
	s := start(t, &counter{})
	s.SQL("CREATE SOURCE app FROM c; CREATE SOURCE IF NOT EXISTS app FROM other; DROP SOURCE IF EXISTS x; ALTER SOURCE IF EXISTS x PAUSE")
	for statement, words := range map[string]string{
		"CREATE SOURCE app FROM c": "already exists", "CREATE SOURCE b FROM c": "there is one already", "CREATE SOURCE b FROM other": "--connection other=URL",
		"CREATE SOURCE": "write CREATE SOURCE", "CREATE SOURCE b": "write CREATE SOURCE", "CREATE OR REPLACE SOURCE b FROM c": "write CREATE SOURCE",
		"CREATE SOURCE b FROM 'postgres://u:secret@host'": "write CREATE SOURCE", `CREATE SOURCE b FROM "postgres://u:secret@host"`: "write CREATE SOURCE",
		"CREATE SOURCE b FROM c WITH (upto=1": "write CREATE SOURCE", "CREATE SOURCE b FROM c WITH (upto=1) x": "write CREATE SOURCE",
		"CREATE SOURCE b FROM c WITH (upto=1, upto=2)": "give each once", "CREATE SOURCE b FROM c WITH (upto='')": "give each once",
		"ALTER SOURCE app": "write ALTER SOURCE", "ALTER SOURCE app PAUSE now": "write ALTER SOURCE", "ALTER SOURCE app SET ()": "write ALTER SOURCE",
		"ALTER SOURCE app SET (speed=1)": "there are upto", "ALTER SOURCE app RESET (upto=1)": "give each once", "ALTER SOURCE x RESUME": "does not exist",
		"DROP SOURCE app, x": "write DROP SOURCE", "BEGIN; DROP SOURCE app; COMMIT": "DROP SOURCE is not supported between BEGIN and COMMIT",
		"DROP TABLE numbers": `source \"app\" writes to it`, "CREATE OR REPLACE TABLE numbers (n INT)": `source \"app\" writes to it`,
		"DELETE FROM numbers": "read-only", "ALTER TABLE numbers RENAME TO x": "read-only",
	} {
		if expect(t, s, statement, 400, words); strings.Contains(s.Do("POST", "/sql", statement).Body, "secret") {
			t.Errorf("%s is repeated", statement)
		}
	}
	s.SQL("ALTER SOURCE app SET (upto=3)")
	expect(t, s, "ALTER SOURCE app RESUME; ALTER SOURCE app SET (speed=1)", 400, "there are upto")
	await(t, s, `"state":"following"`, `"rows":3`)
}
