package node

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/ingest/load"
	"tarn/internal/node/access"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/write"
)

// Transaction gathers writes that arrive one by one and make one commit. It holds no turn and no
// snapshot between calls, so an idle one is in nobody's way.
type Transaction struct {
	node  *Node
	steps write.Transaction
	// requests holds the request of each step, and nil for a load.
	requests []*Request
	// spool holds the rows of the loads.
	spool load.Spool
}

// NewTransaction returns an empty transaction.
func (n *Node) NewTransaction() *Transaction {
	return &Transaction{node: n, spool: load.Spool{Dir: n.store.TempDir()}}
}

// Len counts the steps.
func (t *Transaction) Len() int { return len(t.requests) }

// Truncate forgets all but the first length steps. With 0 it frees all that the transaction holds.
func (t *Transaction) Truncate(length int) {
	t.steps.Steps, t.requests = slices.Delete(t.steps.Steps, length, t.Len()), slices.Delete(t.requests, length, t.Len())
	t.steps.Reported = min(t.steps.Reported, length)
	if length == 0 {
		// Nothing in it is wanted any more.
		_ = t.spool.Close()
	}
}

// Add queues a write, or a query that is to see the writes.
func (t *Transaction) Add(caller *Caller, request Request) error {
	request.SQL, request.Params = bytes.Clone(request.SQL), maps.Clone(request.Params)
	statement, err := sqltext.Lex(nil, request.SQL)
	if verb, _ := statement.Verb(); err == nil && verb != sqltext.Query {
		err = t.node.Admit(caller, ActionOf(statement))
	}
	if err != nil {
		return err
	}
	settings := instance.Settings{Params: request.Params, Zone: request.Zone}
	return t.add(write.Step{Statement: statement, Settings: settings}, &request)
}

func (t *Transaction) add(step write.Step, request *Request) error {
	if t.Len() >= maxStatements {
		return fault.Bad(fault.StateLimit, "a transaction can have %d writes; put many rows in one INSERT, or use COPY", maxStatements)
	}
	t.steps.Steps, t.requests = append(t.steps.Steps, step), append(t.requests, request)
	return nil
}

// Affects reports whether a query reads a table that the steps which have been run write.
func (t *Transaction) Affects(caller *Caller, query sqltext.Statement) (affects bool, err error) {
	ctx, done := caller.context()
	defer done()
	if _, err := t.node.gate.awaitRead(ctx, caller); err != nil {
		return false, err
	}
	err = retrying(func() error {
		found, err := t.node.queries.shapeOf(ctx, query)
		affects = err == nil && t.steps.Writes(found.Plan.Tables)
		return err
	})
	return affects, err
}

// Run runs the queued steps and, with commit, commits the whole transaction. It returns a reply for
// each of those steps, to be released. After an error nothing is committed, and there are replies
// for the steps before the one at fault.
func (t *Transaction) Run(caller *Caller, commit bool) ([]Reply, error) {
	ctx, done := caller.context()
	defer done()
	if !commit || t.Len() != 1 || t.steps.Reported > 0 || t.requests[0] == nil {
		return t.run(ctx, caller, commit)
	}
	// A lone write takes the ways that a request has for it.
	defer t.Truncate(0)
	lone := t.steps.Steps[0].Statement
	verb, _ := lone.Verb()
	t.node.counts.queries[Bypass].Add(1)
	reply, err := t.node.writer.write(ctx, t.requests[0], step{verb: verb, statements: []sqltext.Statement{lone}})
	if err != nil {
		return nil, withCause(ctx, err)
	}
	caller.After = max(caller.After, reply.Commit)
	return []Reply{reply}, nil
}

func (t *Transaction) run(ctx context.Context, caller *Caller, commit bool) (replies []Reply, err error) {
	first, end := t.steps.Reported, write.Continue
	if commit {
		end = write.Commit
	}
	results := make([]result, t.Len()-first)
	for i, request := range t.requests[first:] {
		if request != nil {
			results[i].format = request.Format
		}
	}
	var logged []sqltext.Statement
	if last := t.steps.Steps[t.Len()-1]; last.Load == nil {
		logged = append(logged, last.Statement)
	}
	written, err := t.node.writer.run(ctx, &t.steps, end, results, logged...)
	if err != nil {
		var earlier error
		t.Truncate(max(first, t.steps.Failed))
		if t.Len() > first {
			replies, earlier = t.run(ctx, caller, false)
		}
		return replies, cmp.Or(earlier, withCause(ctx, err))
	}
	t.node.counts.queries[Bypass].Add(int64(len(results)))
	for i, step := range t.steps.Steps[first:] {
		reply := Reply{Wrote: true, Rows: step.Rows, Returned: step.Returned}
		if step.Returned {
			reply.Body = results[i].body.Finish()
		}
		replies = append(replies, reply)
	}
	t.steps.Reported, caller.After = t.Len(), max(caller.After, written.Commit)
	return replies, nil
}

// Load says where rows go that come one by one, as those of a COPY do.
type Load struct {
	Table string
	// Columns are those that the rows have. The rest get their defaults, which are worked out in Zone.
	Columns []schema.Field
	Zone    string
}

// AddLoad keeps the rows that read gives to put, and queues them as one step unless there are none.
func (t *Transaction) AddLoad(caller *Caller, to Load, read func(put func(fields []byte) error) error) (queued bool, err error) {
	if err := t.node.Admit(caller, Action{"COPY", access.Writer}); err != nil {
		return false, err
	}
	rows, out := &spooledRows{columns: to.Columns, spool: &t.spool, start: t.spool.Size}, bufio.NewWriterSize(&t.spool, spoolBuffer)
	err = read(func(fields []byte) error {
		rows.count++
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(fields))))
		_, err := out.Write(fields)
		return err
	})
	if err == nil {
		err = out.Flush()
	}
	if err != nil || rows.count == 0 {
		return false, err
	}
	err = t.add(write.Step{Table: to.Table, Load: rows, Settings: instance.Settings{Zone: to.Zone}}, nil)
	return err == nil, err
}

const spoolBuffer = 64 << 10

// spooledRows is a write.Rows. Each row lies in the spool after its length.
type spooledRows struct {
	columns      []schema.Field
	spool        *load.Spool
	start, count int64
}

func (s *spooledRows) Each(table *schema.Table, visit func(fields []byte, given []bool) error) error {
	given, source := make([]bool, len(table.Columns)), make([]int, len(table.Columns))
	for i, column := range s.columns {
		position, found := table.ColumnIndex([]byte(column.Name))
		if !found || !table.Columns[position].Type.Equal(column.Type) {
			const message = "column %q of table %q has changed since its rows were sent; send them again"
			return fault.New(fault.Conflict, fault.StateConflict, message, column.Name, table.Name)
		}
		given[position], source[position] = true, i
	}
	in := bufio.NewReaderSize(s.spool.From(s.start), spoolBuffer)
	var sent, fields []byte
	var values [][]byte
	for line := range s.count {
		size, err := binary.ReadUvarint(in)
		if err == nil {
			sent = slices.Grow(sent[:0], int(size))[:size]
			_, err = io.ReadFull(in, sent)
		}
		if err != nil {
			return fmt.Errorf("read the rows of a load again: %w", err)
		}
		values, fields = row.Split(values[:0], sent), fields[:0]
		for position, i := range source {
			if given[position] {
				fields = row.AppendValue(fields, values[i])
			} else {
				fields = row.AppendNull(fields)
			}
		}
		if err := visit(fields, given); err != nil {
			return fmt.Errorf("line %d: %w", line+1, err)
		}
	}
	return nil
}
