package store

import (
	"context"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
)

// Delta is a ChangeSet.
//
// Deprecated: use ChangeSet.
type Delta = ChangeSet

// Deprecated: use Table.ChangeSets.
func (t *Table) Deltas(from *version.Version) ([]*Delta, bool) { return t.ChangeSets(from) }

// Deprecated: use LastCommit.
func (s *Store) Settled() schema.Commit { return s.LastCommit() }

// Deprecated: use Tiering.Checkpoint.
func (s *Store) Checkpoint() error { return s.Tiering.Checkpoint() }

// Deprecated: use Compactor.Compact.
func (s *Store) Compact(ctx context.Context) error { return s.Compactor.Compact(ctx) }

// Deprecated: use Role.Follows.
func (s *Store) Follows() bool { return s.Role.Follows() }
