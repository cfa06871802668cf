package slice

import (
	"cmp"
	"context"
	"math/bits"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// load is one scan of a table by DuckDB, which fills slices of one layout. It builds a layout of its own,
// brings that up to date, and then hands over the slices.
type load struct {
	follower
	set    *Set
	table  *Table
	target *Layout
	own    *Layout
	// known has a copy of each of the target's slices from when the load began, and idle says which may be evicted.
	known map[*slice]int
	state []slice
	idle  time.Duration
	// widens is set if the load only adds fields to the rows that the target has.
	widens bool
	added  Fields
	// fewTexts has the fields that may have a shortcut.
	fewTexts Fields

	// room is for the slices, and rowBytes is what one field of one row is taken to need.
	room     int64
	rowBytes float64
	// shared is the size of the table's dictionaries before the scan. What they gain is taken from room.
	shared int64
	// partial is set if some slice was left out for lack of room.
	partial bool
}

// guessedRowBytes is for a first load. Codes take one or two bytes, and times and floats eight.
const guessedRowBytes = 3

// newLoad needs the table's lock.
func newLoad(target *Layout) *load {
	t := target.table
	own := &Layout{Partition: target.Partition, Order: target.Order, table: t, from: target.from, used: target.used}
	own.fields = target.fields&^t.unfit() | own.Partition.Bit() | own.Order.Bit()
	if own.slices = make([]*slice, 1); own.Partition != nil {
		own.slices = make([]*slice, maxSlices)
	}
	j := &load{set: t.set, table: t, target: target, own: own}
	j.known, j.state = map[*slice]int{}, make([]slice, len(own.slices))
	j.idle, j.rowBytes = restFactor*target.loadTime, cmp.Or(target.rowBytes, guessedRowBytes)
	j.layouts, j.builder.chunkRows = []*Layout{own}, t.set.config.ChunkRows
	for number := range j.state {
		j.state[number].from = absent
	}
	for number, s := range target.slices {
		if s != nil {
			j.known[s], j.state[number] = number, slice{fields: s.fields, from: s.from, used: s.used}
			if own.Order != nil && s.isUntidy(j.builder.chunkRows) {
				j.state[number].from = absent
			}
		}
	}
	if j.added, j.widens = j.lacking(); j.widens {
		j.borrow()
	}
	return j
}

func (j *load) sharedGrowth() int64 { return j.table.sharedBytes() - j.shared }

// request asks the replica for the table's rows, unless its definition has changed.
func (t *Table) request() (replica.Request, error) {
	head, ids := t.set.config.Store.Head(), []schema.TableID{t.Definition.ID}
	if current := head.Table(ids[0]); current == nil || current.Revision != t.Definition.Revision {
		return replica.Request{}, ErrDropped
	}
	// A board waits for its slices, and hardly needs the copy once it has them.
	return replica.Request{Catalog: head.Catalog.Part(ids, nil), Tables: ids, IsUrgent: true}, nil
}

func (j *load) run(ctx context.Context) error {
	request, err := j.table.request()
	if err != nil {
		return err
	}
	if j.fewTexts, err = j.table.fewTexts(ctx, j.own.fields); err != nil {
		return err
	}
	request.WithIDs = !j.widens
	read, err := j.set.config.Replica.Use(ctx, request, func(session *instance.Session) error {
		if err := j.searchFarTimes(ctx, session); err != nil {
			return err
		} else if j.widens {
			return j.widen(ctx, session)
		}
		counts, err := j.census(ctx, session)
		if err != nil {
			return err
		}
		if condition, params, some := j.choose(counts); some {
			return j.scan(ctx, session, condition, params)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !j.widens {
		j.version, j.commit, j.ids = read.Versions[0], read.Commit, read.IDs[0]
		if err := j.tidy(); err != nil {
			return err
		}
	}
	return j.handOver(ctx)
}

// pendingShare is the part of the budget that a load's rows may take before they are packed.
const pendingShare = 16

// scan encodes on one goroutine, and packs on another.
func (j *load) scan(ctx context.Context, session *instance.Session, condition string,
	params map[string]any) (err error) {
	j.shared = j.table.sharedBytes()
	selected, query, err := j.selectIn(ctx, session, j.own.fields)
	if err != nil {
		return err
	}
	const blocks = 8
	free, filled := make(chan *block, blocks), make(chan *block, blocks)
	for range blocks {
		free <- &block{}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		defer fault.Recover(&err)
		return j.pack(filled, free)
	})
	// The packing has to end after a panic too.
	defer func() {
		close(filled)
		err = cmp.Or(group.Wait(), err)
	}()
	rows, err := session.Query(ctx, query+" WHERE "+condition, params)
	if err != nil {
		return err
	}
	defer rows.Close()
	return rows.EachBatch(func(batch column.Batch) error {
		select {
		case b := <-free:
			if err := b.encode(batch, selected); err != nil {
				return err
			}
			filled <- b
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
}

// pageRows is how many rows of a slice a load gathers in one piece of memory.
const pageRows = 64

// pack stops if the rows turn out not to fit, and leaves a better guess of their size.
func (j *load) pack(filled <-chan *block, free chan<- *block) error {
	own, width := j.own, 1+bits.OnesCount64(uint64(j.own.fields))
	maxValues := int(j.set.config.Bytes / pendingShare / 8)
	var pending, packed, bytes, spilled int
	// Pages are used again, since fresh memory costs more than all the rest.
	var spare [][]int64
	rowsInPage := min(pageRows, j.builder.chunkRows)
	seal := func(s *slice) {
		pending, spare = pending-len(s.filled)*rowsInPage*width, append(spare, s.filled...)
		open := s.pending
		s.pending = nil
		for _, c := range s.seal(&j.builder, own.Order) {
			s.Chunks, packed, bytes = append(s.Chunks, c), packed+c.Len, bytes+c.bytes
		}
		s.pending = open
	}
	turnPage := func(s *slice) {
		s.filled, s.pending, pending = append(s.filled, s.pending), nil, pending+len(s.pending)
		if (len(s.filled)+1)*rowsInPage > j.builder.chunkRows {
			seal(s)
		}
		if last := len(spare) - 1; last >= 0 {
			s.pending, spare = spare[last][:0], spare[:last]
		} else {
			s.pending = make([]int64, 0, rowsInPage*width)
		}
	}
	for b := range filled {
		own.add(b, rowsInPage, turnPage)
		free <- b
		if pending > maxValues {
			for _, s := range own.slices {
				if s != nil && len(s.filled) > 0 {
					seal(s)
				}
			}
		}
		added := j.sharedGrowth()
		if int64(bytes-spilled)+added <= j.room {
			continue
		}
		for _, s := range own.slices {
			if s != nil {
				freed, swap := j.set.spill(s.Chunks)
				swap(s)
				spilled += freed
			}
		}
		if int64(bytes-spilled)+added > j.room*3/4 {
			j.rowBytes = max(j.rowBytes, float64(int64(bytes)+added)/float64(max(packed, 1)*width)) * 9 / 8
			return ErrNoRoom
		}
	}
	return nil
}

// tidy works on two goroutines.
func (j *load) tidy() error {
	// Merging takes three words for each row, besides the new chunks.
	maxMerged := int(float64(j.room/2) / (24 + j.rowBytes*float64(1+bits.OnesCount64(uint64(j.own.fields)))))
	var workers errgroup.Group
	for first := range 2 {
		workers.Go(func() (err error) {
			defer fault.Recover(&err)
			defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
			b := builder{chunkRows: j.builder.chunkRows}
			for number := first; number < len(j.own.slices); number += 2 {
				if s := j.own.slices[number]; s != nil && s.from != absent {
					s.tidy(&b, j.own.Order, maxMerged)
				}
			}
			return nil
		})
	}
	return workers.Wait()
}

// handOver catches up twice, so that the table is held only for the few commits that came during the first time.
func (j *load) handOver(ctx context.Context) error {
	snapshot := j.set.config.Store.Acquire()
	err := j.advance(ctx, j.table, snapshot, j.maxChanges())
	if snapshot.Release(); err != nil {
		return err
	}
	t, target, held := j.table, j.target, []*Table{j.table}
	if snapshot, err = j.set.Hold(ctx, held); err != nil {
		return err
	}
	defer snapshot.Release()
	defer Release(held)
	if err := j.advance(ctx, t, snapshot, j.maxChanges()); err != nil {
		return err
	}
	if t.version == nil {
		t.version, t.commit, t.ids = j.version, j.commit, j.ids
	}
	if target.searched |= j.own.fields; target.slices == nil {
		target.slices, t.layouts = j.own.slices, append(t.layouts, target)
		target.owners, target.foundPages = j.own.owners, j.own.foundPages
		return nil
	}
	for number, s := range j.own.slices {
		if s != nil && s.from == absent {
			continue
		}
		if old := target.slices[number]; old != nil {
			if old.end(); s != nil {
				s.used = old.used
			}
		}
		if target.slices[number] = s; target.owners != nil {
			target.ownAll(&t.builder, number, s)
		}
	}
	return nil
}
