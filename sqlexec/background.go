package sqlexec

import (
	"errors"
	"strings"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/sqlexec/duck"
)

// expireEvery leaves room for a large DELETE within the minute that a ttl promises.
const expireEvery = 15 * time.Second

// every calls work until Close. What fails is logged, and tried again the next time.
func (e *Executor) every(period time.Duration, work func() error) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-e.life.Done():
			return
		case <-ticker.C:
		}
		if err := work(); err != nil && e.life.Err() == nil && !errors.Is(err, ErrRetry) && !errors.Is(err, errFilesChanged) {
			e.config.Logger.Error("background work of the executor failed and will be tried again", "cause", err)
		}
	}
}

func (e *Executor) startBackground() {
	e.workers.Go(func() { e.every(expireEvery, func() error { return e.Expire(e.life) }) })
	var followed schema.Commit
	e.workers.Go(func() {
		e.every(e.config.CatchUpEvery, func() (err error) {
			if head := e.store.Head(); head.Commit > followed {
				if err = e.follow(head, followed); err == nil {
					followed = head.Commit
				}
			}
			return err
		})
	})
}

// lazyBytes is the Parquet that a first miss can copy in a few seconds. A smaller keyed table may be
// for lookups only, so it has no copy until SQL reads it.
const lazyBytes = 64 << 20

// follow keeps the work that a miss finds waiting small, and the replica's size level.
func (e *Executor) follow(head *store.Snapshot, followed schema.Commit) error {
	in, err := e.replica.use()
	if err != nil {
		return err
	}
	defer in.users.Done()
	current, err := in.declare(e.life, head.Catalog)
	if err != nil {
		return in.explain(err)
	}
	var failures error
	for _, table := range head.Tables {
		if table.Version.Commit > followed && (!table.Keyed() || table.Bytes() > lazyBytes || current.copies[table.ID].wanted.Load()) {
			copies, _, err := in.lockAt(e.life, current, head.Catalog, []schema.TableID{table.ID}, head.Commit)
			unlock(copies)
			failures = errors.Join(failures, in.explain(err))
		}
	}
	return errors.Join(failures, in.explain(in.reclaim(current)))
}

// minReclaimedRows is about a row group, the unit in which DuckDB gives room back.
const minReclaimedRows = 100_000

// reclaim checkpoints once as many rows have been removed as there are, so that the rewriting costs
// each change a constant, and the file stays within about twice its live rows.
func (in *instance) reclaim(current *declared) error {
	var held uint64
	for _, copied := range current.copies {
		held += copied.rows.Load()
	}
	removed := in.removed.Load()
	if removed < max(held, minReclaimedRows) {
		return nil
	}
	s, err := in.connect()
	if err != nil {
		return err
	}
	defer s.release()
	var busy *duck.Error
	switch err := s.Run(in.executor.life, "CHECKPOINT", nil); {
	case errors.As(err, &busy) && strings.HasPrefix(busy.Class, "Transaction"):
		return nil // A trial write is open, so this waits for the next round.
	case err != nil:
		return err
	}
	in.removed.Add(-removed)
	return nil
}
