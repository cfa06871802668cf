// Package attach keeps read-only tables in step with the Parquet files, Delta tables and Iceberg tables
// that other programs write.
//
// Invariants:
//   - A1: No file is opened unless its path, with links resolved, is in an allowed directory or
//     under an allowed prefix of a bucket.
//   - A2: Nothing there is changed or removed.
//   - A3: Each change of a table's files is one commit. Until then, the old files are the table.
package attach

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/internal/store"
	"tarn/lake"
	"tarn/lake/iceberg"
	"tarn/lake/s3"
)

// FileReader reads Parquet files of other programs. The SQL executor is one.
type FileReader interface {
	// Inspect fills in each file's count of rows and the digest of its shape.
	Inspect(ctx context.Context, files []*lake.AttachedFile) error
	ShapeOf(ctx context.Context, file *lake.AttachedFile) (*lake.Shape, error)
	// ColumnsOf returns the columns of a table that holds all these files.
	ColumnsOf(ctx context.Context, files []*lake.AttachedFile) ([]schema.Field, error)
	ReadAttached(ctx context.Context, table *schema.Table, attached *lake.Attachment, ids *roaring64.Bitmap,
		visit lake.Visitor) error
	// ReadMatching visits the rows for which a condition in SQL holds, be they deleted or not.
	ReadMatching(ctx context.Context, table *schema.Table, attached *lake.Attachment, condition string, visit lake.Visitor) error
	// Copy loads a table whose source asks for a copy.
	Copy(ctx context.Context, table schema.TableID) error
	// Transient reports whether a read that failed with err can start over, as when a file changed under it.
	Transient(err error) bool
}

// Config says where attached data may lie, and how often to look at it.
type Config struct {
	Allowed Allowed
	Buckets *s3.Sources
	// Catalogs holds the Iceberg catalogs by their folded names.
	Catalogs map[string]*iceberg.Catalog
	// PollEvery is zero if only Refresh notices changes.
	PollEvery time.Duration
}

const (
	// maxRefreshes bounds the memory that indexing takes.
	maxRefreshes = 4
	// pollShare makes a source that is slow to list wait this many times as long for its next poll.
	pollShare = 20
	// mendEvery is how often a table without its index tries to get one, even if polling is off.
	mendEvery = time.Second
)

// Manager is safe for concurrent use.
type Manager struct {
	config Config
	store  *store.Store
	reader FileReader
	logger *slog.Logger
	slots  chan struct{}
	// life ends at Close. A refresh runs under it, so that a caller's time limit cannot keep a large
	// table from ever being indexed.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	watches map[schema.TableID]*watch
	// running holds the refreshes under way, those of new tables too.
	running map[*watch]string
}

// Start returns once the tables that lack their index have it, or have failed to get it.
func Start(config Config, data *store.Store, reader FileReader, logger *slog.Logger) *Manager {
	m := &Manager{
		config: config, store: data, reader: reader, logger: logger, slots: make(chan struct{}, maxRefreshes),
		watches: map[schema.TableID]*watch{}, running: map[*watch]string{},
	}
	m.life, m.end = context.WithCancel(context.Background())
	for _, table := range data.Head().Tables {
		if table.External != nil && !table.Indexed() {
			logger.Info("rebuilding the key index from the attached files", "table", table.Name)
			<-m.start(table.Table).done
		}
	}
	m.workers.Go(m.poll)
	return m
}

// Close stops the refreshes under way, which changes nothing.
func (m *Manager) Close() {
	m.end()
	m.workers.Wait()
}

type job struct {
	done chan struct{}
	err  error
}

// launch does work in the watch's turn and one of the slots, and records how it goes.
func (m *Manager) launch(w *watch, name string, work func() error) *job {
	j := &job{done: make(chan struct{})}
	m.workers.Go(func() {
		defer close(j.done)
		w.turn.Lock()
		defer w.turn.Unlock()
		m.slots <- struct{}{}
		defer func() { <-m.slots }()
		m.mu.Lock()
		w.waiting, w.begun, m.running[w] = nil, time.Now(), name
		m.mu.Unlock()
		j.err = work()
		m.finish(w, name, j.err)
	})
	return j
}

func (j *job) wait(ctx context.Context) error {
	select {
	case <-j.done:
		return j.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Attach makes a table of a source. It goes on if ctx ends first.
func (m *Manager) Attach(ctx context.Context, name string, source schema.External, key []string) error {
	switch {
	case s3.IsURL(source.Path):
		address, err := m.config.Buckets.Resolve(source.Path)
		if err != nil {
			return err
		}
		source.Path = address.String()
	case slices.ContainsFunc(tableFormats, func(f tableFormat) bool { return f.owns(source.Path) }):
	case filepath.IsAbs(source.Path):
		source.Path = filepath.Clean(source.Path)
	default:
		return fault.Bad(fault.StateBadParameter, "path: %q is not an absolute path on the server's machine, s3://bucket/prefix or iceberg://connection/namespace/table", fault.Excerpt(source.Path))
	}
	source, err := checkOptions(source, key)
	if err := cmp.Or(err, checkFree(m.store.Head().Catalog, name)); err != nil {
		return err
	}
	w := &watch{}
	return m.launch(w, name, func() error {
		err := m.run(w, &schema.Table{Name: name, External: &source}, key)
		m.mu.Lock()
		defer m.mu.Unlock()
		if err == nil && m.watches[w.table] == nil {
			m.watches[w.table] = w
		}
		return err
	}).wait(ctx)
}

var errLeaderRefreshes = errors.New("only the cluster's leader refreshes; try again once it has, or POST /refresh")

// Refresh returns once a table has the files that were there when it was called.
func (m *Manager) Refresh(ctx context.Context, table *schema.Table) error {
	if table.External == nil {
		return fault.Bad(fault.StateBadParameter, "table %q is not attached, so there is nothing to refresh", table.Name)
	}
	if m.store.Role.Follows() {
		return errLeaderRefreshes
	}
	return m.start(table).wait(ctx)
}

// Recheck is Refresh for a table in which a file has changed, which its format may take for impossible.
func (m *Manager) Recheck(ctx context.Context, table *schema.Table) error {
	m.mu.Lock()
	if w := m.watches[table.ID]; w != nil {
		w.suspected.Store(true)
	}
	m.mu.Unlock()
	return m.Refresh(ctx, table)
}

// start shares a refresh that has not begun to list the files yet.
func (m *Manager) start(table *schema.Table) *job {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.watches[table.ID]
	if w == nil {
		w = &watch{table: table.ID}
		m.watches[table.ID] = w
	}
	if w.waiting != nil {
		return w.waiting
	}
	w.waiting = m.launch(w, table.Name, func() error {
		if m.store.Role.Follows() {
			return m.index(table.ID)
		}
		return m.run(w, table, nil)
	})
	return w.waiting
}

// maxAttempts bounds how often a refresh starts over because files change under it.
const maxAttempts = 3

// run refreshes a table, or creates one that has no ID yet, with this key. It needs w.turn.
func (m *Manager) run(w *watch, table *schema.Table, key []string) (err error) {
	for range maxAttempts {
		r := &refresh{Manager: m, watch: w, old: table, before: &lake.Attachment{}, key: key, anew: true}
		if current := m.store.Head().Table(table.ID); current != nil {
			r.old, r.before, r.anew = current.Table, current.Attached(), !current.Indexed()
		} else if table.ID != 0 {
			return errDetached(table.Name)
		}
		w.rows.Store(0)
		w.rowsRead.Store(0)
		suspected := w.suspected.Swap(false)
		r.inStep = w.listed == r.before && !r.anew && !suspected
		err = r.run(m.life)
		w.listed = r.after
		if !errors.As(err, new(*lake.ReplacedError)) && !m.reader.Transient(err) {
			break
		}
	}
	return err
}

// index takes the place of a refresh on a follower, where a table's files are the leader's to list.
func (m *Manager) index(id schema.TableID) error {
	table := m.store.Head().Table(id)
	if table == nil || table.Indexed() {
		return nil
	}
	index := m.store.Follower.IndexAttached(table)
	defer index.Close()
	if err := m.reader.ReadAttached(m.life, table.Table, table.Attached(), index.Needed, index.Add); err != nil {
		return err
	}
	return index.Finish()
}

// restAfter does not keep a follower waiting for its index, unless it has just failed to get it.
func (m *Manager) restAfter(w *watch) time.Duration {
	if m.store.Role.Follows() && w.failure == "" {
		return 0
	}
	return max(m.config.PollEvery, w.rest)
}

func (m *Manager) poll() {
	period := mendEvery
	if m.config.PollEvery > 0 {
		period = min(period, m.config.PollEvery/4+time.Millisecond)
	}
	for wait.For(m.life, period) == nil {
		for _, table := range m.due() {
			m.start(table)
		}
	}
}

func (m *Manager) due() (tables []*schema.Table) {
	m.mu.Lock()
	defer m.mu.Unlock()
	head := m.store.Head()
	maps.DeleteFunc(m.watches, func(id schema.TableID, _ *watch) bool { return head.Table(id) == nil })
	for _, table := range head.Tables {
		if table.External == nil || (m.config.PollEvery == 0 || m.store.Role.Follows()) && table.Indexed() {
			continue
		}
		w := m.watches[table.ID]
		if _, busy := m.running[w]; w == nil || !busy && w.waiting == nil && time.Since(w.ended) >= m.restAfter(w) {
			tables = append(tables, table.Table)
		}
	}
	return tables
}

// watch is what is known of one source beyond its commits.
type watch struct {
	// turn is held during a refresh, and guards table, format, listed and others.
	turn   sync.Mutex
	table  schema.TableID
	format format
	// listed is the files that the format's last listing led to, or nil.
	listed *lake.Attachment
	others map[string]lake.Stamp
	// suspected has the next refresh look at every file.
	suspected atomic.Bool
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
	Path   string `json:"path"`
	Format string `json:"format"`
	lake.Revision
	Snapshot      string   `json:"snapshot,omitempty"`
	VersionColumn string   `json:"version_column,omitempty"`
	Where         string   `json:"where,omitempty"`
	Columns       []string `json:"columns,omitempty"`
	Copy          bool     `json:"copy"`
	Files         int      `json:"files"`
	// DuplicateKeys and NullKeys count the rows that are left out for these reasons.
	DuplicateKeys int64 `json:"duplicate_keys"`
	NullKeys      int64 `json:"null_keys"`
	// Warning says what the user may not have meant.
	Warning string `json:"warning,omitempty"`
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
	source, counts := table.External, attached.Count()
	status := &Status{
		Path: source.Path, Format: attached.Format(), Revision: attached.Revision, Copy: source.Copy,
		Snapshot: source.Snapshot, VersionColumn: source.VersionColumn, Where: source.Where, Columns: source.Columns,
		Files: len(attached.Files), DuplicateKeys: counts.Shadowed, NullKeys: counts.Keyless, Unfinished: []string{},
	}
	status.Rounded, status.Warning = roundedColumns(table.Table, attached), warningOf(source, status.DuplicateKeys)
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
