package view

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/internal/store"
)

// catchUp is a view's work on its own goroutine: from its last commit, in pieces that are committed, until it is near
// enough to the head to be live.
type catchUp struct {
	*kept
	ctx context.Context
	// own has the view's last commit.
	own *store.Snapshot
	// mode is Replace until the first commit of a view that is built anew.
	mode        store.Mode
	isStarted   bool
	done, total int64
	savedAt     time.Time
}

const (
	// saveEvery bounds the work that a kill undoes.
	saveEvery = 2 * time.Second
	// patience is how many failures in a row a view's readers wait through.
	patience  = 3
	lastPause = time.Minute
)

// run returns once the view can be live, or the context has ended.
func (v *kept) run(ctx context.Context) {
	anew := false
	for failures := 0; ctx.Err() == nil; {
		rounds, err := v.catchUp(ctx, anew)
		if err == nil {
			return
		}
		// Its operators may have been left in the middle of a batch.
		v.unpin()
		v.program = nil
		if rounds > 0 {
			anew, failures = false, 0
		}
		wasAnew := anew
		anew = errors.Is(err, errAstray) || errors.Is(err, errClockBack)
		if anew && !wasAnew || ctx.Err() != nil {
			continue
		}
		if failures++; failures >= patience || isRefusal(err) {
			v.keeper.logger.Error("a materialized view cannot be brought up to date, which will be tried again", "view", v.keeper.nameOf(v.id), "cause", err)
			v.keeper.markBroken(ctx, v.id, err)
		}
		_ = wait.For(ctx, pauseAfter(failures))
	}
}

func pauseAfter(failures int) time.Duration {
	return min(50*time.Millisecond<<(2*min(failures, 10)), lastPause)
}

// catchUp counts the rounds that it has finished.
func (v *kept) catchUp(ctx context.Context, anew bool) (rounds int, err error) {
	defer fault.Recover(&err)
	c := &catchUp{kept: v, ctx: ctx, own: v.keeper.Store.Acquire(), isStarted: true, savedAt: time.Now()}
	defer func() { c.own.Release() }()
	for ; ; rounds++ {
		if isNear, err := c.round(anew && rounds == 0); isNear || err != nil {
			return rounds, err
		}
	}
}

// round takes in all that the sources have now, and reports whether they have changed little meanwhile.
func (c *catchUp) round(anew bool) (isNear bool, err error) {
	c.keeper.watchSources(c.own, c.id)
	target := c.keeper.Store.Acquire()
	defer target.Release()
	if err := c.prepare(target, anew); err != nil {
		return false, err
	}
	p := c.program
	if err := p.tick(c.setClock(), c.endPiece); err != nil {
		return false, err
	}
	for i := 0; !c.isStarted && i < len(p.starts); i++ {
		p.starts[i]()
	}
	c.isStarted = true
	for i, s := range p.sources {
		if err := cmp.Or(c.takeIn(s, &c.saved[i], target), p.state.err); err != nil {
			return false, err
		}
	}
	if err := p.tick(c.setClock(), c.endPiece); err != nil {
		return false, err
	}
	if err := c.save(&schema.Progress{IsWhole: true}); err != nil {
		return false, err
	}
	return !slices.ContainsFunc(c.saved, func(at position) bool {
		sets, isWhole := c.own.Table(at.table.ID).ChangeSets(at.table.Version)
		return !isWhole || countChanges(sets) > maxLiveChanges/2
	}), nil
}

// prepare compiles the view if it must, and finds out where it is.
func (c *catchUp) prepare(target *store.Snapshot, anew bool) (err error) {
	view := target.Table(c.id)
	if view == nil {
		return store.ErrOvertaken
	}
	isAltered := func(s *source) bool { return target.Table(s.table.ID).Revision != s.table.Revision }
	if c.program == nil || slices.ContainsFunc(c.sources(), isAltered) {
		if c.program, err = c.keeper.compile(c.ctx, target.Catalog, view.Table); err != nil {
			return err
		}
	}
	if view.Progress != c.stored {
		c.unpin()
	}
	p := c.program
	c.setOwn(target)
	c.stored, p.ctx, p.state.relieve, p.sink.keepsResolved = view.Progress, c.ctx, c.relieve, false
	stored := cmp.Or(c.stored, &schema.Progress{})
	if stored.At.After(c.now) {
		c.now = stored.At
	}
	anew = anew || stored.IsTorn || stored.Plan != p.plan.Sum64() || view.IndexFailed() || p.state.table.IndexFailed()
	if c.saved == nil && !anew {
		if err := c.findPositions(target); errors.Is(err, errAstray) {
			anew = true
		} else if err != nil {
			return err
		}
	}
	if anew {
		c.startAnew(target)
	}
	return nil
}

func (c *catchUp) setOwn(snapshot *store.Snapshot) {
	snapshot.Retain()
	c.own.Release()
	c.own = snapshot
	c.program.use(snapshot)
}

func (c *catchUp) findPositions(target *store.Snapshot) (err error) {
	c.saved = make([]position, len(c.sources()))
	for i, s := range c.sources() {
		at, read := &c.saved[i], c.stored.Read[s.table.ID]
		at.moveTo(target, s.table.ID)
		if bitmap, has := c.stored.Held[s.table.ID]; has {
			at.held = roaring64.New()
			err = at.held.UnmarshalBinary(bitmap)
		} else if read != at.table.Version.Commit {
			if at.held, err = target.RowsAt(at.table, read); err == nil && at.held == nil {
				err = errAstray
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *catchUp) startAnew(target *store.Snapshot) {
	c.unpin()
	c.saved = make([]position, len(c.sources()))
	for i, s := range c.sources() {
		c.saved[i].moveTo(target, s.table.ID)
		c.saved[i].held = roaring64.New()
	}
	c.isStarted, c.program.state.isWhole, c.program.state.isEmpty = false, true, true
	if c.stored != nil {
		c.mode = store.Replace
	}
}

// takeIn brings the view to a snapshot of one source: by the changes if the store has them, and else by the IDs of the rows.
func (c *catchUp) takeIn(s *source, at *position, target *store.Snapshot) (err error) {
	table := target.Table(s.table.ID)
	if at.held == nil {
		if sets, isWhole := changesOf(target, table, at.table.Version, math.MaxInt); isWhole {
			c.program.apply(s, sets)
			at.moveTo(target, table.ID)
			return nil
		}
		rows, err := at.snapshot.Rows(at.table)
		if err != nil {
			return err
		}
		at.held = rows.Added
	}
	diff, err := target.Diff(table, 0, at.held)
	if err != nil {
		return err
	}
	c.done, c.total = int64(at.held.GetCardinality()-diff.Removed.GetCardinality()), int64(diff.Removed.GetCardinality()+diff.Added.GetCardinality())
	if c.done == 0 && len(c.saved) == 1 && diff.Removed.GetCardinality() > batchRows {
		return errAstray // To start over is quicker than to take back every row.
	}
	c.total += c.done
	if err := c.takeBack(s, at, diff.Removed); err != nil {
		return err
	}
	at.moveTo(target, table.ID)
	rows := c.newIntake(s, at, 1)
	if table.External == nil {
		err = diff.Each(rows.add)
	} else {
		err = c.keeper.Replica.ReadAttached(c.ctx, table.Table, table.Attached(), diff.Added, rows.addWithCopy)
	}
	if err = cmp.Or(err, rows.flush()); err == nil {
		at.held = nil
	}
	return err
}

func (c *catchUp) takeBack(s *source, at *position, removed *roaring64.Bitmap) (err error) {
	rows := c.newIntake(s, at, -1)
	if s.table.External != nil {
		for each := removed.Iterator(); each.HasNext() && err == nil; {
			err = rows.addFromCopy(schema.RowID(each.Next()))
		}
	} else if !removed.IsEmpty() {
		err = at.snapshot.EachOf(at.table, removed, func(id schema.RowID, fields []byte) error {
			return rows.add(id, row.InLayoutOf(s.table, at.table.Layout, fields))
		})
	}
	if err = cmp.Or(err, rows.flush()); err == nil && at.held.Intersects(removed) {
		return errAstray
	}
	return err
}

// endPiece commits what has been done, if that is much. It is called where the positions say exactly what that is.
func (c *catchUp) endPiece() error {
	if c.program.state.err != nil || c.program.unsaved() < c.keeper.share()/2 && time.Since(c.savedAt) < saveEvery {
		return c.program.state.err
	}
	return c.save(&schema.Progress{IsTorn: !c.isStarted})
}

// relieve commits in the middle of a change that has more consequences than fit in memory.
func (c *catchUp) relieve() error {
	c.program.state.trim(c.keeper.share())
	if c.program.unsaved() < c.keeper.share() {
		return c.ctx.Err()
	}
	return c.save(&schema.Progress{IsTorn: true})
}

func (c *catchUp) save(progress *schema.Progress) error {
	data := c.keeper.Store
	if progress.Read, progress.Held = map[schema.TableID]schema.Commit{}, map[schema.TableID][]byte{}; !progress.IsWhole {
		progress.Done, progress.Total = c.done, c.total
	}
	for i := 0; i < len(c.saved) && !progress.IsTorn; i++ {
		if err := c.saved[i].noteIn(progress); err != nil {
			return err
		}
	}
	tx, err := data.BeginForViews(c.ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	if err := cmp.Or(data.AwaitSpareRoom(c.ctx), c.write(tx, progress, c.mode)); err != nil {
		return err
	}
	if _, err := tx.Commit(c.ctx); err != nil {
		return err
	}
	after := data.Acquire()
	defer after.Release()
	if err := c.noteCommit(after); err != nil {
		return err
	}
	c.setOwn(after)
	c.mode, c.savedAt = store.Upsert, time.Now()
	return nil
}

// noteIn gives an attached table its IDs in any case, since nothing else remembers its earlier versions.
func (at *position) noteIn(progress *schema.Progress) (err error) {
	held := at.held
	if progress.Read[at.table.ID] = at.table.Version.Commit; held == nil && at.table.External != nil {
		held = at.table.Attached().Live()
	}
	if held != nil {
		held.RunOptimize()
		progress.Held[at.table.ID], err = held.MarshalBinary()
	}
	return err
}
