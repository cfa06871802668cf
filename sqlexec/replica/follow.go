package replica

import (
	"errors"
	"strings"

	"tarn/sqlexec/duck"
)

// lazyBytes is the Parquet that a first miss can copy in a few seconds. A smaller keyed table may be
// for lookups only, so it has no copy until SQL reads it.
const lazyBytes = 64 << 20

// Follow catches up with writes that no query has asked about. That keeps the work that a miss finds
// waiting small, and the replica's size level. It is called by one goroutine.
func (r *Replica) Follow() error {
	head := r.config.Store.Head()
	if head.Commit <= r.followed {
		return nil
	}
	return r.with(r.life, head.Catalog, func(current *copySet) (failures error) {
		for _, table := range head.Tables {
			changed, wanted := table.Version.Commit > r.followed, current.byID[table.ID].wanted.Load()
			if changed && (wanted || !table.Keyed() || table.Bytes() > lazyBytes) {
				copies, _, err := r.lockAt(r.life, current, head.Catalog, head.Commit, table.ID)
				unlock(copies)
				failures = errors.Join(failures, current.Translate(err))
			}
		}
		if failures = errors.Join(failures, current.Translate(r.reclaim(current))); failures == nil {
			r.followed = head.Commit
		}
		return failures
	})
}

// minReclaimedRows is about a row group, the unit in which DuckDB gives room back.
const minReclaimedRows = 100_000

// reclaim checkpoints once as many rows have been removed as there are, so that the rewriting costs
// each change a constant, and the file stays within about twice its live rows.
func (r *Replica) reclaim(current *copySet) error {
	var held uint64
	for _, copied := range current.byID {
		held += copied.rows.Load()
	}
	removed := r.removed.Load()
	if removed < max(held, minReclaimedRows) {
		return nil
	}
	s, err := current.Connect()
	if err != nil {
		return err
	}
	defer s.Release()
	var busy *duck.Error
	switch err := s.Run(r.life, "CHECKPOINT", nil); {
	case errors.As(err, &busy) && strings.HasPrefix(busy.Class, "Transaction"):
		return nil // A trial write is open, so this waits for the next round.
	case err != nil:
		return err
	}
	r.removed.Add(-removed)
	return nil
}
