package store

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/semaphore"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/lake"
)

// Catalog stands for the set of tables and views among the turns that Begin takes.
const Catalog schema.TableID = 0

// wholeTurn is the weight of a turn held alone. A shared one weighs 1.
const wholeTurn = 1 << 30

func newTurn() *semaphore.Weighted { return semaphore.NewWeighted(wholeTurn) }

type heldTurn struct {
	turn   *semaphore.Weighted
	weight int64
}

// Tx gathers one commit. It is not safe for concurrent use, and ends with Close.
type Tx struct {
	store *Store
	held  map[schema.TableID]heldTurn
	// definitions holds the sections that change the catalog.
	definitions []byte
	defined     map[schema.TableID]*schema.Table
	created     map[schema.TableID]*tableState
	batches     []*Batch
	proposal    proposal
	// isForViews is set for the commits of materialized views.
	isForViews bool
	// progress holds the sections that end the record of a view or a source.
	progress   []byte
	staysSmall bool
}

// Begin starts a commit. One that depends on any table, or changes the catalog, names every table
// that it reads or writes, and has them to itself from here on (S3). One that names none takes its
// turn when it commits.
func (s *Store) Begin(ctx context.Context, tables ...schema.TableID) (*Tx, error) {
	tx := s.Rehearse()
	tx.proposal.term = s.Role.term.Load()
	if err := s.Role.checkTerm(tx.proposal.term); err != nil {
		return nil, err
	}
	if err := tx.Take(ctx, tables...); err != nil {
		tx.Close()
		return nil, err
	}
	return tx, nil
}

// Rehearse returns a Tx that can only Take turns, which it may on a follower too.
func (s *Store) Rehearse() *Tx { return &Tx{store: s, held: map[schema.TableID]heldTurn{}} }

// Take adds tables to a Tx that holds no turn but the Catalog's.
func (tx *Tx) Take(ctx context.Context, tables ...schema.TableID) error {
	if len(tables) == 0 {
		return nil
	}
	weights := map[schema.TableID]int64{}
	// A kept view has no turn of its own.
	for _, id := range tx.store.Head().Catalog.Beneath(tables) {
		weights[id] = wholeTurn
	}
	return tx.take(ctx, weights)
}

func (tx *Tx) take(ctx context.Context, weights map[schema.TableID]int64) error {
	for _, id := range slices.Sorted(maps.Keys(weights)) {
		turn := tx.store.catalogTurn
		if table := tx.store.Head().Table(id); table != nil {
			turn = table.shared.turn
		} else if id != Catalog {
			continue // It was dropped, which the caller finds out from the head.
		}
		if _, held := tx.held[id]; held {
			continue
		}
		if err := turn.Acquire(ctx, weights[id]); err != nil {
			return err
		}
		tx.held[id] = heldTurn{turn, weights[id]}
	}
	return nil
}

// Close gives the turns back, and discards what was not committed.
func (tx *Tx) Close() {
	for _, held := range tx.held {
		held.turn.Release(held.weight)
	}
	for _, batch := range tx.batches {
		batch.discard()
	}
	tx.held, tx.batches = nil, nil
}

// NewTableID returns an ID for a table that is yet to be created. On a follower it holds until the catalog changes.
func (s *Store) NewTableID() schema.TableID { return schema.TableID(s.lastTable.Add(1)) }

// Create creates a table whose ID is from NewTableID. It finishes the definition.
func (tx *Tx) Create(definition *schema.Table) error {
	if tx.created == nil {
		tx.created = map[schema.TableID]*tableState{}
	}
	tx.created[definition.ID] = newTableState()
	if definition.IsKept() {
		if err := tx.Create(schema.NewState(definition)); err != nil {
			return err
		}
	}
	return tx.Define(definition)
}

// Define creates a table if its ID is 0, and otherwise alters it. It finishes the definition.
func (tx *Tx) Define(definition *schema.Table) error {
	if definition.ID == 0 {
		definition.ID = tx.store.NewTableID()
		return tx.Create(definition)
	}
	if err := lake.CheckColumns(definition.Columns); err != nil {
		return err
	}
	for i := range definition.Indexes {
		if index := &definition.Indexes[i]; index.ID == 0 {
			index.ID = tx.store.NewTableID()
		}
	}
	if tx.defined == nil {
		tx.defined = map[schema.TableID]*schema.Table{}
	}
	tx.defined[definition.ID] = definition
	return tx.appendJSON(defineSection, definition.ID, definition.Indexed())
}

// Drop removes a table.
func (tx *Tx) Drop(table schema.TableID) {
	tx.definitions = appendSection(tx.definitions, dropSection, table, nil)
	if view := tx.store.Head().Table(table); view != nil && view.IsKept() {
		tx.Drop(view.Materialized.State)
	}
}

// SetViews replaces all views.
func (tx *Tx) SetViews(views []*schema.View) error {
	return tx.appendJSON(viewsSection, Catalog, views)
}

// SetEndpoints replaces all endpoints.
func (tx *Tx) SetEndpoints(endpoints []*schema.Endpoint) error {
	return tx.appendJSON(endpointsSection, Catalog, endpoints)
}

func (tx *Tx) appendJSON(tag sectionTag, table schema.TableID, value any) error {
	body, err := json.Marshal(value)
	tx.definitions = appendSection(tx.definitions, tag, table, body)
	return err
}

// SetMarks gives a table that the Tx has created the marks of producers.
func (tx *Tx) SetMarks(table schema.TableID, marks map[string]uint64) {
	for name, mark := range marks {
		tx.definitions = appendMark(tx.definitions, table, name, mark)
	}
}

func appendMark(record []byte, table schema.TableID, producer string, mark uint64) []byte {
	return appendSection(record, markSection, table, append(binary.AppendUvarint(nil, mark), producer...))
}

// Identify makes the commit conditional on a producer's mark for a table that it writes.
func (tx *Tx) Identify(table schema.TableID, producer *Producer) {
	tx.proposal.marked, tx.proposal.producer = table, producer
}

// Commit makes the changes durable and visible, all or none.
func (tx *Tx) Commit(ctx context.Context) (Receipt, error) {
	if err := tx.finishBatches(ctx); err != nil {
		return Receipt{}, Retryable(err)
	}
	p := &tx.proposal
	if err := tx.makeRecord(); err != nil {
		return Receipt{}, err
	} else if len(p.record) == 0 {
		return Receipt{Commit: tx.store.Head().Commit}, nil
	}
	tx.noteLogged()
	if err := tx.checkUnique(); err != nil {
		return Receipt{}, Retryable(err)
	}
	if len(p.indexed) > 0 {
		tx.store.Tiering.mu.Lock()
		defer tx.store.Tiering.mu.Unlock()
		// Even a failed append may come back in a crash, so from here only a manifest frees the files.
		for _, batch := range p.indexed {
			batch.files.release()
		}
		tx.store.Tiering.tidy = false
		tx.store.Compactor.bulkWrites.Add(1)
	}
	return tx.store.propose(p)
}

func (tx *Tx) makeRecord() (err error) {
	p := &tx.proposal
	p.record = tx.definitions
	for _, batch := range tx.batches {
		if p.record, err = batch.appendSection(p.record); err != nil {
			return err
		}
		if batch.files != nil {
			p.indexed = append(p.indexed, batch)
		}
	}
	if p.record = append(p.record, tx.progress...); p.producer != nil {
		p.record = appendMark(p.record, p.marked, p.producer.Name, p.producer.Seq)
	}
	p.sections, err = tx.store.prepare(p.record)
	return Retryable(err)
}

// noteLogged gives each small batch its section's entries. The sections are in the order of the batches.
func (tx *Tx) noteLogged() {
	sections := tx.proposal.sections
	for _, batch := range tx.batches {
		if len(batch.entries) > 0 {
			at := slices.IndexFunc(sections, func(each section) bool { return each.tag == rowsSection })
			batch.logged, sections = sections[at].entries, sections[at+1:]
		}
	}
}

// finishBatches does all that it can before it takes the turns, so that other writes go on.
func (tx *Tx) finishBatches(ctx context.Context) error {
	// A write that could never reach the lake must not be acknowledged.
	if cause := tx.store.Tiering.failure.Load(); cause != nil && errors.Is(*cause, lake.ErrFenced) {
		return unavailable("%w", *cause)
	}
	weights := map[schema.TableID]int64{}
	for _, batch := range tx.batches {
		if err := batch.writeFiles(ctx); err != nil {
			return err
		}
		if weights[batch.table.ID] = 1; batch.bulk || batch.dependent() || batch.weight > sharedUniqueWeight && enforcesAny(batch.table) {
			weights[batch.table.ID] = wholeTurn
		}
		if !batch.bulk {
			if err := tx.awaitRoom(ctx); err != nil {
				return err
			}
		}
	}
	if tx.isForViews {
		clear(weights)
	}
	if err := tx.take(ctx, weights); err != nil {
		return err
	}
	for _, batch := range tx.batches {
		if !batch.current {
			if err := checkStillFits(batch.table, tx.store.Head().Table(batch.table.ID), batch.mode); err != nil {
				return err
			}
		}
		if err := batch.finish(ctx); err != nil {
			return err
		}
		if err := tx.finishSeconds(ctx, batch); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// awaitRoom has a source wait for as long as it takes, where a client is told to come back.
func (tx *Tx) awaitRoom(ctx context.Context) error {
	for {
		err := tx.store.Tiering.awaitRoom(ctx)
		if kind, _ := fault.Classify(err); kind != fault.Overloaded || tx.proposal.resumes == nil {
			return err
		}
	}
}

// checkStillFits lets rows that were decoded before an ALTER TABLE commit after it, if the result
// is as if they had come first.
func checkStillFits(decoded *schema.Table, current *Table, mode Mode) error {
	if current == nil {
		return errDropped(decoded)
	}
	if current.Table == decoded {
		return nil
	}
	fits := current.Options.VersionColumn == decoded.Options.VersionColumn &&
		(current.Layout == decoded.Layout || !dependsOnRows(decoded, mode))
	for _, column := range current.Columns {
		if position := decoded.Position(column.ID); column.NotNull && (position < 0 || !decoded.Columns[position].NotNull) {
			fits = false
		}
	}
	if !fits {
		return fault.New(fault.Conflict, fault.StateConflict, "table %q was altered during the write, and nothing was written; send it again", decoded.Name)
	}
	return nil
}

func errDropped(table *schema.Table) error {
	return fault.New(fault.NotFound, fault.StateUndefinedTable, "table %q was dropped during the write", table.Name)
}
