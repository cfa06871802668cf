package sqlexec

import (
	"context"
	"errors"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/store"
)

// Written describes a statement that is not a query.
type Written struct {
	// Rows counts the rows written or deleted, and Inserted those of them that INSERT gave.
	Rows, Inserted int64
	Commit         schema.Commit
	// Returned is set if the sink was given the rows of a RETURNING clause.
	Returned bool
}

// Transaction is statements whose changes to rows make one commit.
type Transaction struct {
	Statements []sqltext.Statement
	Settings
	// Returning takes the rows that the last statement returns, if it is not nil.
	Returning Sink
	// RollBack leaves the commit out.
	RollBack bool
}

// Write runs a transaction (X3). The results of the queries in it are dropped.
func (e *Executor) Write(ctx context.Context, transaction Transaction) (Written, error) {
	if written, err := e.writePoint(ctx, transaction); !errors.Is(err, errNeedsDuckDB) {
		return written, err
	}
	return e.write(ctx, e.store.Head().Catalog, transaction)
}

func (e *Executor) write(ctx context.Context, catalog *schema.Catalog, transaction Transaction) (Written, error) {
	t := &trial{ctx: ctx, params: respellParams(transaction.Params), zone: transaction.Zone}
	var read, targets []schema.TableID
	for _, statement := range transaction.Statements {
		c, err := e.analyseChange(ctx, catalog, statement)
		if err != nil {
			return Written{}, err
		}
		if c.plan.onCatalog {
			return Written{}, fault.Unsupported("a query of the catalog is not supported between BEGIN and COMMIT")
		}
		if t.changes, read = append(t.changes, c), append(read, c.plan.Tables...); c.table != nil {
			targets = append(targets, c.table.ID)
		}
		if c.readsTarget() {
			read = append(read, c.table.ID)
		}
	}
	slices.Sort(read)
	read = slices.Compact(read)
	var turns []schema.TableID
	if len(read) > 0 {
		turns = slices.Concat(targets, read)
	}
	var err error
	if t.tx, err = e.store.Begin(ctx, turns...); err != nil {
		return Written{}, err
	}
	defer t.tx.Close()
	if len(t.changes) == 1 && t.changes[0].emptiesTable() && t.changes[0].table.Options.VersionColumn == 0 {
		err = e.emptyTable(t, catalog)
	} else {
		err = e.try(t, catalog, read, transaction)
	}
	if err != nil || transaction.RollBack {
		return Written{Commit: e.store.Head().Commit}, err
	}
	return t.commit()
}

func (e *Executor) try(t *trial, catalog *schema.Catalog, read []schema.TableID, transaction Transaction) error {
	release, err := e.admit(t.ctx, &e.writes)
	if err != nil {
		return err
	}
	defer release()
	_, err = e.inReplica(t.ctx, catalog, read, transaction.Zone, readWrite, func(s *session) error {
		t.session = s
		return withoutExcerpt(t.run(transaction.Returning))
	})
	return err
}

// emptyTable needs no trial, and takes a time that does not depend on the table's size.
func (e *Executor) emptyTable(t *trial, catalog *schema.Catalog) (err error) {
	table := t.changes[0].table
	if t.written.Rows, err = e.countRows(catalog, table); err == nil && t.written.Rows > 0 {
		_, err = t.tx.Write(table, store.Replace)
	}
	return err
}

func (e *Executor) countRows(catalog *schema.Catalog, table *schema.Table) (int64, error) {
	snapshot := e.store.Acquire()
	defer snapshot.Release()
	if snapshot.Catalog != catalog {
		return 0, ErrRetry
	}
	return snapshot.Count(snapshot.Table(table.ID))
}

func (t *trial) commit() (Written, error) {
	for _, target := range t.targets {
		if target.observed {
			target.batch.RefuseLate()
		}
	}
	receipt, err := t.tx.Commit(t.ctx)
	if err != nil {
		return Written{}, err
	}
	for _, target := range t.targets {
		t.written.Rows -= target.batch.Skipped()
	}
	t.written.Commit, t.written.Inserted = receipt.Commit, min(t.written.Inserted, t.written.Rows)
	return t.written, nil
}
