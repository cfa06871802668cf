package node

import (
	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest"
	"tarn/internal/ingest/debezium"
	"tarn/internal/ingest/parse"
)

var errUnchangedInReplace = fault.Bad(fault.StateBadData, "an event leaves a value unchanged, which cannot be filled in "+
	"after a truncate or with mode=replace; send it and those after it in a request of their own")

// readEvents starts a commit, and gives it a body of Debezium's events.
func (w *writer) readEvents(commit *appending, request *AppendRequest) (ingest.Result, error) {
	table, mode := commit.table, request.Mode
	if mode == Upsert && table.Keyed() {
		// A row that gives all its columns is merged as it would be upserted.
		mode = Merge
	}
	options := request.Options
	options.Truncate = func() error {
		if mode == Update || request.Mode == Merge {
			return fault.Bad(fault.StateBadParameter, "a truncate event cannot be merged; leave out mode")
		}
		mode = Replace
		if err := commit.start(mode); err != nil {
			return parse.Fatal(err)
		}
		return nil
	}
	if err := commit.start(mode); err != nil {
		return ingest.Result{}, err
	}
	keys := debezium.Keys{Get: func(key []byte) ([]byte, error) { return w.storedRow(table, key) }}
	return ingest.Read(request.Body, table, options, func(r ingest.Row) error {
		switch {
		case r.HasUnchanged && mode == Replace:
			return errUnchangedInReplace
		case mode != Merge:
			return commit.put(r)
		}
		key, err := row.AppendKey(nil, table, r.Fields)
		if err != nil {
			return err
		}
		return keys.Write(key, r, commit.put)
	})
}

// storedRow returns nil for a key that is absent.
func (w *writer) storedRow(table *schema.Table, key []byte) ([]byte, error) {
	snapshot := w.store.Acquire()
	defer snapshot.Release()
	if stored := snapshot.Table(table.ID); stored != nil {
		return snapshot.Get(nil, stored, key)
	}
	return nil, nil
}
