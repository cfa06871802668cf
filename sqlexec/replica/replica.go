// Package replica keeps the replica: the DuckDB in which queries run and writes are tried. A table's rows there
// are its copy, which lies in a hidden schema behind a view. Catching up brings a copy to a commit of the store.
// An attached table may have no copy, and is then read in place from its files.
package replica

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/internal/store"
	"tarn/sqlexec/instance"
)

// Config says what a replica may use.
type Config struct {
	Store       *store.Store
	MemoryBytes int64
	// CatchUpEvery is how often Follow is to be called. Zero turns background work off.
	CatchUpEvery time.Duration
	// AttachDirs are the only directories that DuckDB may read, with symbolic links resolved.
	AttachDirs []string
	// Buckets is nil if no bucket may be read.
	Buckets Buckets
	Logger  *slog.Logger
}

// Replica is safe for concurrent use.
type Replica struct {
	Files
	config Config
	// copies is of the newest catalog that the instance has declared.
	copies atomic.Pointer[copySet]
	// removed counts the rows whose room a checkpoint would give back.
	removed atomic.Uint64
	// followed is the commit that Follow has reached.
	followed schema.Commit
}

// copySet pairs the tables of a declared catalog with their copies.
type copySet struct {
	*instance.Declared
	byID map[schema.TableID]*tableCopy
}

// Open opens or creates the replica's file. Catching up runs under life, since others gain from it too.
func Open(life context.Context, config Config) (r *Replica, err error) {
	r = &Replica{Files: Files{life: life, buckets: config.Buckets}, config: config}
	r.holder, err = instance.Hold(r.open)
	return r, err
}

// Close waits for running statements, and saves the file.
func (r *Replica) Close() { r.holder.Close() }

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
			kept = newTableCopy(table, false)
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
	Zone   string
	// Mode is empty for instance.ReadOnly.
	Mode instance.Mode
	// WithIDs asks for Reading.IDs.
	WithIDs bool
}

// Use lends use a transaction that sees the tables at one commit that is no older than the call (X2).
// It rolls the transaction back.
func (r *Replica) Use(ctx context.Context, request Request, use func(*instance.Session) error) (read Reading, err error) {
	needed := r.config.Store.Head().Commit
	err = r.with(ctx, request.Catalog, func(current *copySet) error {
		copies, reading, err := r.lockAt(ctx, current, request.Catalog, needed, request.Tables...)
		if err != nil {
			return err
		}
		var scans []*fileScan
		for _, copied := range copies {
			copied.wanted.Store(true)
			if copied.scan != nil {
				scans = append(scans, copied.scan)
			}
			if request.WithIDs {
				reading.IDs = append(reading.IDs, copied.held.Clone())
			}
		}
		read, read.Clock = reading, version.Now()
		s, err := current.Begin(request.Zone, cmp.Or(request.Mode, instance.ReadOnly))
		unlock(copies)
		if err != nil {
			return err
		}
		defer s.Release()
		return r.withScans(ctx, s, scans, use)
	})
	return read, err
}

// Copy brings the copy of a table up to date, while its files are still there.
func (r *Replica) Copy(ctx context.Context, table schema.TableID) error {
	head := r.config.Store.Head()
	if head.Table(table) == nil {
		return nil
	}
	request := Request{Catalog: head.Catalog, Tables: []schema.TableID{table}}
	_, err := r.Use(ctx, request, func(*instance.Session) error { return nil })
	return err
}
