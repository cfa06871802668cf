package node

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/ingest/arrow"
	"tarn/internal/node/access"
	"tarn/internal/store"
	"tarn/sqlexec/write"
)

// IfExists says what an ingest does with a table that is there.
type IfExists string

// RemakeTable gives the table the stream's rows and columns, and keeps as much of its definition as those allow.
const (
	KeepTable   IfExists = ""
	RefuseTable IfExists = "refuse"
	RemakeTable IfExists = "remake"
)

// Ingest is the terms of an Arrow stream for a table. A follower sends them to its leader as JSON.
type Ingest struct {
	Table    string    `json:"table"`
	Mode     Mode      `json:"mode,omitempty"`
	Create   bool      `json:"create,omitempty"`
	IfExists IfExists  `json:"if_exists,omitempty"`
	Key      []string  `json:"key,omitempty"`
	Producer *Producer `json:"producer,omitempty"`
	// MaxBytes bounds the stream once it is decompressed. A leader goes by its own.
	MaxBytes int64 `json:"-"`
}

// Ingested describes an ingest that was acknowledged.
type Ingested struct {
	Rows      int64         `json:"rows"`
	Commit    schema.Commit `json:"commit"`
	Duplicate bool          `json:"duplicate"`
	Mark      uint64        `json:"mark,omitempty"`
}

// Ingest writes an Arrow stream in one commit. A follower passes it on by forward, unless that is nil.
func (n *Node) Ingest(caller *Caller, terms Ingest, stream io.Reader, forward Forwarder) (Ingested, error) {
	if err := caller.Require(access.Writer, "an ingest"); err != nil {
		return Ingested{}, err
	}
	ctx, done := caller.context()
	defer done()
	body := &forwardedStream{from: stream}
	var end *forwardOutcome
	err := n.onLeader(ctx, caller, forward, func(leader *NotLeader) (err error) {
		end, err = body.send(ctx, forward, leader, caller.Principal, terms)
		return err
	})
	switch {
	case errors.Is(err, errLeads):
		return n.ingestHere(caller, terms, body.reader())
	case err != nil:
		return Ingested{}, err
	}
	n.AwaitForwarded(end.Commit)
	return Ingested{Rows: end.Rows, Commit: end.Commit, Duplicate: end.Duplicate, Mark: end.Mark}, nil
}

func (n *Node) ingestHere(caller *Caller, terms Ingest, stream io.Reader) (Ingested, error) {
	request := &AppendRequest{Table: []byte(terms.Table), Body: stream, Mode: terms.Mode, Key: terms.Key, Producer: terms.Producer}
	request.Options.ContentType, request.Options.MaxBytes = arrow.MediaTypes[0], terms.MaxBytes
	head := n.store.Head()
	if terms.IfExists == RefuseTable && head.Catalog.View(terms.Table) != nil {
		return Ingested{}, errTableExists(terms.Table)
	}
	// Only an ingest that does define a table needs the admin token.
	table := head.Find(request.Table)
	request.Create = terms.Create && table == nil || terms.IfExists != KeepTable && table != nil
	if request.ifExists = terms.IfExists; table != nil {
		if err := request.meet(table); err != nil {
			return Ingested{}, err
		}
	}
	if request.Create {
		if err := caller.Require(access.Admin, "an ingest that defines a table"); err != nil {
			return Ingested{}, err
		}
	}
	appended, err := n.Upload(caller, request, -1)
	return Ingested{Rows: appended.Rows, Commit: appended.Commit, Duplicate: appended.Duplicate, Mark: appended.Mark}, err
}

// meet settles what can be known of a table that exists, before the stream is read.
func (r *AppendRequest) meet(table *store.Table) error {
	if r.ifExists == KeepTable {
		return nil
	}
	if duplicate, err := r.isDuplicate(table); duplicate || err != nil {
		r.Create, r.Key = false, nil
		return err
	} else if r.ifExists == RefuseTable {
		return errTableExists(table.Name)
	}
	var start bytes.Buffer
	var columns []schema.Field
	err := arrow.Values(io.TeeReader(r.Body, &start), func(given []schema.Field) error {
		columns = given
		return nil
	}, nil)
	r.Body = io.MultiReader(&start, r.Body)
	isLacking := func(name string) bool {
		return !slices.ContainsFunc(columns, func(column schema.Field) bool { return schema.Fold(column.Name) == schema.Fold(name) })
	}
	if r.Key == nil && table.Keyed() && !slices.ContainsFunc(table.KeyNames(), isLacking) {
		r.Key = table.KeyNames()
	}
	isSame := func(a, b schema.Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) }
	if slices.EqualFunc(columns, table.Fields(), isSame) && slices.Equal(r.Key, table.KeyNames()) {
		r.Create, r.Mode = false, Replace
	}
	return err
}

func (r *AppendRequest) isDuplicate(table *store.Table) (bool, error) {
	if r.Producer == nil {
		return false, nil
	}
	return r.Producer.Check(table.Mark(r.Producer.Name))
}

func errTableExists(name string) error {
	return fault.New(fault.Conflict, fault.StateDuplicateTable, "a table or view named %q already exists; append to it, or replace it", name)
}

// define has tx, which holds the catalog's turn, create a table. It reports false if the rows are for the one that is there.
func (w *writer) define(ctx context.Context, tx *store.Tx, table *schema.Table, request *AppendRequest) (defined bool, err error) {
	old := w.store.Head().Find(request.Table)
	switch {
	case old == nil && w.store.Head().Catalog.View(table.Name) == nil:
		return true, tx.Define(table)
	case old == nil, request.ifExists == KeepTable:
		return false, nil
	}
	if err := tx.Take(ctx, old.ID); err != nil {
		return false, err
	}
	old = w.store.Head().Table(old.ID)
	if duplicate, err := request.isDuplicate(old); duplicate || err != nil {
		return false, err
	} else if request.ifExists == RefuseTable {
		return false, errTableExists(old.Name)
	} else if err := w.checkReplaceable(ctx, old.Table); err != nil {
		return false, err
	}
	if tx.Drop(old.ID); request.Producer != nil {
		// prev_seq has been checked, and the new table has no mark until this commit.
		request.Producer = &Producer{Name: request.Producer.Name, Seq: request.Producer.Seq}
	}
	err = tx.Define(table)
	tx.SetMarks(table.ID, old.Producers())
	return true, err
}

// checkReplaceable refuses what DROP TABLE would, and a table that takes no writes.
func (w *writer) checkReplaceable(ctx context.Context, table *schema.Table) error {
	if err := table.CheckWritable(); err != nil {
		return err
	}
	drop, err := sqltext.Lex(nil, []byte("DROP TABLE "+schema.Quote(table.Name)))
	if err != nil {
		return err
	}
	var t write.Transaction
	t.Add(write.Step{Statement: drop})
	_, err = w.executor.Writer.Catalog(ctx, &t)
	return err
}

// ReadArrow gives open the columns of an Arrow stream, such as one of parameters, and visit each row, valid during the call.
func ReadArrow(stream io.Reader, open func([]schema.Field) error, visit func(fields []byte) error) error {
	return arrow.Values(stream, open, visit)
}
