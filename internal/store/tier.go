package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/keyindex"
	"tarn/lake"
	"tarn/tail"
)

// Tiering moves the tail into the lake. One round seals the tail, writes it as files, installs a manifest
// that names them, updates the index and trims the log (S6).
type Tiering struct {
	*env
	timeline *timeline
	indexer  *indexer
	// failure is why the last round left the backlog as it was, or nil.
	failure atomic.Pointer[error]

	// mu is held while the lake's tables or the index change. It guards the fields below it.
	mu sync.Mutex
	// tiered is the commit of the manifest. tidy is false while the manifest lacks a compaction,
	// or unused files remain.
	tiered schema.Commit
	tidy   bool
}

// Checkpoint moves every commit so far into the lake, and tries damaged tables again. It fails for one
// whose commits can only be parked, after it has moved the others'.
func (t *Tiering) Checkpoint() error {
	for _, table := range t.timeline.Head().Tables {
		if last := table.shared.rebuildFailure.Load(); last != nil {
			table.shared.rebuildFailure.CompareAndSwap(last, &rebuildFailure{cause: last.cause})
		}
	}
	err := t.round()
	for _, table := range t.timeline.Head().Tables {
		if table.parked.files != nil {
			err = errors.Join(err, table.checkIndexed())
		}
	}
	return err
}

// Pin keeps a manifest that has every commit so far, with its files, until Release. Writes go on meanwhile.
func (t *Tiering) Pin() (*lake.Pin, error) {
	needed := t.timeline.Head().Commit
	err := t.round()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tiered < needed {
		return nil, cmp.Or(err, errLeaderChanged)
	}
	return t.lake.Pin(), nil
}

// drain empties a table's tail. Another table's failure does not matter to it.
func (t *Tiering) drain(id schema.TableID) error {
	for !t.timeline.Head().Table(id).isTiered() {
		err := t.round()
		table := t.timeline.Head().Table(id)
		if table.isTiered() {
			break
		}
		if err = cmp.Or(err, table.checkIndexed(), t.role.CheckLeads()); err != nil {
			return err
		}
	}
	return nil
}

// backlogWait is how long a writer waits for tiering before it is told to come back.
const backlogWait = 5 * time.Second

func (t *Tiering) hasRoom(head *Snapshot) bool {
	return head.TailRows < t.config.BacklogRows && head.TailBytes < t.config.TailBytes
}

func (t *Tiering) awaitRoom(ctx context.Context) error {
	if t.hasRoom(t.timeline.Head()) {
		return nil
	}
	t.roundWanted.signal()
	if cause := t.failure.Load(); cause != nil {
		return unavailable("the backlog is full and cannot be moved to the lake: %w", *cause)
	}
	room, err := t.timeline.waitUntil(ctx, backlogWait, t.hasRoom)
	if err == nil && !room {
		return fault.New(fault.Overloaded, fault.StateOverloaded,
			"%d rows are waiting to move to the lake; retry shortly, or raise --backlog", t.timeline.Head().TailRows)
	}
	return err
}

// due starts a round early enough that writers do not meet the bound while it runs.
func (t *Tiering) due(head *Snapshot) bool {
	return head.TailRows > 0 && (head.TailRows >= t.config.BacklogRows/4 || head.TailBytes >= t.config.TailBytes/4)
}

func (t *Tiering) run(ctx context.Context) {
	timer := time.NewTimer(t.config.TierEvery)
	defer timer.Stop()
	if t.lake.NeedsRepair() {
		timer.Reset(0)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-t.roundWanted:
			// Sealed rows count towards the backlog, so a signal may be from before the last round's end.
			if head := t.timeline.Head(); !t.due(head) && !head.hasUnindexed() && !t.index.Damaged() {
				continue
			}
		}
		delay := t.config.TierEvery
		switch err := t.round(); {
		case errors.Is(err, errTailStays):
			t.failure.Store(&err)
			t.config.Logger.Error("tiering failed and will be tried again; acknowledged writes are safe in the log",
				"cause", err)
			_ = wait.For(ctx, retryPause)
			timer.Reset(0)
			continue
		case err != nil:
			// The backlog has moved, so writers need not know (S7).
			t.config.Logger.Error("a part of tiering failed and will be tried again; writes go on", "cause", err)
			if t.timeline.Head().hasUnindexed() {
				delay = min(delay, retryPause)
			}
		}
		t.failure.Store(nil)
		timer.Reset(delay)
	}
}

// round mends the index and tiers the tail.
func (t *Tiering) round() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.roundLocked()
}

func (t *Tiering) roundLocked() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = t.role.halt(cause)
		}
	}()
	if err := t.role.Halted(); err != nil {
		return err
	}
	sound := !t.index.Damaged()
	err = errors.Join(t.indexer.mend(), t.tier())
	if sound && t.index.Damaged() {
		err = errors.Join(t.indexer.mend(), t.tier())
	}
	return Retryable(err)
}

// errTailStays marks the failures of a round that leave the backlog as it is.
var errTailStays = errors.New("move the tail into the lake")

// After a failure of tier, the sealed generations wait for the next round.
func (t *Tiering) tier() error {
	term := t.role.term.Load()
	if term == nil {
		return nil
	}
	// This comes before the first seal, so that the round's announcement proves that no other leader
	// was writing what it lists (M2).
	if term.shared != nil && !term.listed {
		if err := t.lake.TakeOver(); err != nil {
			return fmt.Errorf("%w: %w", errTailStays, err)
		}
		term.listed = true
	}
	head := t.timeline.Head()
	unparks := slices.ContainsFunc(head.Tables, (*Table).canUnpark)
	if head.Commit == t.tiered && t.tidy && !unparks && !term.logHasGrown() {
		return t.lake.Expire(t.config.Retention)
	}
	t.tidy = false
	// This comes first too, since it may be what makes room on a full disk.
	expireErr := t.lake.Expire(t.config.Retention)
	installed, err := t.moveTail(term)
	if err != nil {
		err = fmt.Errorf("%w: %w", errTailStays, err)
	}
	if installed == nil {
		return errors.Join(err, expireErr)
	}
	err = errors.Join(err, t.contain(func() error { return t.lake.Publish(installed, t.config.Retention) }))
	// Files may go only now that the manifest covers every bulk write, since the log names theirs.
	spared, collectErr := t.lake.Collect(t.timeline.pinnedTables())
	err = errors.Join(err, collectErr, t.lake.Expire(t.config.Retention))
	t.tidy = err == nil && !spared
	return err
}

func (t *Tiering) moveTail(term *term) (installed *lake.Manifest, err error) {
	sealed, manifest, err := t.seal(term)
	if err != nil {
		return nil, err
	}
	defer sealed.Release()
	var releases []func()
	var updates []*keyindex.Update
	indexed := sealed.Commit
	for i, table := range sealed.Tables {
		sealed.keepOldRows(table)
		if len(table.sealed) == 0 {
			continue
		}
		if table.IndexFailed() {
			writer := t.lake.NewWriter(parkedColumns(table), parkedStamp)
			defer writer.Discard()
			if manifest.Parts[i].Rows, err = table.park(writer); err != nil {
				return nil, err
			}
			// Recovery takes Marks.Tiered to mean that the log has all that the index lacks.
			releases, indexed = append(releases, writer.Release), 0
			continue
		}
		files := newBulkFiles(t.env, table.Table)
		defer files.discard()
		if err := t.contain(func() error { return sealed.writeSealed(table, files) }); err != nil {
			return nil, fmt.Errorf("table %q: %w", table.Name, err)
		}
		manifest.Parts[i].Rows = table.lake.Changed(table.sealed[len(table.sealed)-1].Commit(), files.files, files.ended)
		releases = append(releases, files.release)
		if table.Keyed() {
			updates, files.update.Through = append(updates, files.update), manifest.Parts[i].Rows.Through
		}
	}
	// Files that no manifest can name are discarded, or failing rounds would fill the disk.
	err = t.lake.Install(manifest)
	if err == nil || errors.Is(err, lake.ErrInDoubt) {
		term.unusedSeal = 0 // A manifest may have its number.
		for _, release := range releases {
			release()
		}
	}
	if err == nil && term.shared != nil {
		err = t.announce(term, manifest)
	}
	if err != nil {
		return nil, err
	}
	if err := t.indexer.applyTiered(indexed, updates); err != nil {
		return manifest, err
	}
	clearErr := t.indexer.clearAbsent(t.timeline.Head())
	t.publishTiered(manifest)
	t.stats.Rounds.Add(1)
	return manifest, errors.Join(clearErr, term.log.Trim(manifest.Commit))
}

// seal starts a new generation of every tail, and returns the manifest that is to hold the old.
func (t *Tiering) seal(term *term) (*Snapshot, *lake.Manifest, error) {
	t.timeline.headMu.Lock()
	defer t.timeline.headMu.Unlock()
	if err := t.role.checkTerm(term); err != nil {
		return nil, nil, err
	}
	position, err := term.seal()
	if err != nil {
		return nil, nil, err
	}
	draft := t.timeline.Head().draft()
	draft.seal()
	manifest := &lake.Manifest{
		Database: t.database, Commit: draft.Commit, CatalogVersion: draft.Catalog.Version,
		LastTable: schema.TableID(t.timeline.lastTable.Load()), Views: draft.Catalog.Views, Endpoints: draft.Catalog.Endpoints,
		Sources: draft.Catalog.Sources, Positions: draft.positions, Erasures: draft.erasures, LogPosition: position,
	}
	for _, table := range draft.Tables {
		manifest.Parts = append(manifest.Parts, lake.Part{
			Definition: table.Table, Version: table.Version.Commit, LastRow: table.LastRow(),
			Marks: table.shared.marks.current(), Rows: table.lake, Progress: table.Progress,
		})
	}
	t.timeline.publish(draft, false)
	return t.timeline.Acquire(), manifest, nil
}

// announce needs mu, so that no bulk write comes between a seal and its manifest (M2).
func (t *Tiering) announce(term *term, manifest *lake.Manifest) error {
	t.timeline.headMu.Lock()
	defer t.timeline.headMu.Unlock()
	return term.writeNote(note{Installed: *manifest.LogPosition}, &term.announced)
}

func (s *Snapshot) seal() {
	for _, table := range s.Tables {
		if table.active.Len() > 0 {
			edited := s.edit(table.ID)
			edited.sealed, edited.active = table.generations(), tail.View{}
		}
	}
}

func (s *Snapshot) writeSealed(table *Table, files *bulkFiles) error {
	if err := table.checkIndexed(); err != nil {
		return err
	}
	changes, err := s.changesAfter(table, table.sealed, 0)
	if err != nil {
		return err
	}
	files.ended = changes.ended
	slices.SortFunc(changes.added, func(a, b *tail.Entry) int { return cmp.Compare(a.ID, b.ID) })
	for _, entry := range changes.added {
		if err := files.addToLake(entry.Tombstone, entry.ID, row.Fields(table.Table, entry.Row)); err != nil {
			return err
		}
	}
	if table.Keyed() {
		if err := putNewest(files.update, table.sealed); err != nil {
			return err
		}
	}
	return files.finish()
}

// putNewest writes each key's newest entry.
func putNewest(update *keyindex.Update, generations []tail.View) error {
	var entries []*tail.Entry
	for _, generation := range generations {
		for _, entry := range generation.After(0) {
			if newest(generations, entry.Key) == entry {
				entries = append(entries, entry)
			}
		}
	}
	sortByKey(entries)
	for _, entry := range entries {
		if err := update.Put(entry.Key, entryRow(entry)); err != nil {
			return err
		}
	}
	return update.Finish()
}

// publishTiered swaps the sealed generations for the lake and the index that hold them (S5).
func (t *Tiering) publishTiered(manifest *lake.Manifest) {
	t.tiered = manifest.Commit
	t.timeline.amend(true, func(draft *Snapshot) {
		draft.erasures = manifest.Erasures
		for _, part := range manifest.Parts {
			if table := draft.edit(part.Definition.ID); table != nil {
				table.lake, table.parked.files = splitParked(part.Rows)
				table.sealed = slices.Concat(table.sealed[table.sealedThrough(part.Rows.Through):])
				table.parked.generations = table.sealedThrough(manifest.Commit)
				table.shared.marks.adopt(part.Marks)
			}
		}
	})
}
