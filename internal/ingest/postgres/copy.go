package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tarn/internal/base/fault"
	"tarn/internal/base/pgtext"
	"tarn/internal/base/relay"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/base/wait"
	"tarn/internal/ingest/source"
)

// copyTables replaces the rows of all tables, in one commit, by those in the snapshot of a new slot. It gives way to a
// statement that has waited for it for some time.
func (s *session) copyTables(ctx context.Context, sink source.Sink, patience time.Duration) error {
	c := &copying{session: s, sink: sink, progress: source.Progress{IsCopying: true}}
	sink.Report(c.progress)
	// From here on the old slot is of no use, whatever becomes of this attempt.
	if err := commitPosition(ctx, sink, schema.Position{}); err != nil {
		return err
	}
	if err := s.release(ctx); err != nil {
		return err
	}
	if err := s.publish(ctx); err != nil {
		return err
	}
	began := time.Now()
	start, err := s.beginAtNewSlot(ctx)
	if err != nil {
		return err
	}
	err = s.givingWay(ctx, patience, func(ctx context.Context) error {
		origins, err := s.holdTables(ctx)
		if err != nil {
			return err
		}
		return c.run(ctx, origins, start)
	})
	if err != nil {
		return err
	}
	sink.Report(source.Progress{CurrentAt: began})
	return nil
}

func commitPosition(ctx context.Context, sink source.Sink, position schema.Position) error {
	tx, err := sink.Begin(ctx, 0)
	if err != nil {
		return err
	}
	defer tx.Close()
	return tx.Commit(position)
}

// beginAtNewSlot starts a transaction that sees all that the slot's stream will not have. Postgres first waits for the
// transactions that are open.
func (s *session) beginAtNewSlot(ctx context.Context) (start pglogrepl.LSN, err error) {
	conn, err := s.replicate(ctx)
	if err != nil {
		return 0, err
	}
	defer hangUp(conn)
	options := pglogrepl.CreateReplicationSlotOptions{Mode: pglogrepl.LogicalReplication, SnapshotAction: "EXPORT_SNAPSHOT"}
	slot, err := pglogrepl.CreateReplicationSlot(ctx, conn, s.slot, "pgoutput", options)
	if err != nil {
		return 0, err
	}
	if _, err := s.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT "+sqltext.Quote(slot.SnapshotName)); err != nil {
		return 0, err
	}
	return pglogrepl.ParseLSN(slot.ConsistentPoint)
}

var errGaveWay = fault.New(fault.Conflict, fault.StateConflict, "the copy has given way to a statement in Postgres")

// givingWay ends some work, and with it the session, once its locks have held a statement up for some time. All the
// application's queries of that table would wait behind it.
func (s *session) givingWay(ctx context.Context, patience time.Duration, work func(context.Context) error) error {
	const query = "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND locktype = 'relation' AND $1 = ANY (pg_blocking_pids(pid)))"
	const every = 250 * time.Millisecond
	watcher, err := pgx.ConnectConfig(ctx, s.config)
	if err != nil {
		return err
	}
	var watching sync.WaitGroup
	defer hangUp(watcher.PgConn())
	defer watching.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	process := s.PgConn().PID()
	watching.Go(func() {
		for freeAt := time.Now(); wait.For(ctx, every) == nil; {
			var isBlocking bool
			// If the server cannot be asked, the work will find that too.
			if err := watcher.QueryRow(ctx, query, process).Scan(&isBlocking); err != nil || !isBlocking {
				freeAt = time.Now()
			} else if time.Since(freeAt) >= patience {
				end(errGaveWay)
			}
		}
	})
	if err := work(ctx); err != nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// holdTables locks the tables against what would hide their rows from the snapshot, such as TRUNCATE.
func (s *session) holdTables(ctx context.Context) ([]*origin, error) {
	origins, err := s.describe(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := s.Exec(ctx, "LOCK TABLE "+listOf(origins)+" IN ACCESS SHARE MODE"); err != nil {
		return nil, err
	}
	if origins, err = s.describe(ctx); err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(origins, func(o *origin) bool { return o.isRewritten }); at >= 0 {
		return nil, fault.New(fault.Conflict, fault.StateConflict, "%s was rewritten just as its copy began", origins[at].Path)
	}
	return origins, s.checkPublication(ctx, origins)
}

// copying is one copy of all tables. It takes the rows of the present one as an io.Writer.
type copying struct {
	*session
	sink     source.Sink
	progress source.Progress

	table *schema.Table
	// toBatch stores rows while the next ones are read.
	toBatch           *relay.Relay
	fields, unescaped []byte
}

func (c *copying) run(ctx context.Context, origins []*origin, start pglogrepl.LSN) error {
	for _, o := range origins {
		c.progress.Total += o.rows
	}
	c.sink.Report(c.progress)
	tx, err := c.sink.Begin(ctx, math.MaxInt64)
	if err != nil {
		return err
	}
	defer tx.Close()
	for _, o := range origins {
		if err := c.copyTable(ctx, tx, o); err != nil {
			return err
		}
	}
	if _, err := c.Exec(ctx, "COMMIT"); err != nil {
		return err
	}
	position, err := positionAt(start, origins)
	if err != nil {
		return err
	}
	return tx.Commit(position)
}

func (c *copying) copyTable(ctx context.Context, tx source.Tx, o *origin) (err error) {
	if c.table, err = c.fitTable(ctx, tx, o); err != nil {
		return err
	}
	batch, err := tx.Write(c.table, source.Replace)
	if err != nil {
		return err
	}
	c.toBatch = relay.New(func(_ schema.RowID, fields []byte) error { return c.explainRow(c.table, batch.Put(fields, nil)) })
	names := make([]string, len(o.Columns))
	for i, a := range o.Columns {
		names[i] = schema.Quote(a.Name)
	}
	_, err = c.PgConn().CopyTo(ctx, c, "COPY (SELECT "+strings.Join(names, ", ")+" FROM "+o.rowsSQL()+") TO STDOUT")
	if refusal, isRefusal := errors.AsType[*pgconn.PgError](err); isRefusal {
		refusal.Message += ", in " + o.Path
	}
	if err := cmp.Or(err, c.toBatch.Flush()); err != nil {
		return err
	}
	return batch.Stage(ctx)
}

// fitTable keeps an origin's table, with its indexes and the views on it, unless columns have changed in other ways
// than by being added.
func (c *copying) fitTable(ctx context.Context, tx source.Tx, o *origin) (*schema.Table, error) {
	wanted, err := c.define(ctx, o)
	if err != nil {
		return nil, err
	}
	old := c.sink.Catalog().Table(o.Name)
	if old == nil || old.MirroredBy != c.source.Name {
		return nil, c.stop("the option tables now means %s, which the source did not have", o.Path)
	}
	isSame := func(a, b schema.Column) bool { return a.Name == b.Name && a.Type.Equal(b.Type) }
	kept := min(len(old.Columns), len(wanted.Columns))
	switch {
	case !slices.Equal(old.Key, wanted.Key) || !slices.EqualFunc(old.Columns, wanted.Columns[:kept], isSame):
		wanted.Options = old.Options
		wanted.Options.ClusterBy = nil
	case kept == len(wanted.Columns):
		return old, nil
	default:
		wanted = old.WithColumns(wanted.Columns[kept:])
	}
	return wanted, tx.Define(old, wanted)
}

const reportEveryRows = 1 << 14

// Write takes one row, since Postgres sends each as a message of its own.
func (c *copying) Write(line []byte) (_ int, err error) {
	rest := bytes.TrimSuffix(line, []byte("\n"))
	fields, hasEscapes := c.fields[:0], bytes.IndexByte(rest, '\\') >= 0
	for position := range c.table.Columns {
		text := rest
		if end := bytes.IndexByte(rest, '\t'); end >= 0 {
			text, rest = rest[:end], rest[end+1:]
		}
		if hasEscapes && string(text) == `\N` {
			fields = row.AppendNull(fields)
			continue
		} else if hasEscapes && bytes.IndexByte(text, '\\') >= 0 {
			c.unescaped = pgtext.Unescape(c.unescaped[:0], text)
			text = c.unescaped
		}
		if fields, err = c.appendColumn(fields, c.table, position, text); err != nil {
			return 0, err
		}
	}
	if c.progress.Done++; c.progress.Done%reportEveryRows == 0 {
		c.progress.Total = max(c.progress.Total, c.progress.Done)
		c.sink.Report(c.progress)
	}
	c.fields = fields
	return len(line), c.toBatch.Add(0, fields)
}

// explainRow gives a remedy for a row that tarn does not take.
func (s *session) explainRow(table *schema.Table, err error) error {
	if err == nil {
		return nil
	}
	if kind, _ := fault.Classify(err); kind == fault.Invalid || kind == fault.TooLarge {
		return s.stop("table %q: %v; change the row in Postgres", table.Name, err)
	}
	return err
}
