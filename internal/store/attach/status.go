package attach

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/lake"
)

// watch is what is known of one source beyond its commits.
type watch struct {
	// turn is held during a refresh, and guards table, log and others.
	turn   sync.Mutex
	table  schema.TableID
	log    deltaLog
	others map[string]lake.Stamp
	// rows counts those that the running refresh is to index.
	rows, rowsRead atomic.Int64

	// Manager.mu guards the rest.
	waiting *job
	// rest is how long the next poll waits, at least.
	rest                  time.Duration
	begun, ended, checked time.Time
	unfinished            []string
	failure               string
}

// track does work in one of the slots, and records how it goes.
func (m *Manager) track(w *watch, name string, work func() error) (err error) {
	m.slots <- struct{}{}
	defer func() { <-m.slots }()
	m.mu.Lock()
	w.waiting, w.begun, m.running[w] = nil, time.Now(), name
	m.mu.Unlock()
	defer func() { m.finish(w, name, err) }()
	return work()
}

// maxUnfinished bounds a list that is shown.
const maxUnfinished = 20

func (r *refresh) noteListing(unfinished []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unfinished, r.rest = unfinished[:min(len(unfinished), maxUnfinished)], pollShare*time.Since(r.begun)
}

// finish logs a failure once, however many polls meet it.
func (m *Manager) finish(w *watch, name string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.running, w)
	if w.ended = time.Now(); err == nil {
		w.checked, w.failure = w.begun, ""
		return
	}
	if w.failure != err.Error() && w.table != 0 && m.life.Err() == nil && m.store.Head().Table(w.table) != nil {
		m.logger.Warn("an attached table could not be refreshed, and stays as it was", "table", name, "cause", err)
	}
	w.failure, w.rest = err.Error(), max(mendEvery, pollShare*time.Since(w.begun))
}

// Status describes an attached table to users.
type Status struct {
	Path         string `json:"path"`
	Format       string `json:"format"`
	DeltaVersion *int64 `json:"delta_version,omitempty"`
	Copy         bool   `json:"copy"`
	Files        int    `json:"files"`
	// DuplicateKeys and NullKeys count the rows that are left out for these reasons.
	DuplicateKeys int64 `json:"duplicate_keys"`
	NullKeys      int64 `json:"null_keys"`
	// Unfinished names files that are left out until they are whole.
	Unfinished []string `json:"unfinished"`
	// Rounded names the columns whose decimals of over 38 digits are served as the nearest DOUBLE.
	Rounded []string `json:"rounded,omitempty"`
	// CheckedAt is the start of the last refresh that succeeded.
	CheckedAt time.Time `json:"checked_at,omitzero"`
	// Error is why the last refresh failed.
	Error string `json:"error,omitempty"`
}

// Status returns nil for a table that is not attached.
func (m *Manager) Status(table *store.Table) *Status {
	attached := table.Attached()
	if attached == nil {
		return nil
	}
	status := &Status{Path: table.Source.Path, Format: "parquet", DeltaVersion: attached.DeltaVersion, Copy: table.Source.Copy, Files: len(attached.Files), Unfinished: []string{}}
	status.Rounded = roundedColumns(table.Table, attached)
	if attached.DeltaVersion != nil {
		status.Format = "delta"
	}
	for _, file := range attached.Files {
		status.DuplicateKeys += file.Shadowed.Count()
		status.NullKeys += file.Keyless.Count()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if w := m.watches[table.ID]; w != nil {
		status.Unfinished, status.CheckedAt, status.Error = append(status.Unfinished, w.unfinished...), w.checked.UTC(), w.failure
	}
	return status
}

// Progress is how far the indexing of a table has come.
type Progress struct {
	Table    string `json:"table"`
	Rows     int64  `json:"rows"`
	RowsRead int64  `json:"rows_read"`
}

// Progress lists the tables that are being indexed.
func (m *Manager) Progress() []Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	list := []Progress{}
	for w, name := range m.running {
		if rows := w.rows.Load(); rows > 0 {
			list = append(list, Progress{name, rows, w.rowsRead.Load()})
		}
	}
	slices.SortFunc(list, func(a, b Progress) int { return cmp.Compare(a.Table, b.Table) })
	return list
}
