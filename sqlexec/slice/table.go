package slice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/internal/base/wait"
	"tarn/internal/store"
)

// ErrDropped means that a Table is of no more use. The Set gives out a new one.
var ErrDropped = errors.New("its slices were dropped")

var errTooManyFields = errors.New("the queries of its table read more than 64 columns between them")

// Table is all that is kept for one definition of a table: fields, layouts, and what scans derive from them.
type Table struct {
	Definition *schema.Table

	set *Set
	*progress
	// used is when it was last held, and grown when a request last asked for a sample or for a layout's new field.
	used, grown atomic.Int64
	// far has the Fields that have had a far time.
	far atomic.Uint64
	// lock guards the follower.
	lock *wait.Lock
	follower

	// sampling guards samples.
	sampling chan struct{}
	samples  map[int]knownSample
	// sampledAt is one more than the table's last row ID at its first sample, or 0.
	sampledAt atomic.Int64

	// mu guards the rest. fields is replaced, not changed.
	mu           sync.Mutex
	fields       atomic.Pointer[[]*Field]
	asked        []*Layout
	dictionaries []*Dictionary
	derived      map[string]Derived
	// clutteredSince is when the table was first seen to be cluttered. Only upkeep uses it.
	clutteredSince version.Instant
}

// Derived is something that scans work out from a table's dictionaries, and share.
type Derived interface{ Bytes() int64 }

// Field returns the field of some columns. That of several must be coded.
func (t *Table) Field(coded bool, positions ...int) (*Field, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fields := *t.fields.Load()
	for _, f := range fields {
		if (f.Dictionary != nil) == coded && slices.Equal(f.positions, positions) {
			return f, nil
		}
	}
	if len(fields) == maxFields {
		return nil, errTooManyFields
	}
	f := &Field{ID: len(fields), positions: positions}
	if coded {
		f.Dictionary = t.newDictionary()
	}
	t.fields.Store(new(append(slices.Clip(fields), f)))
	return f, nil
}

// newDictionary needs t.mu.
func (t *Table) newDictionary() *Dictionary {
	t.dictionaries = append(t.dictionaries, newDictionary(t.set.config.Bytes/3))
	return t.dictionaries[len(t.dictionaries)-1]
}

// Derive returns what is kept under a name, and has create make it the first time. It is given a dictionary
// of its own to use.
func (t *Table) Derive(name string, create func(*Dictionary) Derived) Derived {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.derived[name] == nil {
		t.derived[name] = create(t.newDictionary())
	}
	return t.derived[name]
}

// Layout returns the layout with a partition and the first of these orders that there is one for, or else
// a new one with the first. Without any, every order will do.
func (t *Table) Layout(partition *Field, orders ...*Field) *Layout {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.asked {
		if l.Partition == partition && (len(orders) == 0 || slices.Contains(orders, l.Order)) {
			return l
		}
	}
	l := &Layout{Partition: partition, table: t, from: math.MaxInt64}
	if len(orders) > 0 {
		l.Order = orders[0]
	}
	t.asked = append(t.asked, l)
	return l
}

// askedFor lists the layouts, loaded or not.
func (t *Table) askedFor() []*Layout {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.asked
}

func (t *Table) fieldsIn(set Fields) []*Field {
	return slices.DeleteFunc(slices.Clone(*t.fields.Load()), func(f *Field) bool { return !set.has(f.ID) })
}

func (t *Table) unfit() (unfit Fields) {
	for _, f := range *t.fields.Load() {
		if f.isUnfit() {
			unfit |= f.Bit()
		}
	}
	return unfit
}

// sharedBytes is the size of all but the layouts.
func (t *Table) sharedBytes() (bytes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, d := range t.dictionaries {
		bytes += d.bytes.Load()
	}
	for name, d := range t.derived {
		bytes += int64(len(name)) + d.Bytes()
	}
	return bytes
}

// keptFor is how long slices outlast their last use, and how long clutter is put up with.
const keptFor = 30 * time.Minute

// hasExpired reports a table that has long been unused, or long been cluttered. Fields and dictionaries only grow,
// so they may be full of values that have been deleted, and of what queries no longer ask for.
func (t *Table) hasExpired(now version.Instant) bool {
	cluttered := t.unfit() != 0 || len(*t.fields.Load()) == maxFields || t.sharedBytes() > t.set.config.Bytes/2
	if cluttered && t.clutteredSince == 0 {
		t.clutteredSince = now
	}
	return time.Duration(now-min(version.Instant(t.used.Load()), cmp.Or(t.clutteredSince, now))) > keptFor
}

// hasOutgrownLayouts reports a table whose partitions were chosen when it had a small part of its rows.
func (t *Table) hasOutgrownLayouts() bool {
	then := t.sampledAt.Load()
	return then != 0 && then < tellingRows && t.lastRow() > max(8*then, tellingRows)
}

// lastRow is at least the number of the table's rows.
func (t *Table) lastRow() int64 {
	if current := t.set.config.Store.Head().Table(t.Definition.ID); current != nil {
		return int64(current.LastRow())
	}
	return 0
}

// Dropped reports that the table is of no more use.
func (t *Table) Dropped() bool { return t.dropped.Load() }

func (t *Table) acquire(ctx context.Context) error { return t.lock.Acquire(ctx) }

func (t *Table) release() { t.lock.Release() }

// quickChanges is how many changed rows a request takes in itself. That cannot be stopped, and the files of
// an attached table may be far away.
func (t *Table) quickChanges() uint64 {
	if t.Definition.External != nil {
		return 0
	}
	return 20_000
}

// Hold locks tables, which are in the order of their IDs, and brings them to the snapshot that it returns (L1).
// The caller must call Release, and release the snapshot. read lists them, and any others that the caller will read.
func (s *Set) Hold(ctx context.Context, tables []*Table, read []schema.TableID) (*store.Snapshot, error) {
	// A wait for a materialized view comes before the locks, which the readers of other tables need too.
	snapshot, err := s.config.Store.AcquireFor(ctx, read)
	if err != nil {
		return nil, err
	}
	for i, t := range tables {
		if err := t.acquire(ctx); err != nil {
			snapshot.Release()
			Release(tables[:i])
			return nil, err
		}
		t.used.Store(int64(version.Now()))
	}
	if slices.ContainsFunc(tables, func(t *Table) bool { return t.commit > snapshot.Commit }) {
		snapshot.Release()
		if snapshot, err = s.config.Store.AcquireFor(ctx, read); err != nil {
			Release(tables)
			return nil, err
		}
	}
	for i := 0; i < len(tables) && err == nil; i++ {
		err = s.advance(tables[i], snapshot, tables[i].quickChanges())
	}
	if errors.Is(err, errMuch) {
		// The work goes on if the caller gives up, or else it might never be done.
		outcome, done := make(chan error), ctx.Done()
		s.workers.Go(func() {
			select {
			case outcome <- s.catchUp(tables, snapshot):
			case <-done:
				Release(tables)
				snapshot.Release()
			}
		})
		select {
		case err = <-outcome:
		case <-done:
			return nil, context.Cause(ctx)
		}
	}
	if err != nil {
		Release(tables)
		snapshot.Release()
		return nil, err
	}
	return snapshot, nil
}

// Guard returns a function to defer around the reading of tables. That turns a panic into an error, and drops
// them, since a slice may be half changed. A failure to read a chunk that lies on disk is such a panic.
func Guard(tables []*Table, err *error) func() {
	before := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(before)
		if cause := recover(); cause != nil {
			*err = fmt.Errorf("%w, after a panic: %v", ErrDropped, cause)
			for _, t := range tables {
				t.dropped.Store(true)
				t.set.config.Logger.Error("reading slices failed", "table", t.Definition.Name, "cause", cause,
					"stack", string(debug.Stack()))
				t.set.workers.Go(func() { t.set.dropOnceFree(t) })
			}
		}
	}
}

// Release unlocks the tables that Hold has locked.
func Release(tables []*Table) {
	for _, t := range tables {
		t.release()
	}
}

// catchUp is advance for a caller that can wait. It drops a table that is quicker to load anew.
func (s *Set) catchUp(tables []*Table, snapshot *store.Snapshot) error {
	for _, t := range tables {
		if err := s.advance(t, snapshot, t.maxChanges()); errors.Is(err, errMuch) {
			s.drop(t, nil)
			return ErrDropped
		} else if err != nil {
			return err
		}
	}
	return nil
}

// advance needs the table's lock. It drops a table that cannot follow.
func (s *Set) advance(t *Table, snapshot *store.Snapshot, limit uint64) error {
	err := ErrDropped
	if !t.Dropped() {
		err = t.advance(s.life, t, snapshot, limit)
	}
	if err == nil {
		t.publish()
	}
	if err == nil || errors.Is(err, errMuch) {
		return err
	}
	s.drop(t, err)
	return ErrDropped
}
