package keyindex

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"tarn/internal/base/fault"
)

// database is one Pebble database. After a Reset, the old one lasts as long as its views.
type database struct {
	*pebble.DB
	config    *Config
	files     mappedFS
	shield    *shield
	rows      *rowCache
	blocks    *pebble.Cache
	fileBytes atomic.Int64
	// manifests counts those that Pebble has begun.
	manifests     atomic.Int64
	filters       filterChoice
	writerOptions sstable.WriterOptions
	readerOptions sstable.ReaderOptions
	// users counts the views, and the Index while this is its database.
	users   atomic.Int64
	damaged atomic.Bool
	// broken is set by a fatal error. Other damage fails only the reads that meet it.
	broken atomic.Bool
}

// Close frees the row cache too.
func (db *database) Close() error {
	db.rows.empty()
	return db.DB.Close()
}

func (db *database) release() error {
	if db.users.Add(-1) > 0 {
		return nil
	}
	if err := db.Close(); !db.damaged.Load() {
		return err
	}
	return nil
}

func (db *database) condemn(cause error) {
	if db.damaged.Swap(true) {
		return
	}
	db.config.Logger.Error("the key index is damaged and will be rebuilt from the lake", "cause", cause)
	if db.config.OnDamage != nil {
		db.config.OnDamage()
	}
}

func (db *database) noteCorruption(info pebble.DataCorruptionInfo) {
	db.condemn(fmt.Errorf("%s: %w", info.Path, info.Details))
}

// failed is given the outcome of every read, and tells the reader that a retry can help.
func (db *database) failed(err error) error {
	if err == nil && db.broken.Load() {
		err = errDamaged
	}
	if err == nil {
		return nil
	}
	// A read ends early only in a file that has been cut short.
	if pebble.IsCorruptionError(err) || errors.Is(err, io.EOF) {
		db.condemn(err)
	}
	return fault.New(fault.Unavailable, fault.StateUnavailable, "the key index cannot be read; try again shortly: %w", err)
}

// Condemn marks the index as damaged, because the view holds something that it should not.
func (v *View) Condemn(cause error) { v.db.condemn(cause) }

// Damaged reports whether the index needs a Reset. It is safe for concurrent use.
func (x *Index) Damaged() bool { return x.db.Load().damaged.Load() }

var errDamaged = errors.New("the key index is damaged")

// Reset replaces a damaged index by an empty one. Earlier views give right rows or errors (K3).
func (x *Index) Reset() error {
	old := x.db.Load()
	old.shield.fence()
	if err := x.openEmpty(); err != nil {
		return err
	}
	// Allow no longer reaches these rows, and a view may keep the old database for long.
	old.rows.advance(step{}, false)
	return old.release()
}

func (x *Index) openEmpty() error {
	err := x.config.FS.RemoveAll(x.config.Dir)
	if err == nil {
		err = x.open()
	}
	if err != nil {
		return fmt.Errorf("open the key index in %s: %w", x.config.Dir, err)
	}
	return nil
}
