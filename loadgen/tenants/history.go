package tenants

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"tarn/loadgen/drive"
)

// A History is a server's tables and every write to them since Load. It can take writes back in SQL,
// and so ask about the tables as they were at any commit.
type History struct {
	server *drive.Server
	loaded int64
	// The events of batch b, from 1, have the IDs from loaded + b*batchEvents.
	batches, changes atomic.Int64
	acknowledged     atomic.Int64 // the highest commit that a writer has been told of

	mu     sync.Mutex
	writes []write // in order of commit
}

// A write is a batch of events, or else a change.
type write struct {
	commit int64
	sentAt drive.Instant
	batch  int64
	change change
}

// NewHistory is for a server that has not been written since it loaded so many events.
func NewHistory(s *drive.Server, loaded int64) *History { return &History{server: s, loaded: loaded} }

func (h *History) record(w write) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.writes = slices.Insert(h.writes, h.firstAfter(w.commit), w)
	h.acknowledged.Store(h.writes[len(h.writes)-1].commit)
}

func (h *History) firstAfter(commit int64) int {
	i, _ := slices.BinarySearchFunc(h.writes, commit+1, func(w write, c int64) int { return cmp.Compare(w.commit, c) })
	return i
}

// after returns the writes that came after a commit. It is complete only between slices (L4).
func (h *History) after(commit int64) []write {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.writes[h.firstAfter(commit):])
}

// asOf makes a query read the tables as they were at a commit. It hides each table, and the view, behind a
// common table expression of the same name.
func (h *History) asOf(commit int64, query string) string {
	later := h.after(commit)
	hidden := fmt.Sprintf("WITH events AS NOT MATERIALIZED (%s), products AS (%s), accounts AS (%s), "+
		"sales AS NOT MATERIALIZED (%s)",
		h.eventsBefore(later), products.before(later), accounts.before(later), salesView)
	if rest, ok := strings.CutPrefix(query, "WITH "); ok {
		return hidden + ", " + rest
	}
	return hidden + " " + query
}

func (h *History) eventsBefore(later []write) string {
	batches := []byte("-1")
	for _, w := range later {
		if w.batch > 0 {
			batches = fmt.Appendf(batches, ", %d", w.batch)
		}
	}
	return fmt.Sprintf("FROM main.events WHERE id < %d OR (id - %[1]d) // %d NOT IN (%s)",
		h.loaded, batchEvents, batches)
}

// before selects the table without the later writes. A row's first change comes first in the CASE, and so decides.
func (d *dimension) before(later []write) string {
	var cases []byte
	for _, w := range later {
		if w.change.dimension == d {
			cases = fmt.Appendf(cases, " WHEN %d THEN '%s'", w.change.id, w.change.before)
		}
	}
	if len(cases) == 0 {
		return "FROM main." + d.table
	}
	return fmt.Sprintf("SELECT * REPLACE (CASE id%s ELSE %s END AS %[2]s) FROM main.%s", cases, d.column, d.table)
}
