package node

import (
	"context"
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
	tx, err := w.store.Begin(ctx)
	if err != nil {
		return Appended{}, err
	}
	defer tx.Close()
	return w.load(ctx, tx, table.Table, request)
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
	tx, err := w.store.Begin(ctx, store.Catalog)
	if err != nil {
		return Appended{}, err
	}
	defer tx.Close()
	if defined, err := w.define(ctx, tx, table, request); err != nil {
		return Appended{}, err
	} else if !defined {
		tx.Close()
		return w.appendToExisting(ctx, request)
	}
	appended, err := w.load(ctx, tx, table, request)
	if err != nil {
		return Appended{}, err
	}
	inferred.AddWarnings(&appended.Result)
	appended.Created = inferred.Columns
	return appended, nil
}

func (w *writer) load(ctx context.Context, tx *store.Tx, table *schema.Table, request *AppendRequest) (appended Appended, err error) {
	batch, err := tx.Write(table, request.Mode)
	if err != nil {
		return Appended{}, err
	}
	request.Options.Default = w.executor.Mirror.Defaults(ctx, table, "")
	if batch.TakesColumns() {
		request.Options.Columns = batch.PutColumns
	}
	appended.Result, err = ingest.Read(request.Body, table, request.Options, func(r ingest.Row) error {
		if r.Deleted {
			return batch.Delete(r.Fields)
		}
		return batch.Put(r.Fields, r.Given)
	})
	if err != nil {
		return Appended{}, err
	}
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
