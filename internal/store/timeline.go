package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/keyindex"
	"tarn/lake"
	"tarn/tail"
)

// timeline publishes one snapshot after the other, and knows which of them are still pinned.
type timeline struct {
	*env
	// headMu is held from a commit's numbering to its publication, and by whoever else publishes.
	headMu    sync.Mutex
	head      atomic.Pointer[Snapshot]
	lastTable atomic.Uint32
	// pinned has the bases that are in use as its keys.
	pinned sync.Map
	feeds  feedBudget
	// viewReaders wait for materialized views.
	viewReaders viewReaders
}

// Head returns the newest snapshot without pinning it: its rows must not be read.
func (l *timeline) Head() *Snapshot { return l.head.Load() }

// LastCommit returns the newest commit once any that is being published has been. A producer's mark
// shows just before its commit does.
func (l *timeline) LastCommit() schema.Commit {
	l.headMu.Lock()
	defer l.headMu.Unlock()
	return l.Head().Commit
}

// Acquire pins the newest snapshot until its Release (S4).
func (l *timeline) Acquire() *Snapshot {
	for {
		if head := l.head.Load(); head.base.tryPin() {
			return head
		}
	}
}

// awaitLimit is how long a reader waits for a commit that it has been told of.
const awaitLimit = 5 * time.Second

// Await returns once commit is published.
func (l *timeline) Await(ctx context.Context, commit schema.Commit) error {
	if l.Head().Commit >= commit {
		return nil
	}
	reached, err := l.waitUntil(ctx, awaitLimit, func(head *Snapshot) bool { return head.Commit >= commit })
	if err == nil && !reached {
		return unavailable("commit %d was not reached in %s: the server is at commit %d",
			commit, awaitLimit, l.Head().Commit)
	}
	return err
}

func (l *timeline) waitUntil(ctx context.Context, limit time.Duration, holds func(*Snapshot) bool) (bool, error) {
	return await(ctx, limit, func() (<-chan struct{}, bool) {
		head := l.Head()
		return head.superseded, holds(head)
	})
}

// await reports whether a condition came to hold within limit. It looks again when changed is closed.
func await(ctx context.Context, limit time.Duration, look func() (changed <-chan struct{}, holds bool)) (bool, error) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for changed, holds := look(); !holds; changed, holds = look() {
		select {
		case <-changed:
		case <-timer.C:
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return true, nil
}

// amend publishes a changed copy of the head.
func (l *timeline) amend(newBase bool, change func(draft *Snapshot)) {
	l.headMu.Lock()
	defer l.headMu.Unlock()
	draft := l.Head().draft()
	change(draft)
	l.publish(draft, newBase)
}

// publish makes a draft the head. The caller holds headMu, and Tiering.mu too if it asks for a new base.
func (l *timeline) publish(draft *Snapshot, newBase bool) {
	if t := l.role.term.Load(); t != nil && t.shared != nil {
		draft.Position = t.shared.Position()
		defer t.shared.Release()
	}
	l.makeHead(draft, newBase)
}

// makeHead is publish for a draft that may lack some of what a cluster's log has stored.
func (l *timeline) makeHead(draft *Snapshot, newBase bool) {
	for _, table := range draft.Tables {
		draft.TailRows += table.active.Len()
		draft.TailBytes += table.active.Bytes()
		for _, sealed := range table.sealed[table.parked.generations:] {
			draft.TailRows += sealed.Len()
			draft.TailBytes += sealed.Bytes()
		}
	}
	if newBase {
		draft.base = l.newBase(draft.Tables)
	}
	previous := l.head.Swap(draft)
	if newBase || previous.Catalog != draft.Catalog {
		l.buildWanted.signal()
	}
	l.viewReaders.serve(draft)
	if previous != nil {
		close(previous.superseded)
		if newBase {
			previous.Release()
		}
	}
}

// base is what snapshots pin: a view of the index and the lake's files that go with it (S5).
type base struct {
	timeline *timeline
	index    *keyindex.View
	lakes    []*lake.Table
	// count includes one for being the head's.
	count atomic.Int64
}

func (l *timeline) newBase(tables []*Table) *base {
	b := &base{timeline: l, index: l.index.View()}
	for _, table := range tables {
		b.lakes = append(b.lakes, table.lake)
		if table.parked.files != nil {
			b.lakes = append(b.lakes, &lake.Table{Files: table.parked.files})
		}
	}
	b.count.Store(1)
	l.pinned.Store(b, nil)
	return b
}

func (b *base) tryPin() bool {
	for count := b.count.Load(); count > 0; count = b.count.Load() {
		if b.count.CompareAndSwap(count, count+1) {
			return true
		}
	}
	return false
}

func (b *base) unpin() {
	if b.count.Add(-1) > 0 {
		return
	}
	if err := b.index.Close(); err != nil {
		b.timeline.config.Logger.Error("release a view of the key index", "cause", err)
	}
	b.timeline.pinned.Delete(b)
}

func (l *timeline) pinnedTables() (tables []*lake.Table) {
	for pinned := range l.pinned.Range {
		tables = append(tables, pinned.(*base).lakes...)
	}
	return tables
}

// prepare decodes a record and reads what it names, so that applying it cannot fail.
func (l *timeline) prepare(record []byte) ([]section, error) {
	sections, err := decodeRecord(record)
	for _, section := range sections {
		if section.bulk == nil {
			continue
		}
		for _, info := range section.bulk.Files {
			file, err := l.lake.OpenFile(info)
			if err != nil {
				return nil, err
			}
			section.bulk.files = append(section.bulk.files, file)
		}
	}
	return sections, err
}

// apply adds the next commit, which is durable, to a draft (S2).
func (l *timeline) apply(draft *Snapshot, sections []section) {
	draft.Commit++
	for i := range sections {
		switch section := &sections[i]; section.tag {
		case defineSection:
			draft.define(section.definition)
			l.noteTable(section.table)
			for _, index := range section.definition.Indexes {
				l.noteTable(index.ID)
			}
		case dropSection:
			position, _ := draft.position(section.table)
			draft.Tables[position].Version.End(draft.Commit)
			draft.Tables[position].shared.feed.stop()
			draft.Tables = slices.Delete(draft.Tables, position, position+1)
			draft.recatalog(draft.Catalog.Views)
		case viewsSection:
			draft.recatalog(section.views)
		case endpointsSection:
			draft.Catalog = draft.Catalog.WithEndpoints(draft.Commit, section.endpoints)
		case sourcesSection:
			draft.setSources(section.sources)
		case positionSection:
			draft.advance(section.advance)
		case rowsSection:
			before := draft.Table(section.table).Version
			table := draft.change(section.table)
			var last schema.RowID
			for i := range section.entries {
				last = max(last, section.entries[i].ID)
			}
			table.shared.noteRow(last)
			table.active = table.active.Append(draft.Commit, section.entries)
			// A commit that has altered the table too is a gap in the feed.
			if before != table.Version {
				table.shared.feed.add(&l.feeds, before, table.Version, section.entries)
			}
		case filesSection:
			draft.change(section.table).addFiles(draft.Commit, section.bulk)
		case attachSection:
			draft.change(section.table).attach(draft.Commit, section.attached)
		case markSection:
			draft.Table(section.table).shared.marks.set(section.producer, section.mark)
		case progressSection:
			l.applyProgress(draft, section.table, section.progress)
		}
	}
	draft.endOutdated(draft.Commit)
}

// noteTable keeps an ID that was logged from being given out again. On a follower, drafts take IDs meanwhile.
func (l *timeline) noteTable(id schema.TableID) {
	for last := l.lastTable.Load(); uint32(id) > last && !l.lastTable.CompareAndSwap(last, uint32(id)); {
		last = l.lastTable.Load()
	}
}

// change gives a table of a draft its next version.
func (s *Snapshot) change(id schema.TableID) *Table {
	table := s.edit(id)
	if table.Version.Commit != s.Commit {
		table.Version.End(s.Commit)
		table.Version = &version.Version{Commit: s.Commit}
	}
	return table
}

func (s *Snapshot) define(definition *schema.Table) {
	if position, exists := s.position(definition.ID); exists {
		s.change(definition.ID).Table = definition
	} else {
		s.Tables = slices.Insert(s.Tables, position, &Table{
			Table: definition, Version: &version.Version{Commit: s.Commit}, lake: &lake.Table{Through: s.Commit}, shared: newTableState(),
		})
	}
	s.recatalog(s.Catalog.Views)
}

func (s *Snapshot) recatalog(views []*schema.View) {
	s.Catalog = s.Catalog.Next(s.Commit, s.definitions(), views)
}

func (s *Snapshot) definitions() []*schema.Table {
	definitions := make([]*schema.Table, 0, len(s.Tables))
	for _, table := range s.Tables {
		if !table.IsState {
			definitions = append(definitions, table.Table)
		}
	}
	return definitions
}

// addFiles relies on the table's tail being empty, unless the write resets the table.
func (t *Table) addFiles(commit schema.Commit, bulk *bulkWrite) {
	if bulk.Reset {
		t.lake, t.sealed, t.parked, t.active = &lake.Table{}, nil, parking{}, tail.View{}
	}
	t.lake = t.lake.Changed(commit, bulk.files, bulk.ended)
	t.shared.noteRow(bulk.LastRow)
}
