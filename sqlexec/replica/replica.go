// Package replica keeps the replica: the DuckDB in which queries run and writes are tried. A table's rows there
// are its copy, which lies in a hidden schema behind a view. Catching up brings a copy to a commit of the store.
// If the copy lacks much, it gets an overlay instead, by which statements read the rest from the lake's files,
// and it is filled in the background. An attached table may have no copy, and is then read in place from its files.
//
// Invariants:
//   - R1: After a catch-up, each of a table's rows is read from one place: the copy, the table of the tail, or a file.
//   - R2: A copy and its view change only under the copy's lock, and a statement begins under it.
//   - R3: DuckDB reads a file of the lake only while it is pinned, and once its checksum is known to be right.
package replica

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/internal/store"
	"tarn/lake"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/limit"
)

// Config says what a replica may use.
type Config struct {
	Store       *store.Store
	MemoryBytes int64
	// ViewBytes is for the executor's materialized views. Zero means an eighth of MemoryBytes, besides that.
	ViewBytes int64
	// CatchUpEvery is how often Follow and Maintain are to be called. Zero turns background work off.
	CatchUpEvery time.Duration
	// LittleRows is how many rows of the lake a query adds to a copy, before it reads them where they are instead.
	// PieceRows is how many the background adds at a time. Zero means the usual, and only tests give others.
	LittleRows, PieceRows int64
	// AttachDirs are the only directories that DuckDB may read besides the lake's, with symbolic links resolved.
	AttachDirs []string
	// Buckets is nil if no bucket may be read.
	Buckets Buckets
	Logger  *slog.Logger
	// Values is set by the executor, which shares it with the mirror.
	Values *limit.Pool
}

// Replica is safe for concurrent use.
type Replica struct {
	Files
	config Config
	limits limits
	spans  *lake.SpanReader
	// lakeDir is empty if DuckDB cannot be given the lake's files.
	lakeDir string
	// private matches what no plan may show.
	private     *regexp.Regexp
	lowPriority instance.LowPriority
	// copies is of the newest catalog that the instance has declared.
	copies  atomic.Pointer[copySet]
	unsaved unsaved
	wanted  chan struct{}
	pauses  atomic.Int32
	// followed is the commit that Follow has reached, and saving belongs to Maintain.
	followed schema.Commit
	saving   backoff
}

// limits has the sizes that go with the memory. Bytes are those of values, without compression.
type limits struct {
	// A query waits while this much of the lake is added to a copy, for about a tenth of a second.
	littleRows, littleBytes int64
	// A piece of a fill has up to pieceRows, and up to pieceBytes if it is less than a row group.
	pieceRows, pieceBytes int64
	// Rows are large if one of DuckDB's row groups of them would not fit. A table with largeBytes of them is bulky.
	largeRowBytes, largeBytes int64
	// So is one with hugeBytes of rows so huge that the 2,048 which DuckDB scans at once take that much.
	hugeRowBytes, hugeBytes int64
	// wasteBytes is the least size of a copy that is loaded anew to be rid of its dead rows.
	wasteBytes int64
}

func newLimits(config Config) limits {
	memory := config.MemoryBytes
	return limits{
		littleRows: cmp.Or(config.LittleRows, 100_000), littleBytes: min(memory/16, 32<<20),
		pieceRows: cmp.Or(config.PieceRows, 4*rowGroupRows), pieceBytes: memory / 8,
		largeRowBytes: max(memory/rowGroupRows, 2<<10), largeBytes: memory / 3,
		hugeRowBytes: max(memory/8/2048, 2<<10), hugeBytes: memory / 8,
		wasteBytes: min(memory/16, 32<<20),
	}
}

// copySet pairs the tables of a declared catalog with their copies.
type copySet struct {
	*instance.Declared
	byID map[schema.TableID]*tableCopy
}

// Open opens or creates the replica's file. Catching up runs under life, since others gain from it too.
func Open(life context.Context, config Config) (r *Replica, err error) {
	r = &Replica{
		Files: Files{life: life, buckets: config.Buckets}, config: config, limits: newLimits(config),
		lowPriority: instance.NewLowPriority(life), wanted: make(chan struct{}, 1),
	}
	r.spans, err = config.Store.NewSpanReader()
	// DuckDB would take some names for patterns.
	if !strings.ContainsAny(r.spans.Dir, `*?[\`) && utf8.ValidString(r.spans.Dir) && err == nil {
		r.lakeDir = r.spans.Dir
	}
	r.private = privateText(r.lakeDir, config.AttachDirs)
	r.holder, err = instance.Hold(r.open)
	return r, err
}

// Close waits for running statements. It saves nothing: the file stays as of its last checkpoint (X4).
func (r *Replica) Close() { r.holder.Close() }

// StartAnew removes the replica's file, whose free blocks keep the rows that were deleted. All copies are then made again.
func (r *Replica) StartAnew(ctx context.Context) error { return r.holder.Replace(ctx) }

// with lends use the copies of a catalog that includes this one.
func (r *Replica) with(ctx context.Context, catalog *schema.Catalog, use func(*copySet) error) error {
	return r.holder.Use(ctx, catalog, func(declared *instance.Declared) error {
		if current := r.copies.Load(); current.Declared == declared {
			return use(current)
		}
		return instance.ErrRetry
	})
}

// carryCopies keeps what is known of the rows of each table that has not been altered.
func (r *Replica) carryCopies(declared *instance.Declared) {
	before, byID := r.copies.Load().byID, map[schema.TableID]*tableCopy{}
	for _, table := range declared.Catalog.Tables {
		kept := before[table.ID]
		if kept == nil || kept.table.Revision != table.Revision {
			kept = newTableCopy(table)
		}
		byID[table.ID] = kept
	}
	r.copies.Store(&copySet{declared, byID})
}

// Reading says what state a statement saw.
type Reading struct {
	Commit   schema.Commit
	Versions []*version.Version
	// Clock is no later than what now() gave.
	Clock version.Instant
	// IDs has the row IDs of each table, if they were asked for.
	IDs []*roaring64.Bitmap
}

// Request says what a transaction is to see.
type Request struct {
	Catalog *schema.Catalog
	// Tables is in the order of IDs.
	Tables []schema.TableID
	// Whole lists those of the tables whose copies the transaction changes. It waits until their copies are filled.
	Whole []schema.TableID
	Zone  string
	// Mode is empty for instance.ReadOnly.
	Mode instance.Mode
	// WithIDs asks for Reading.IDs.
	WithIDs bool
	// IsChore keeps a read that no user asked for from earning a table its copy.
	IsChore bool
	// Began, unless it is nil, is told the transaction's commit before that is used, and a snapshot whose rows must not be read.
	Began func(schema.Commit, *store.Snapshot)
}

func (r *Request) needsWhole(copied *tableCopy) bool {
	return slices.Contains(r.Whole, copied.table.ID)
}

// Use lends use a transaction that sees the tables at one commit that is no older than the call (X2).
// It rolls the transaction back.
func (r *Replica) Use(ctx context.Context, request Request, use func(*instance.Session) error) (read Reading, err error) {
	needed := r.config.Store.Head().Commit
	err = r.with(ctx, request.Catalog, func(current *copySet) error {
		l, err := r.lockFilled(ctx, current, &request, needed)
		if err != nil {
			return err
		}
		var scans []*fileScan
		var overlays []*overlay
		now := time.Now()
		for _, copied := range l.copies {
			if !request.IsChore {
				copied.noteRead(now)
			}
			if copied.scan != nil {
				scans = append(scans, copied.scan)
			}
			if copied.overlay != nil {
				overlays = append(overlays, copied.overlay)
			}
			if request.needsWhole(copied) {
				copied.writers.RLock()
				defer copied.writers.RUnlock()
			}
			if request.WithIDs {
				l.reading.IDs = append(l.reading.IDs, copied.allIDs())
			}
			// This statement has the cores first.
			defer r.wakeFor(copied)
		}
		read, read.Clock = l.reading, version.Now()
		s, err := current.Begin(request.Zone, cmp.Or(request.Mode, instance.ReadOnly))
		if unlock(l.copies); overlays == nil {
			l.snapshot.Release()
		} else {
			defer l.snapshot.Release()
		}
		if err != nil {
			return err
		}
		defer s.Release()
		if request.Began != nil {
			request.Began(read.Commit, l.snapshot)
		}
		err = r.withOverlays(ctx, s, overlays, func() error { return r.withScans(ctx, s, scans, use) })
		if err != nil && request.Mode == instance.ReadWrite && !r.config.Store.Head().Catalog.Includes(request.Catalog) {
			// On a follower no turn keeps a table from being dropped meanwhile.
			return instance.ErrRetry
		}
		return err
	})
	return read, err
}

// HasFilesAtHand reports whether the lake's files of a table can be read again and again without new downloads.
func (r *Replica) HasFilesAtHand(table *store.Table) bool { return table.Bytes() <= r.spans.Room/2 }

// Prepare fills the copies that Use would have to wait for, so that a writer can do that before it holds up others.
// It waits for the materialized views too.
func (r *Replica) Prepare(ctx context.Context, request Request) error {
	first, err := r.config.Store.AcquireFor(ctx, request.Tables)
	if err != nil {
		return err
	}
	first.Release()
	head := r.config.Store.Head()
	return r.with(ctx, request.Catalog, func(current *copySet) error {
		for _, id := range request.Tables {
			copied, table := current.byID[id], head.Table(id)
			if table == nil || table.Materialized != nil || !request.needsWhole(copied) && r.readsLake(copied) && r.HasFilesAtHand(table) {
				continue
			}
			one := &Request{Catalog: request.Catalog, Tables: []schema.TableID{id}, Whole: request.Whole}
			l, err := r.lockFilled(ctx, current, one, head.Commit)
			if err != nil {
				return err
			}
			l.release()
		}
		return nil
	})
}

// lockFilled is lockAt, which first fills the copies that have to be whole.
func (r *Replica) lockFilled(ctx context.Context, current *copySet, request *Request,
	needed schema.Commit) (*locked, error) {
	for {
		l, err := r.lockAt(ctx, current, request, needed)
		if err == nil {
			return l, nil
		}
		var lacking unfilled
		if !errors.As(err, &lacking) {
			return nil, err
		}
		if err := r.fill(ctx, current, lacking.copied); err != nil {
			return nil, err
		}
	}
}

// withOverlays lets use read the tables whose copies are not whole.
func (r *Replica) withOverlays(ctx context.Context, s *instance.Session, overlays []*overlay,
	use func() error) error {
	if overlays == nil {
		return use()
	}
	scans := make([]*lakeScan, len(overlays))
	for i, o := range overlays {
		scans[i] = o.scan()
	}
	return r.withLakeFiles(ctx, scans, func(paths map[string]string) error {
		for i, o := range overlays {
			if err := s.SetVariable(scanVariable(scans[i].copied.table), o.sql(paths)); err != nil {
				return err
			}
		}
		return use()
	})
}

// Copy brings the copy of a table up to date, while its files are still there.
func (r *Replica) Copy(ctx context.Context, table schema.TableID) error {
	head := r.config.Store.Head()
	if head.Table(table) == nil {
		return nil
	}
	tables := []schema.TableID{table}
	request := Request{Catalog: head.Catalog, Tables: tables, Whole: tables}
	_, err := r.Use(ctx, request, func(*instance.Session) error { return nil })
	return err
}
