package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/keyindex"
	"tarn/lake"
	"tarn/tail"
)

func (f *Follower) applyNote(body []byte) error {
	var n note
	if err := json.Unmarshal(body, &n); err != nil {
		return err
	}
	if n.Installed != 0 {
		f.announced.Store(n.Installed)
		f.wake.signal()
	}
	if n.Sealed {
		f.timeline.amend(false, (*Snapshot).seal)
	}
	return nil
}

// run swaps manifests in while commits go on being applied. It also runs a term's first
// round, and one when the log is full.
func (f *Follower) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		}
		// What else can fail in a round, Tiering.run reports.
		err := f.CatchUp()
		if failure := f.tiering.round(); errors.Is(failure, errTailStays) {
			err = errors.Join(err, failure)
		}
		if err != nil && ctx.Err() == nil {
			f.config.Logger.Error("the lake could not be brought up to the log, which will be tried again", "cause", err)
			_ = wait.For(ctx, retryPause)
			f.wake.signal()
		}
	}
}

// CatchUp swaps in the last manifest that has been announced. A node must do so before it leads.
func (f *Follower) CatchUp() error {
	if f.announced.Load() == 0 {
		return nil
	}
	f.tiering.mu.Lock()
	defer f.tiering.mu.Unlock()
	return f.adoptAnnounced()
}

func (f *Follower) readManifest(position uint64) (*lake.Manifest, error) {
	var known []*lake.Table
	for _, table := range f.timeline.Head().Tables {
		known = append(known, table.lake)
	}
	return f.lake.Follow(position, known)
}

// adoptAnnounced is a follower's half of a tiering round: the index takes in the sealed generations
// that the manifest holds, and the manifest's files replace them (S5). It needs Tiering.mu.
func (f *Follower) adoptAnnounced() error {
	position := f.announced.Load()
	if position == 0 {
		return nil
	}
	manifest, err := f.readManifest(position)
	if err != nil {
		return err
	}
	if f.index.Damaged() {
		if err := f.indexer.reset(); err != nil {
			return err
		}
	}
	for _, part := range manifest.Parts {
		if err := f.rollBackToParked(part); err != nil {
			return err
		}
	}
	head := f.timeline.Acquire()
	defer head.Release()
	var updates []*keyindex.Update
	marks := keyindex.Marks{Tiered: manifest.Commit, Tables: map[schema.TableID]schema.Commit{}}
	for _, part := range manifest.Parts {
		table := head.Table(part.Definition.ID)
		if table == nil {
			continue
		}
		table.shared.feed.keepOldRows(head, table)
		tiered := table.sealed[:table.sealedThrough(part.Rows.Through)]
		if len(tiered) > 0 && table.Keyed() && !table.unindexed {
			update := f.index.NewUpdate(table.ID)
			defer update.Discard()
			if err := putNewest(update, tiered); err != nil {
				return err
			}
			updates, marks.Tables[table.ID] = append(updates, update), part.Rows.Through
		}
	}
	if err := f.index.Apply(updates, marks); err != nil {
		return err
	}
	clearErr := f.indexer.clearAbsent(f.timeline.Head())
	f.tiering.publishTiered(manifest)
	f.announced.CompareAndSwap(position, 0)
	return clearErr
}

// Reload starts over from the newest manifest if that is past position, and returns where the log
// goes on. It is for a follower that cannot get any further.
func (f *Follower) Reload(position tail.Position) (tail.Position, error) {
	f.tiering.mu.Lock()
	defer f.tiering.mu.Unlock()
	newest, err := f.lake.NewestPosition()
	if err != nil || tail.Position(newest) <= position {
		return position, err
	}
	manifest, err := f.readManifest(newest)
	if err != nil {
		return position, fmt.Errorf("reload from the lake: %w", err)
	}
	draft, err := f.timeline.snapshotOf(manifest)
	if err != nil {
		return position, fmt.Errorf("reload from the lake: %w", err)
	}
	f.timeline.headMu.Lock()
	draft.succeed(f.timeline.Head())
	f.backdate(f.timeline.Head())
	f.indexer.publishLoaded(draft, nil)
	f.timeline.headMu.Unlock()
	f.tiering.tiered = manifest.Commit
	f.announced.Store(0)
	f.indexer.mendLoaded()
	return tail.Position(newest), nil
}

// succeed keeps what has not changed since an earlier head, and ends the other versions as early
// as they can have ended.
func (s *Snapshot) succeed(head *Snapshot) {
	sameCatalog := s.Catalog.Version == head.Catalog.Version
	if sameCatalog {
		s.Catalog = head.Catalog
	}
	for _, old := range head.Tables {
		table := s.Table(old.ID)
		if table != nil && table.Version.Commit == old.Version.Commit {
			table.Version = old.Version
		} else {
			old.Version.End(head.Commit + 1)
		}
		old.shared.feed.stop(&head.base.timeline.feeds)
		if table == nil {
			continue
		}
		old.shared.noteRow(table.LastRow())
		old.shared.mu.Lock()
		old.shared.producers = table.shared.producers
		old.shared.mu.Unlock()
		table.shared = old.shared
		if sameCatalog {
			table.Table = old.Table
		}
	}
}
