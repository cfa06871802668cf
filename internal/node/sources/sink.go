package sources

import (
	"bytes"
	"context"

	"tarn/internal/base/column"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/source"
	"tarn/internal/store"
)

// sink takes the changes of one attempt to follow a source.
type sink struct {
	*runner
	position *schema.Position
}

func (s *sink) Position() schema.Position { return *s.position }

func (s *sink) Catalog() *schema.Catalog { return s.config.Store.Head().Catalog }

func (s *sink) TempDir() string { return s.config.Store.TempDir() }

func (s *sink) Begin(ctx context.Context, bytes int64) (source.Tx, error) {
	leave, err := s.config.Admit(ctx, bytes)
	if err != nil {
		return nil, err
	}
	c, err := beginCommit(ctx, s.config.Store, s.source, s.position)
	if err != nil {
		leave()
		return nil, err
	}
	return &transaction{commit: c, sink: s, leave: leave}, nil
}

// transaction is a source.Tx.
type transaction struct {
	*commit
	sink  *sink
	leave func()
	rows  int64
}

var modes = map[source.Mode]store.Mode{source.Upsert: store.Upsert, source.Merge: store.Merge, source.Replace: store.Replace}

func (t *transaction) Write(table *schema.Table, mode source.Mode) (source.Batch, error) {
	written, err := t.tx.Write(table, modes[mode])
	t.turns = append(t.turns, table.ID)
	return batch{written, &t.rows}, err
}

func (t *transaction) Get(table *schema.Table, key []byte) ([]byte, error) {
	snapshot := t.store.Acquire()
	defer snapshot.Release()
	stored := snapshot.Table(table.ID)
	if stored == nil {
		return nil, nil
	}
	fields, err := snapshot.Get(nil, stored, key)
	if fields == nil {
		return nil, err
	}
	return bytes.Clone(row.InLayoutOf(table, stored.Layout, fields)), nil
}

func (t *transaction) Defaults(table *schema.Table) func(column int) ([]byte, error) {
	return t.sink.config.Defaults(t.ctx, table, "")
}

func (t *transaction) Commit(to schema.Position) error {
	if err := t.finish(&to); err != nil {
		return err
	}
	t.sink.countRows(t.rows)
	// Only the one who commits moves a source, but for a new leader.
	next := t.store.Head().SourcePosition(t.sink.source)
	if next == nil || t.store.Role.Follows() {
		return errOvertaken
	}
	t.sink.position = next
	return nil
}

func (t *transaction) Close() {
	t.tx.Close()
	if t.leave != nil {
		t.leave()
		t.leave = nil
	}
}

// batch counts its changes.
type batch struct {
	*store.Batch
	rows *int64
}

func (b batch) count(rows int, err error) error {
	if err == nil {
		*b.rows += int64(rows)
	}
	return err
}

func (b batch) Put(fields []byte, given []bool) error { return b.count(1, b.Batch.Put(fields, given)) }

func (b batch) Delete(fields []byte) error { return b.count(1, b.Batch.Delete(fields)) }

func (b batch) PutColumns(rows column.Batch) (taken bool, err error) {
	if taken, err = b.Batch.PutColumns(rows); taken {
		err = b.count(rows.Len(), err)
	}
	return taken, err
}
