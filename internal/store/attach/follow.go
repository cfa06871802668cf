package attach

import (
	"errors"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
	"tarn/lake"
)

// follow takes the place of a refresh on a follower, where a table's files are the leader's to list.
func (m *Manager) follow(w *watch, id schema.TableID, name string) (err error) {
	m.slots <- struct{}{}
	defer func() { <-m.slots }()
	m.begin(w, name)
	defer func() { m.finish(w, name, err) }()
	table := m.store.Head().Table(id)
	if table == nil || table.Indexed() {
		return nil
	}
	return m.store.IndexAttached(table, func(ids *roaring64.Bitmap, visit lake.Visitor) error {
		return m.executor.ReadAttached(m.life, table.Table, table.Attached(), ids, visit)
	})
}

var errLeaderRefreshes = errors.New("only the cluster's leader refreshes; try again once it has, or POST /refresh")

// restAfter does not keep a follower waiting for its index, unless it has just failed to get it.
func (m *Manager) restAfter(w *watch) time.Duration {
	if m.store.Follows() && w.failure == "" {
		return 0
	}
	return max(m.config.PollEvery, w.rest)
}
