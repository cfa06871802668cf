package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tarn/internal/base/schema"
	"tarn/keyindex"
	"tarn/lake"
	"tarn/tail"
)

// note is what a leader tells its followers of a tiering round, as JSON.
type note struct {
	// Sealed means that the commits before this note are to go into a manifest.
	Sealed bool `json:"sealed,omitempty"`
	// Installed is the position of the seal whose manifest is now in force.
	Installed uint64 `json:"installed,omitempty"`
}

// writeNote returns the note's position, or nil on a single node. It needs headMu.
func (s *Store) writeNote(n note) (position *uint64, err error) {
	if s.member == nil {
		return nil, nil
	}
	body, err := json.Marshal(n)
	if err != nil {
		return nil, err
	}
	err = termLog{s.member}.with(func(log tail.SharedLog) error {
		err := log.Note(body)
		position = new(uint64(log.Position()))
		return err
	})
	return position, err
}

// announce needs lakeMu, so that no bulk write comes between a seal and its manifest (M2).
func (s *Store) announce(manifest *lake.Manifest) error {
	if s.member == nil {
		return nil
	}
	s.headMu.Lock()
	defer s.headMu.Unlock()
	position, err := s.writeNote(note{Installed: *manifest.LogPosition})
	if t := s.currentTerm(); t != nil && err == nil {
		t.announced = tail.Position(*position)
	}
	return err
}

// writeSeal uses the seal of a round that failed again, if nothing has come since. Otherwise the
// retries would use up what room a full log has left for notes.
func (s *Store) writeSeal() (position *uint64, err error) {
	t := s.currentTerm()
	if t != nil && t.unusedSeal != 0 && t.unusedSeal == t.log.Position() {
		return new(uint64(t.unusedSeal)), nil
	}
	if position, err = s.writeNote(note{Sealed: true}); t != nil && err == nil {
		t.unusedSeal = tail.Position(*position)
	}
	return position, err
}

// install gives up the seal once a manifest may have its number.
func (s *Store) install(manifest *lake.Manifest) error {
	err := s.lake.Install(manifest)
	if t := s.currentTerm(); t != nil && (err == nil || errors.Is(err, lake.ErrInDoubt)) {
		t.unusedSeal = 0
	}
	return err
}

// logHasGrown is true even without a commit if a full log has taken only some pieces of one.
func (s *Store) logHasGrown() bool {
	t := s.currentTerm()
	return t != nil && t.log.Position() != t.announced
}

func (s *Store) followNote(body []byte) error {
	var n note
	if err := json.Unmarshal(body, &n); err != nil {
		return err
	}
	if n.Installed != 0 {
		s.member.announced.Store(n.Installed)
		signal(s.member.wake)
	}
	if n.Sealed {
		s.headMu.Lock()
		defer s.headMu.Unlock()
		draft := s.Head().draft()
		draft.seal()
		s.publish(draft, false)
	}
	return nil
}

// adoptUntil swaps manifests in while commits go on being applied. It also runs a term's first
// round, and one when the log is full.
func (s *Store) adoptUntil(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.member.wake:
		}
		// What else can fail in a round, tierUntil reports.
		err := s.CatchUp()
		if failure := s.round(); errors.Is(failure, errTailStays) {
			err = errors.Join(err, failure)
		}
		if err != nil && ctx.Err() == nil {
			s.config.Logger.Error("the lake could not be brought up to the log, which will be tried again", "cause", err)
			pause(ctx, retryPause)
			signal(s.member.wake)
		}
	}
}

// CatchUp swaps in the last manifest that has been announced. A node must do so before it leads.
func (s *Store) CatchUp() error {
	if s.member.announced.Load() == 0 {
		return nil
	}
	s.lakeMu.Lock()
	defer s.lakeMu.Unlock()
	return s.adoptAnnounced()
}

func (s *Store) readManifest(position uint64) (*lake.Manifest, error) {
	var known []*lake.Table
	for _, table := range s.Head().Tables {
		known = append(known, table.lake)
	}
	return s.lake.Follow(position, known)
}

// adoptAnnounced is a follower's half of a tiering round: the index takes in the sealed generations
// that the manifest holds, and the manifest's files replace them (S5). It needs lakeMu.
func (s *Store) adoptAnnounced() error {
	position := s.member.announced.Load()
	if position == 0 {
		return nil
	}
	manifest, err := s.readManifest(position)
	if err != nil {
		return err
	}
	if s.index.Damaged() {
		if err := s.resetIndex(); err != nil {
			return err
		}
	}
	for _, part := range manifest.Parts {
		if err := s.rollBackToParked(part); err != nil {
			return err
		}
	}
	head := s.Acquire()
	defer head.Release()
	var updates []*keyindex.Update
	marks := keyindex.Marks{Tiered: manifest.Commit, Tables: map[schema.TableID]schema.Commit{}}
	for _, part := range manifest.Parts {
		table := head.Table(part.Definition.ID)
		if table == nil {
			continue
		}
		head.settleFeed(table)
		if tiered := table.sealed[:table.sealedThrough(part.Rows.Through)]; len(tiered) > 0 && table.Keyed() && !table.unindexed {
			update := s.index.NewUpdate(table.ID)
			defer update.Discard()
			if err := putNewest(update, tiered); err != nil {
				return err
			}
			updates, marks.Tables[table.ID] = append(updates, update), part.Rows.Through
		}
	}
	if err := s.index.Apply(updates, marks); err != nil {
		return err
	}
	clearErr := s.clearAbsent(s.Head())
	s.publishTiered(manifest)
	s.member.announced.CompareAndSwap(position, 0)
	return clearErr
}

// sealedThrough counts the sealed generations that end by commit.
func (t *Table) sealedThrough(commit schema.Commit) int {
	if later := slices.IndexFunc(t.sealed, func(generation tail.View) bool { return generation.Commit() > commit }); later >= 0 {
		return later
	}
	return len(t.sealed)
}

// Reload starts over from the newest manifest if that is past position, and returns where the log
// goes on. It is for a follower that cannot get any further.
func (s *Store) Reload(position tail.Position) (tail.Position, error) {
	s.lakeMu.Lock()
	defer s.lakeMu.Unlock()
	newest, err := s.lake.NewestPosition()
	if err != nil || tail.Position(newest) <= position {
		return position, err
	}
	manifest, err := s.readManifest(newest)
	if err != nil {
		return position, fmt.Errorf("reload from the lake: %w", err)
	}
	draft, err := s.snapshotOf(manifest)
	if err != nil {
		return position, fmt.Errorf("reload from the lake: %w", err)
	}
	s.noteTable(manifest.LastTable)
	s.headMu.Lock()
	draft.succeed(s.Head())
	s.backdate(s.Head())
	s.publishLoaded(draft, nil)
	s.headMu.Unlock()
	s.tiered = manifest.Commit
	s.member.announced.Store(0)
	s.mendLoaded()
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
		if old.shared.feed.stop(&head.base.store.feeds); table == nil {
			continue
		}
		old.shared.noteRow(table.LastRow())
		old.shared.mu.Lock()
		old.shared.producers = table.shared.producers
		old.shared.mu.Unlock()
		if table.shared = old.shared; sameCatalog {
			table.Table = old.Table
		}
	}
}
