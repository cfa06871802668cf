package write

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cespare/xxhash/v2"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/store"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// trial is one run of a transaction's steps in the replica, which hands their net effect to the store.
// In the replica, a row that the trial has inserted has ID 0, and one that it has updated has its ID negated.
type trial struct {
	writer  *Writer
	ctx     context.Context
	catalog *schema.Catalog
	// steps are the transaction's from first on. Those before reported are held to their outcomes, and failed
	// is the one that is running. All three count from the start of the transaction.
	steps                   []Step
	first, reported, failed int
	// lastReader has the index in steps of the last one that depends on each table's rows.
	lastReader map[schema.TableID]int
	// settings are those of the step that is running.
	settings instance.Settings
	session  *instance.Session
	tx       *store.Tx
	targets  []*target
	written  Written
}

// target is a table that a trial writes.
type target struct {
	table *schema.Table
	batch *store.Batch
	// ended holds the IDs of the stored rows that the trial has replaced or deleted. Those that it has updated
	// in the replica are added by endUpdated.
	ended *roaring64.Bitmap
	// pending is set while the replica has new rows that the batch lacks.
	pending bool
	// rekeyed is set if a row has lost its key, so that a new row does not replace it.
	rekeyed bool
	// observed is set if the new rows were shown to the user or to a later statement.
	observed bool
}

const rowID = schema.RowIDColumn

func (t *trial) run(end Ending) (_ Written, err error) {
	request := replica.Request{Catalog: t.catalog, Zone: t.steps[0].Zone, Mode: instance.ReadWrite}
	request.Tables, t.lastReader = tablesRead(t.steps)
	// A run that is rolled back takes the turns too, since two that changed one row of the replica would conflict.
	turns := slices.Clone(request.Tables)
	for i := range t.steps {
		if c := t.steps[i].change; c.Table != nil && len(request.Tables) > 0 {
			if turns = append(turns, c.Table.ID); t.lastReader[c.Table.ID] > i || needsRealUpdate(c) {
				request.Whole = append(request.Whole, c.Table.ID)
			}
		}
	}
	lone, c := len(t.steps) == 1 && t.reported == 0 && end != Continue, t.steps[0].change
	empties := lone && c.EmptiesTable() && c.Table.Options.VersionColumn == 0
	// A fill can take minutes, so it comes before the turns. A follower is refused those.
	if len(request.Tables) > 0 && !empties && !t.writer.store.Role.Follows() {
		if err := t.writer.replica.Prepare(t.ctx, request); err != nil {
			return Written{}, err
		}
	}
	if t.tx, err = t.writer.store.Begin(t.ctx, turns...); err != nil {
		return Written{}, err
	}
	defer t.tx.Close()
	if empties {
		err = t.emptyTable(c.Table)
	} else {
		err = t.writer.inReplica(t.ctx, request, func(s *instance.Session) error {
			t.session = s
			return instance.WithoutExcerpt(t.runSteps())
		})
	}
	switch {
	case err != nil, end == Continue:
		return Written{}, err
	case end == RollBack:
		return Written{Commit: t.writer.store.Head().Commit}, nil
	}
	return t.commit()
}

// emptyTable needs no replica, and takes a time that does not depend on the table's size.
func (t *trial) emptyTable(table *schema.Table) (err error) {
	snapshot := t.writer.store.Acquire()
	defer snapshot.Release()
	if snapshot.Catalog != t.catalog {
		return instance.ErrRetry
	}
	if t.written.Rows, err = snapshot.Count(snapshot.Table(table.ID)); err == nil && t.written.Rows > 0 {
		_, err = t.tx.Write(table, store.Replace)
	}
	t.steps[0].Rows = t.written.Rows
	return err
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

func (t *trial) runSteps() error {
	// What a query saw of plain inserts is what will be committed, whatever others write meanwhile.
	dependent := false
	for i := range t.steps {
		t.failed = t.first + i
		step, c, reported := &t.steps[i], t.steps[i].change, t.failed < t.reported
		if reported && c.Table == nil && (!dependent || unsteady(c)) {
			continue
		}
		dependent = dependent || c.Table != nil && (len(c.Plan.Tables) > 0 || unsteady(c))
		before, result, shown := t.written.Rows, &digester{}, reported && step.Returned
		if !reported && step.Sink != nil && (c.Table == nil || c.Returning.Len() > 0) {
			result.sink, shown = step.Sink, true
		}
		if err := t.runStep(i, result.open, shown); err != nil {
			return err
		}
		if rows := t.written.Rows - before; !reported {
			step.Rows, step.Returned, step.digest = rows, shown, result.sum
		} else if rows != step.Rows || result.sum != step.digest {
			return errOutcomeChanged
		}
	}
	t.failed = -1
	for _, target := range t.targets {
		if err := t.collect(target); err != nil {
			return err
		}
	}
	return nil
}

// runStep gives sink the rows that a step returns, and is told whether the client sees them.
func (t *trial) runStep(i int, sink instance.Sink, shown bool) error {
	step, c := &t.steps[i], t.steps[i].change
	t.settings = instance.Settings{Params: c.Params(step.Params), Zone: step.Zone}
	if err := t.session.SetZone(step.Zone); err != nil {
		return err
	}
	if c.Table == nil {
		return t.session.Stream(t.ctx, c.Body.String(), t.settings.Params, sink)
	}
	index := slices.IndexFunc(t.targets, func(known *target) bool { return known.table == c.Table })
	if index < 0 {
		batch, err := t.tx.Write(c.Table, store.Upsert)
		if err != nil {
			return err
		}
		index, t.targets = len(t.targets), append(t.targets, &target{table: c.Table, batch: batch, ended: roaring64.New()})
	}
	into, readLater := t.targets[index], t.lastReader[c.Table.ID] > i
	into.observed = into.observed || readLater || shown
	switch {
	case step.Load != nil && readLater:
		return fault.Unsupported("a transaction cannot read or update table %q after a COPY into it; COMMIT first", c.Table.Name)
	case step.Load != nil:
		return t.load(step.Load, into)
	case c.Verb == sqltext.Insert:
		return t.insert(c, into, readLater, sink)
	}
	return t.modify(c, into, readLater, sink)
}

// digester sums up the rows of a result, and passes them to sink unless that is nil.
type digester struct {
	sink   instance.Sink
	writer format.Writer
	sum    uint64
}

func (d *digester) open(columns []schema.Field) (_ format.Writer, err error) {
	if d.sink != nil {
		d.writer, err = d.sink(columns)
	}
	return d, err
}

func (d *digester) Write(fields []byte) error {
	d.sum += xxhash.Sum64(fields)
	if d.writer == nil {
		return nil
	}
	return d.writer.Write(fields)
}

func (d *digester) Close() error {
	if d.writer == nil {
		return nil
	}
	return d.writer.Close()
}

// collect hands the batch what the statements so far have left in the replica.
func (t *trial) collect(into *target) error {
	if into.pending && (!into.table.Keyed() || into.rekeyed) {
		if err := t.endUpdated(into); err != nil {
			return err
		}
	}
	into.ended.Remove(0)
	if !into.ended.IsEmpty() && (!into.table.Keyed() || into.rekeyed) {
		if err := into.batch.DeleteRows(into.ended); err != nil {
			return err
		}
	}
	into.ended.Clear()
	if !into.pending {
		return nil
	}
	into.pending = false
	return t.session.Each(t.ctx, "SELECT * EXCLUDE ("+rowID+") FROM "+replica.Copy(into.table)+" WHERE "+rowID+" <= 0", nil, into.put)
}

// endUpdated ends the stored rows that have been updated in the copy.
func (t *trial) endUpdated(into *target) error {
	query := "SELECT " + rowID + " FROM " + replica.Copy(into.table) + " WHERE " + rowID + " < 0"
	return t.session.Each(t.ctx, query, nil, func(fields []byte) error {
		into.end(row.Int(row.At(fields, 0)))
		return nil
	})
}

func (into *target) put(fields []byte) error { return into.batch.Put(fields, nil) }

// end reports whether the row had yet to be ended.
func (into *target) end(id int64) bool { return into.ended.CheckedAdd(uint64(max(id, -id))) }
