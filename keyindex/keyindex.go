// Package keyindex maps each key in the lake to its row, in Pebble. It is derived data.
//
// Invariants:
//   - K1: A table's rows and its mark change in one atomic, durable ingestion.
//   - K2: A table's mark is the commit through which it equals the lake. Without one, its rows
//     mean nothing.
//   - K3: A View never changes.
//   - K4: An index that cannot be opened, or is another database's, is replaced by an empty one.
//   - K5: A write that fails never ends the process, and never changes what a View reads.
//   - K6: Once Pebble has reported a fatal error, every read of it fails, and the index is damaged.
package keyindex

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"tarn/internal/base/schema"
)

const formatVersion = 1

// minCacheBytes has room for the memtable and a few index blocks.
const minCacheBytes = 4 << 20

// Config says where the index lives and how much memory it may use.
type Config struct {
	FS  vfs.FS
	Dir string
	// TempDir holds sorted files until they are ingested. It is on the same file system as Dir.
	TempDir  string
	Database uuid.UUID
	// CacheBytes is for Pebble's blocks, and RowCacheBytes for single rows.
	CacheBytes, RowCacheBytes int64
	// MaxRowCacheBytes is how far Index.Allow can raise RowCacheBytes.
	MaxRowCacheBytes int64
	Logger           *slog.Logger
	// OnDamage, if set, is called when Damaged becomes true. It must not block.
	OnDamage func()
}

// Index is the open index. Apply, Clear, Reset and View must not be called concurrently.
type Index struct {
	config Config
	db     atomic.Pointer[database]
	marks  Marks
	// uncleared has the tables that have lost their marks, and still have rows since Clear has failed.
	uncleared map[schema.TableID]bool
}

// Marks says how far the index has come.
type Marks struct {
	// Tiered is the last manifest whose changes the index has taken in.
	Tiered schema.Commit
	// Tables holds each table's mark (K2).
	Tables map[schema.TableID]schema.Commit
}

// Open opens the index, or starts an empty one (K4).
func Open(config Config) (*Index, error) {
	index := &Index{config: config, uncleared: map[schema.TableID]bool{}}
	err := index.open()
	if err == nil {
		return index, nil
	}
	config.Logger.Warn("the key index is unusable and will be rebuilt from the lake", "cause", err)
	if err := index.openEmpty(); err != nil {
		return nil, err
	}
	return index, nil
}

func (x *Index) open() (err error) {
	db := &database{config: &x.config, rows: newRowCache(x.config.RowCacheBytes, x.config.MaxRowCacheBytes)}
	db.files.FS = x.config.FS
	db.shield = &shield{FS: &db.files, log: x.config.Logger}
	db.users.Store(1)
	db.blocks = pebble.NewCache(max(x.config.CacheBytes, minCacheBytes))
	defer db.blocks.Unref()
	options := &pebble.Options{
		FS:                 db.shield,
		Cache:              db.blocks,
		FormatMajorVersion: pebble.FormatFlushableIngestExcises,
		// Everything arrives by ingestion, so there is nothing for a WAL or a memtable to hold.
		DisableWAL:          true,
		MemTableSize:        256 << 10,
		Logger:              pebbleLogger{db},
		MaxManifestFileSize: manifestBytes,
		EventListener: &pebble.EventListener{
			DataCorruption: db.noteCorruption, ManifestCreated: func(pebble.ManifestCreateInfo) { db.manifests.Add(1) },
		},
	}
	options.Levels[0] = pebble.LevelOptions{
		FilterPolicy:         bloom.FilterPolicy(10),
		BlockRestartInterval: 4,
		// One index block for a file saves a step in every lookup. Smaller data blocks than the default would
		// multiply these, which must all stay cached.
		IndexBlockSize: 1 << 20,
		// Compactions replace the cached blocks all the time, and each miss would decompress one.
		Compression: func() *sstable.CompressionProfile { return sstable.NoCompression },
	}
	options.EnsureDefaults()
	if db.DB, err = pebble.Open(x.config.Dir, options); err != nil {
		return err
	}
	db.writerOptions, db.readerOptions = options.MakeWriterOptions(0, db.TableFormat()), options.MakeReaderOptions()
	if err := x.readMarks(db); err != nil {
		return errors.Join(err, db.Close())
	}
	db.noteSize()
	x.db.Store(db)
	return nil
}

// Table ID 0 is never a table's, so it holds the marks, under the ID of the table that each is for.
// The mark of table 0 itself is Marks.Tiered.
func markKey(table schema.TableID) []byte {
	return binary.BigEndian.AppendUint32(appendKey(nil, 0, nil), uint32(table))
}

func (x *Index) markPrefix() []byte { return append([]byte{formatVersion}, x.config.Database[:]...) }

func (x *Index) readMarks(db *database) error {
	x.marks = Marks{Tables: map[schema.TableID]schema.Commit{}}
	marks, err := db.NewIter(&pebble.IterOptions{UpperBound: appendKey(nil, 1, nil)})
	if err != nil {
		return err
	}
	for marks.First(); marks.Valid(); marks.Next() {
		commit, ours := bytes.CutPrefix(marks.Value(), x.markPrefix())
		if !ours || len(commit) != 8 || len(marks.Key()) != 8 {
			return errors.Join(errors.New("it is of another database or format"), marks.Close())
		}
		x.marks.set(schema.TableID(binary.BigEndian.Uint32(marks.Key()[tableBytes:])), schema.Commit(binary.BigEndian.Uint64(commit)))
	}
	return marks.Close()
}

func (m *Marks) set(table schema.TableID, commit schema.Commit) {
	if table == 0 {
		m.Tiered = commit
	} else {
		m.Tables[table] = commit
	}
}

// Marks returns the marks, which are valid until the next Apply or Clear.
func (x *Index) Marks() Marks { return x.marks }

// Apply takes in finished updates of different tables, with their marks (K1), and raises
// Marks.Tiered to tiered.
func (x *Index) Apply(tiered schema.Commit, updates ...*Update) error {
	changed := map[schema.TableID]schema.Commit{0: max(tiered, x.marks.Tiered)}
	for _, update := range updates {
		changed[update.table] = update.Through
		for _, other := range update.Along {
			changed[other.table], updates = update.Through, append(slices.Clip(updates), other)
		}
	}
	for _, update := range updates {
		if !x.uncleared[update.table] {
			continue
		}
		if err := x.Clear(update.table); err != nil {
			return fmt.Errorf("update the key index: %w", err)
		}
	}
	markFile := x.NewUpdate(0)
	defer markFile.Discard()
	if err := markFile.putMarks(changed); err != nil {
		return err
	}
	paths := markFile.paths
	var made step
	for _, update := range updates {
		paths, made.journals = append(paths, update.paths...), append(made.journals, update.journal)
		// A table without a mark has no rows, so the cache has none of them to correct.
		if _, marked := x.marks.Tables[update.table]; marked && update.overlong {
			made.dropped = append(made.dropped, update.table)
		} else if update.overlong {
			made.filled = append(made.filled, update.table)
		}
	}
	if err := x.ingest(paths, made); err != nil {
		return fmt.Errorf("update the key index: %w", err)
	}
	for table, commit := range changed {
		x.marks.set(table, commit)
	}
	for _, update := range updates {
		x.db.Load().rows.want(update.table)
	}
	return nil
}

// Clear removes a table's rows and its mark.
func (x *Index) Clear(table schema.TableID) error {
	removal := x.NewUpdate(table)
	defer removal.Discard()
	if err := removal.deleteTable(); err != nil {
		return err
	}
	delete(x.marks.Tables, table)
	if err := x.ingest(removal.paths, step{dropped: []schema.TableID{table}}); err != nil {
		x.uncleared[table] = true
		return err
	}
	delete(x.uncleared, table)
	return nil
}

func (x *Index) ingest(paths []string, made step) error {
	if x.Damaged() {
		return errDamaged
	}
	db := x.db.Load()
	err := db.Ingest(context.Background(), paths)
	if err == nil && db.broken.Load() {
		err = errDamaged
	}
	db.rows.advance(made, err == nil)
	db.noteSize()
	return err
}

// Close closes the index once every View is closed. A damaged index is removed.
func (x *Index) Close() error {
	err := x.db.Load().Close()
	if x.Damaged() {
		return x.config.FS.RemoveAll(x.config.Dir)
	}
	return err
}

type pebbleLogger struct{ db *database }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.db.config.Logger.Debug("key index", "message", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.db.config.Logger.Error("key index", "message", fmt.Sprintf(format, args...))
}

// Fatalf is called when one of Pebble's own invariants is broken, often under its lock, so it can
// neither wait nor panic. Pebble goes on, and nothing that it returns is believed any more (K6).
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.db.broken.Store(true)
	l.db.condemn(fmt.Errorf(format, args...))
}
