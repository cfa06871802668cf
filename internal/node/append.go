package node

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest"
	"tarn/internal/node/access"
	"tarn/internal/store"
)

type (
	// Mode says what an append does with the rows that are there.
	Mode = store.Mode
	// Rejection is a row that was skipped.
	Rejection = ingest.Rejection
	// Warning is a doubt about how a body was read.
	Warning = ingest.Warning
	// Producer names a writer and numbers its append, so that a retry is written only once.
	Producer = store.Producer
	// MarkError refuses an append whose producer is not at the mark that it expects.
	MarkError = store.MarkError
)

// The modes of an append.
const (
	Upsert  = store.Upsert
	Merge   = store.Merge
	Update  = store.Update
	Replace = store.Replace
)

// AppendRequest is a body of rows for a table.
type AppendRequest struct {
	Table    []byte
	Body     io.Reader
	Options  ingest.Options
	Mode     Mode
	Producer *Producer
	// Create makes a missing table from the body, with Key as its primary key.
	Create bool
	Key    []string

	// ifExists is for an Ingest.
	ifExists IfExists
}

// Appended describes an append that was acknowledged.
type Appended struct {
	ingest.Result
	store.Receipt
	// Replaced counts the rows whose key an earlier row of the body had.
	Replaced int64
	// Created holds the columns of the table, if the append made it.
	Created []schema.Field
}

// Append writes a body's rows in one commit.
func (n *Node) Append(caller *Caller, request *AppendRequest) (Appended, error) {
	if err := n.Admit(caller, Appending); err != nil {
		return Appended{}, err
	}
	// A body that has arrived whole is written even if its sender does not wait for the reply.
	ctx := context.Background()
	request.Options.TempDir, request.Options.Partial = n.store.TempDir(), request.Mode == Merge || request.Mode == Update
	if request.Create {
		if err := caller.Require(access.Admin, "create=true"); err != nil {
			return Appended{}, err
		}
		if head := n.store.Head(); request.ifExists != KeepTable || head.Find(request.Table) == nil && head.Catalog.View(string(request.Table)) == nil {
			return n.writer.appendToNew(ctx, request)
		}
	}
	return n.writer.appendToExisting(ctx, request)
}

func (w *writer) appendToExisting(ctx context.Context, request *AppendRequest) (Appended, error) {
	table, err := findTable(w.store.Head(), request.Table)
	if err != nil {
		return Appended{}, err
	}
	if err := table.CheckWritable(); err != nil {
		return Appended{}, err
	}
	if request.Key != nil && !table.Keyed() {
		return Appended{}, fault.Bad(fault.StateBadParameter, "key: table %q exists, and has no primary key", table.Name)
	}
	if request.Key != nil && !slices.EqualFunc(request.Key, table.KeyNames(), strings.EqualFold) {
		return Appended{}, fault.Bad(fault.StateBadParameter, "key: table %q exists, and its key is (%s)", table.Name, strings.Join(table.KeyNames(), ", "))
	}
	// A mark that is visible is durable, so a retry need not be read again.
	if producer := request.Producer; producer != nil {
		if mark := table.Mark(producer.Name); producer.Seq <= mark {
			return Appended{Receipt: store.Receipt{Commit: w.store.LastCommit(), Duplicate: true, Mark: mark}}, nil
		}
	}
	return w.load(ctx, table.Table, request, func() (*store.Tx, error) { return w.store.Begin(ctx) })
}

// appendToNew has the whole body on disk before it takes the catalog's turn.
func (w *writer) appendToNew(ctx context.Context, request *AppendRequest) (Appended, error) {
	request.Options.Key = request.Key
	inferred, err := ingest.Infer(request.Body, request.Options)
	if err != nil {
		return Appended{}, err
	}
	// A spooled file that stays goes at the next start.
	defer func() { _ = inferred.Close() }()
	request.Body = inferred.Body()
	table, err := schema.NewTable(string(request.Table), inferred.Columns, request.Key)
	if err != nil {
		return Appended{}, err
	}
	appended, err := w.load(ctx, table, request, func() (*store.Tx, error) { return w.beginWithTable(ctx, table, request) })
	if errors.Is(err, errMadeMeanwhile) {
		request.Body = inferred.Body()
		return w.appendToExisting(ctx, request)
	} else if err != nil {
		return Appended{}, err
	}
	inferred.AddWarnings(&appended.Result)
	appended.Created = inferred.Columns
	return appended, nil
}

var errMadeMeanwhile = errors.New("the table has been made by another request")

// beginWithTable starts a commit that makes a table.
func (w *writer) beginWithTable(ctx context.Context, table *schema.Table, request *AppendRequest) (*store.Tx, error) {
	tx, err := w.store.Begin(ctx, store.Catalog)
	if err != nil {
		return nil, err
	}
	table.ID = 0 // A commit that was given up may have numbered it.
	defined, err := w.define(ctx, tx, table, request)
	if err == nil && !defined {
		err = errMadeMeanwhile
	}
	if err != nil {
		tx.Close()
		return nil, err
	}
	return tx, nil
}

// appending is the commit of one append.
type appending struct {
	begin func() (*store.Tx, error)
	table *schema.Table
	tx    *store.Tx
	batch *store.Batch
}

// start gives up the rows so far, if there are any.
func (a *appending) start(mode Mode) (err error) {
	a.close()
	if a.tx, err = a.begin(); err == nil {
		a.batch, err = a.tx.Write(a.table, mode)
	}
	return err
}

func (a *appending) close() {
	if a.tx != nil {
		a.tx.Close()
	}
}

func (a *appending) put(r ingest.Row) error {
	if r.Deleted {
		return a.batch.Delete(r.Fields)
	}
	return a.batch.Put(r.Fields, r.Given)
}

func (w *writer) load(ctx context.Context, table *schema.Table, request *AppendRequest, begin func() (*store.Tx, error)) (appended Appended, err error) {
	commit := &appending{begin: begin, table: table}
	defer commit.close()
	request.Options.Default = w.executor.Mirror.Defaults(ctx, table, "")
	if request.Options.Debezium {
		appended.Result, err = w.readEvents(commit, request)
	} else if err = commit.start(request.Mode); err == nil {
		if commit.batch.TakesColumns() {
			request.Options.Columns = commit.batch.PutColumns
		}
		appended.Result, err = ingest.Read(request.Body, table, request.Options, commit.put)
	}
	if err != nil {
		return Appended{}, err
	}
	tx, batch := commit.tx, commit.batch
	if request.Mode == Replace && appended.Rows == 0 && appended.RejectedRows > 0 {
		return Appended{}, fault.Bad(fault.StateBadData, "mode=replace: all %d rows were rejected, so table %q is unchanged; the first: %s", appended.RejectedRows, table.Name, appended.Rejected[0].Error)
	}
	if request.Mode == Replace && appended.Rows == 0 && request.ifExists != RemakeTable {
		return Appended{}, fault.Bad(fault.StateBadData, "mode=replace: the body is empty, with no row to write; to empty table %q, use TRUNCATE", table.Name)
	}
	tx.Identify(table.ID, request.Producer)
	if appended.Receipt, err = tx.Commit(ctx); err != nil {
		return Appended{}, err
	}
	if appended.Rows -= batch.Skipped(); appended.Duplicate {
		appended.Result = ingest.Result{}
	} else if table.Keyed() {
		appended.Replaced = max(appended.Rows-batch.Keys(), 0)
	}
	w.counts.rowsIn.Add(appended.Rows)
	return appended, nil
}

// maxProducerBytes bounds a name that is kept for as long as its table.
const maxProducerBytes = 256

// CheckProducer refuses a producer that is not whole. nil is none.
func CheckProducer(producer *Producer) error {
	switch {
	case producer == nil:
	case producer.Name == "" || producer.Seq == 0:
		return fault.Bad(fault.StateBadParameter, "the parameters producer and seq go together, and prev_seq needs both")
	case len(producer.Name) > maxProducerBytes:
		return fault.Bad(fault.StateLimit, "parameter producer: the name is longer than %d bytes", maxProducerBytes)
	}
	return nil
}
