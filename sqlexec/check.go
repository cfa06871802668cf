package sqlexec

import (
	"context"
	"errors"
	"fmt"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/store"
)

// Check brings a table's copy up to date and compares every row with the store's. A copy that
// differs is rebuilt (X4). A table that is gone or attached passes.
func (e *Executor) Check(ctx context.Context, table schema.TableID) error {
	in, err := e.replica.use()
	if err != nil {
		return err
	}
	defer in.users.Done()
	err = in.check(ctx, table)
	if err = in.explain(err); errors.Is(err, ErrReopened) {
		return fmt.Errorf("the executor's copy cannot be read, and is being rebuilt: %w", err)
	}
	return err
}

func (in *instance) check(ctx context.Context, id schema.TableID) error {
	current, err := in.declare(ctx, in.executor.store.Head().Catalog)
	if err != nil || current.copies[id] == nil || current.copies[id].table.Source != nil {
		return err
	}
	snapshot, s, err := in.pinWithSnapshot(ctx, current, current.copies[id])
	if err != nil {
		return err
	}
	defer snapshot.Release()
	defer s.release()
	table := snapshot.Table(id)
	var stored, copied store.Digest
	rows, err := snapshot.Rows(table)
	if err != nil {
		return err
	}
	err = rows.Each(func(id schema.RowID, fields []byte) error {
		stored.Add(id, fields)
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	err = s.Each(ctx, "SELECT "+schema.RowIDColumn+", "+quoteAll(table.ColumnNames())+" FROM "+hidden(table.Table, ""), nil, func(fields []byte) error {
		id, fields := row.Next(fields)
		copied.Add(schema.RowID(row.Int(id)), fields)
		return nil
	})
	if err != nil || stored == copied {
		return err
	}
	in.damaged.Store(true)
	in.failed.Store(true)
	return fmt.Errorf("table %q: the executor's copy (%d rows) differs from the store (%d rows), and is being rebuilt", table.Name, copied.Rows, stored.Rows)
}

// pinWithSnapshot returns a snapshot, and a transaction that sees the table as of it.
func (in *instance) pinWithSnapshot(ctx context.Context, current *declared, copied *tableCopy) (*store.Snapshot, *session, error) {
	copies, _, err := in.lockAt(ctx, current, current.catalog, []schema.TableID{copied.table.ID}, 0)
	if err != nil {
		return nil, nil, err
	}
	defer unlock(copies)
	snapshot := in.executor.store.Acquire()
	if err = ErrRetry; snapshot.Catalog == current.catalog {
		err = in.catchUp(current, copied, snapshot)
	}
	var s *session
	if err == nil {
		s, err = in.begin(current, "", readOnly)
	}
	if err != nil {
		snapshot.Release()
		return nil, nil, err
	}
	return snapshot, s, nil
}
