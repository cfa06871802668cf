package node

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"iter"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/ingest/load"
	"tarn/internal/node/access"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/write"
)

// Transaction gathers statements that arrive one by one and make one commit. It holds no turn and no snapshot between
// calls, so an idle one is in nobody's way. On a follower it is tried there, and only its commit goes to the leader.
type Transaction struct {
	node    *Node
	forward Forwarder
	steps   write.Transaction
	// formats holds that of the rows which each step returns, and nil for a load.
	formats []*format.Format
	// sizes holds about the memory of the steps up to each, which maxBytes bounds.
	sizes    []int64
	maxBytes int64
	// The steps before marked are never folded, and foldedAt is their size when that was last tried.
	marked   int
	foldedAt int64
	// spool holds the rows of the loads.
	spool load.Spool
}

// NewTransaction returns an empty transaction, whose statements may take four times maxMessageBytes.
// Without forward, a follower refuses its writes.
func (n *Node) NewTransaction(maxMessageBytes int64, forward Forwarder) *Transaction {
	return &Transaction{node: n, forward: forward, maxBytes: maxMessages * maxMessageBytes, spool: n.newSpool()}
}

const (
	maxMessages = 4
	// stepBytes is about what a step takes besides its text and its values.
	stepBytes = 640
	// leastBytes leaves room for write.MaxStatements, however small messages must be.
	leastBytes = 2 * write.MaxStatements * stepBytes
)

// Len counts the steps.
func (t *Transaction) Len() int { return len(t.formats) }

// Mark returns a length that Truncate can go back to.
func (t *Transaction) Mark() int {
	t.marked = t.Len()
	return t.marked
}

// IsCrowded reports that the queued steps had better run now, after which plain inserts take no memory.
func (t *Transaction) IsCrowded() bool {
	return t.Len()-t.steps.Reported > write.MaxStatements || t.Len() > t.steps.Reported && t.size()-t.foldedAt > t.maxBytes/2
}

func (t *Transaction) size() int64 {
	if t.Len() == 0 {
		return 0
	}
	return t.sizes[t.Len()-1]
}

// Truncate forgets all but the first length steps. With 0 it frees all that the transaction holds.
func (t *Transaction) Truncate(length int) {
	t.steps.Truncate(length)
	if t.formats, t.sizes = t.formats[:length], t.sizes[:length]; length == 0 {
		// Nothing in it is wanted any more.
		t.formats, t.sizes, _ = nil, nil, t.spool.Close()
	}
	t.marked, t.foldedAt = min(t.marked, length), min(t.foldedAt, t.size())
}

// Admit refuses an action for lack of rights, or of a way to the leader.
func (t *Transaction) Admit(caller *Caller, action Action) error {
	if t.forward == nil {
		return t.node.Admit(caller, action)
	}
	return caller.Require(action.role, action.Name)
}

// Add queues a write, a definition, or a query that is to see those. A chore, such as CHECKPOINT, must be the only step.
func (t *Transaction) Add(caller *Caller, request Request) (err error) {
	step, size := write.Step{Settings: request.settings()}, sizeOf(request.Params)
	if last := t.Len() - 1; last >= 0 && bytes.Equal(t.steps.Steps[last].Statement.Source, request.SQL) {
		step.Statement = t.steps.Steps[last].Statement
	} else if step.Statement, err = sqltext.Lex(nil, bytes.Clone(request.SQL)); err != nil {
		return err
	} else {
		size += int64(len(request.SQL))
	}
	switch verb, _ := step.Statement.Verb(); {
	case verb == sqltext.Query:
		step.Plan = t.node.queries.knownPlan(step.Statement)
	case verb.ChangesRows(), verb.Defines(), verb.IsChore() && t.Len() == 0:
		err = t.Admit(caller, ActionOf(step.Statement))
	default:
		err = errNotInTransaction(step.Statement)
	}
	if err != nil {
		return err
	}
	return t.add(step, request.Format, size)
}

func sizeOf(value any) (size int64) {
	const valueBytes = 48
	switch value := value.(type) {
	case string:
		size = int64(len(value))
	case []any:
		for _, element := range value {
			size += sizeOf(element)
		}
	case map[string]any:
		for _, element := range value {
			size += sizeOf(element)
		}
	}
	return size + valueBytes
}

func (t *Transaction) add(step write.Step, form *format.Format, size int64) error {
	if size += stepBytes + t.size(); size > t.maxBytes+leastBytes {
		const message = "the transaction's statements take more than %d times --max-body-mb; commit more often, or use COPY"
		return fault.Bad(fault.StateLimit, message, maxMessages)
	}
	t.steps.Add(step)
	t.formats, t.sizes = append(t.formats, form), append(t.sizes, size)
	return nil
}

// Catalog returns the definitions as the next statement sees them. A step that cannot be analysed is left to fail when
// it runs, and counts for nothing here.
func (t *Transaction) Catalog(caller *Caller) (*schema.Catalog, error) {
	if !t.steps.Defines() {
		return t.node.Catalog(caller)
	}
	ctx, done := caller.context()
	defer done()
	if err := t.awaitCurrent(ctx, caller); err != nil {
		return nil, err
	}
	catalog, _ := t.catalog(ctx)
	return catalog, context.Cause(ctx)
}

func (t *Transaction) catalog(ctx context.Context) (catalog *schema.Catalog, err error) {
	err = refreshing(ctx, t.node.attached, func() (err error) {
		catalog, err = t.node.executor.Writer.Catalog(ctx, &t.steps)
		return err
	})
	return catalog, err
}

// awaitCurrent is for what a write depends on, which must not be stale.
func (t *Transaction) awaitCurrent(ctx context.Context, caller *Caller) error {
	exact := *caller
	exact.Stale, exact.StaleGiven = 0, true
	_, err := t.node.gate.awaitRead(ctx, &exact)
	caller.Confirmed = exact.Confirmed
	return err
}

// planOf analyses a query under the transaction's catalog. isDraft is set if it means something else to others.
func (t *Transaction) planOf(ctx context.Context, query sqltext.Statement) (plan *analyze.Plan, isDraft bool, err error) {
	if t.steps.Defines() {
		catalog, err := t.catalog(ctx)
		if err == nil {
			plan, err = t.node.executor.Analyzer.Query(ctx, catalog, query)
		}
		if err != nil || plan.Narrowed().Catalog.IsDraft() {
			return plan, true, err
		}
	}
	found, err := t.node.queries.shapeOf(ctx, query)
	if err != nil {
		return nil, false, err
	}
	return found.Plan, false, nil
}

// Affects reports whether the answer to a query depends on the steps that have been run.
func (t *Transaction) Affects(caller *Caller, query sqltext.Statement) (affects bool, err error) {
	if plan := t.node.queries.knownPlan(query); plan != nil && !t.steps.Defines() {
		return t.steps.Writes(plan.Tables), nil
	}
	ctx, done := caller.context()
	defer done()
	if _, err := t.node.gate.awaitRead(ctx, caller); err != nil {
		return false, err
	}
	err = retrying(func() error {
		plan, isDraft, err := t.planOf(ctx, query)
		affects = err == nil && (isDraft || t.steps.Writes(plan.Tables))
		return err
	})
	return affects, withCause(ctx, err)
}

// Run runs the queued steps and, with commit, commits the whole transaction, which is then empty. It returns
// a reply for each of those steps, to be released. After an error nothing is committed, and there are
// replies for the steps before the one at fault.
func (t *Transaction) Run(caller *Caller, commit bool) ([]Reply, error) {
	ctx, done := caller.context()
	defer done()
	leave, err := t.admitLoads(ctx)
	if err != nil {
		t.Truncate(t.steps.Reported)
		return nil, err
	}
	defer leave()
	if !commit {
		replies, _, err := t.run(ctx, caller, write.Continue)
		if err == nil && t.size()-t.foldedAt > foldBytes {
			t.fold()
		}
		return replies, err
	}
	// A lone statement is counted as a request is, and its count of rows leaves out those that came late.
	lone := t.Len() == 1 && t.steps.Reported == 0 && t.steps.Steps[0].Load == nil
	replies, written, err := t.run(ctx, caller, write.Commit)
	if err != nil {
		if lone {
			t.node.counts.queries[Bypass].Add(1)
		}
		return replies, err
	}
	if lone {
		replies[0].Rows = written.Rows
	}
	caller.After = max(caller.After, written.Commit)
	t.Truncate(0)
	return replies, nil
}

// foldBytes is how much of plain inserts goes to the spool at a time.
const foldBytes = 1 << 20

func (t *Transaction) fold() {
	// Steps that cannot be spooled stay in memory, where they have a limit.
	_ = t.steps.Fold(t.marked, func(rows iter.Seq[[]byte]) (*io.SectionReader, error) {
		return t.spoolRows(func(put func([]byte) error) error {
			for fields := range rows {
				if err := put(fields); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if last := len(t.steps.Steps) - 1; t.steps.Steps[last].Load != nil {
		t.formats, t.sizes = t.formats[:last], t.sizes[:last]
		t.formats, t.sizes = append(t.formats, nil), append(t.sizes, t.size()+stepBytes)
	}
	t.foldedAt = t.size()
}

// admitLoads waits for the memory of all the loads, since any statement may run the earlier ones again.
// It comes before any turn.
func (t *Transaction) admitLoads(ctx context.Context) (leave func(), err error) {
	return t.node.loads.await(ctx, t.spool.Size)
}

func (t *Transaction) run(ctx context.Context, caller *Caller, end write.Ending) ([]Reply, write.Written, error) {
	first := t.steps.Reported
	var logged []sqltext.Statement
	if last := t.steps.Steps[t.Len()-1]; last.Load == nil {
		logged = append(logged, last.Statement)
	}
	t.steps.Failed = -1
	replies, written, err := t.node.writer.run(ctx, t.runner(caller), &t.steps, end, t.formats[first:], logged...)
	if err != nil {
		var earlier error
		t.Truncate(max(first, t.steps.Failed))
		if t.Len() > first {
			replies, _, earlier = t.run(ctx, caller, write.Continue)
		}
		return replies, written, cmp.Or(earlier, withCause(ctx, err))
	}
	t.node.counts.queries[Bypass].Add(int64(len(replies)))
	t.steps.Reported = t.Len()
	return replies, written, nil
}

func (t *Transaction) runner(caller *Caller) runner {
	return func(ctx context.Context, steps *write.Transaction, end write.Ending) (write.Written, error) {
		if end != write.Commit {
			if err := t.awaitCurrent(ctx, caller); err != nil {
				return write.Written{}, err
			}
			return t.node.writer.here(ctx, steps, end)
		}
		if written, err := t.commitOnLeader(ctx, caller); !errors.Is(err, errLeads) {
			return written, err
		}
		return t.commitHere(ctx, steps, end)
	}
}

func (t *Transaction) commitHere(ctx context.Context, steps *write.Transaction, end write.Ending) (write.Written, error) {
	if verb, _ := steps.Steps[0].Statement.Verb(); !verb.IsChore() {
		return t.node.writer.here(ctx, steps, end)
	} else if t.Len() > 1 {
		return write.Written{}, errNotInTransaction(steps.Steps[0].Statement)
	}
	commit, err := t.node.doChore(ctx, steps.Steps[0].Statement)
	return write.Written{Commit: commit}, err
}

// AddLoad keeps the rows that read gives to put, and queues them as one step unless there are none.
// They have these columns of the table. The others get their defaults, which are worked out in zone.
func (t *Transaction) AddLoad(caller *Caller, table string, columns []schema.Field, zone string,
	read func(put func(fields []byte) error) error) (queued bool, err error) {
	if err := t.Admit(caller, Action{"COPY", access.Writer}); err != nil {
		return false, err
	}
	rows, err := t.spoolRows(read)
	if err != nil || rows.Size() == 0 {
		return false, err
	}
	loaded := &write.Load{Table: table, Columns: columns, Rows: rows}
	err = t.add(write.Step{Load: loaded, Settings: instance.Settings{Zone: zone}}, nil, 0)
	return err == nil, err
}

func (t *Transaction) spoolRows(read func(put func(fields []byte) error) error) (*io.SectionReader, error) {
	start, out := t.spool.Size, bufio.NewWriterSize(&t.spool, 64<<10)
	err := read(func(fields []byte) error {
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(fields))))
		_, err := out.Write(fields)
		return err
	})
	if err == nil {
		err = out.Flush()
	}
	return t.spool.From(start), err
}
