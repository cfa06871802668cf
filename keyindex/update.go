package keyindex

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// updateFileBytes splits a large update, so that a compaction rewrites only the part it overlaps.
const updateFileBytes = 16 << 20

// Update is a set of changes to one table, written in ascending key order into sorted files.
type Update struct {
	// Through is the mark that the table has once the update is applied.
	Through schema.Commit
	// Along holds the updates of other tables that are applied and discarded with this one, and get its mark.
	Along []*Update

	index      *Index
	table      schema.TableID
	paths      []string
	file       *sstable.Writer
	fileBytes  int
	key, value []byte
	// journal holds the changes for the row cache, unless there are too many.
	journal  []byte
	overlong bool
}

// maxJournalBytes is about the keys and rows of a large tiering round.
const maxJournalBytes = 32 << 20

// NewUpdate starts an update. Call Discard when done with it, applied or not.
func (x *Index) NewUpdate(table schema.TableID) *Update { return &Update{index: x, table: table} }

// Table returns the one that the update changes.
func (u *Update) Table() schema.TableID { return u.table }

// Expect says about how many bytes will be put, so that no journal is begun in vain.
func (u *Update) Expect(bytes int) { u.overlong = u.overlong || bytes > 2*maxJournalBytes }

// DropJournal frees the update's memory, at the price of the table's rows in the row cache.
func (u *Update) DropJournal() { u.overlong, u.journal = true, nil }

// Put sets a key's row. A zero Row deletes the key.
func (u *Update) Put(key []byte, r Row) error {
	if err := u.openFile(); err != nil {
		return err
	}
	u.key = appendKey(u.key[:0], u.table, key)
	u.fileBytes += len(u.key) + len(r.Stored)
	u.value = r.AppendTo(u.value[:0])
	if u.overlong = u.overlong || len(u.journal) > min(maxJournalBytes, int(u.index.config.RowCacheBytes/4)); u.overlong {
		u.journal = nil
	} else {
		var short [64]byte
		u.journal = row.AppendBytes(row.AppendBytes(u.journal, appendCacheKey(short[:0], u.table, key)), u.value)
	}
	if r.ID == 0 {
		return u.file.Delete(u.key)
	}
	return u.file.Set(u.key, u.value)
}

func (u *Update) openFile() error {
	if u.file != nil && u.fileBytes < updateFileBytes {
		return nil
	}
	if err := u.Finish(); err != nil {
		return err
	}
	config := u.index.config
	path := config.FS.PathJoin(config.TempDir, rand.Text()+".sst")
	file, err := config.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	options := u.index.db.Load().writerOptions
	u.paths, u.fileBytes = append(u.paths, path), 0
	u.file = sstable.NewWriter(objstorageprovider.NewFileWritable(newBufferedFile(file)), options)
	return nil
}

// bufferedFile gathers Pebble's writes of 4 KiB, whose system calls would be a third of an update's time.
type bufferedFile struct {
	vfs.File
	buffer *bufio.Writer
}

var fileBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 256<<10) }}

func newBufferedFile(file vfs.File) *bufferedFile {
	buffer := fileBuffers.Get().(*bufio.Writer)
	buffer.Reset(file)
	return &bufferedFile{file, buffer}
}

func (f *bufferedFile) Write(data []byte) (int, error) { return f.buffer.Write(data) }

// Sync is the last thing that Pebble does with a file before it closes it.
func (f *bufferedFile) Sync() error {
	if err := f.buffer.Flush(); err != nil {
		return err
	}
	return f.File.Sync()
}

func (f *bufferedFile) Close() error {
	if f.buffer != nil {
		f.buffer.Reset(nil)
		fileBuffers.Put(f.buffer)
		f.buffer = nil
	}
	return f.File.Close()
}

// Finish completes the files, for Index.Apply.
func (u *Update) Finish() error {
	if u.file == nil {
		return nil
	}
	file := u.file
	u.file = nil
	return file.Close()
}

// Discard removes the files that were not ingested. Any that stay go when the server next starts.
func (u *Update) Discard() {
	_ = u.Finish()
	for _, path := range u.paths {
		_ = u.index.config.FS.Remove(path)
	}
	for _, other := range u.Along {
		other.Discard()
	}
	u.paths, u.Along = nil, nil
}

// Each reads a finished update back, in order. A deleted key has the zero Row.
func (u *Update) Each(visit func(key []byte, r Row) error) error {
	for _, path := range u.paths {
		if err := u.eachIn(path, visit); err != nil {
			return err
		}
	}
	return nil
}

func (u *Update) eachIn(path string, visit func(key []byte, r Row) error) (err error) {
	file, err := u.index.config.FS.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	reader, err := sstable.NewReader(context.Background(), readable, u.index.db.Load().readerOptions)
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	pairs, err := reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return err
	}
	for pair := pairs.First(); pair != nil && err == nil; pair = pairs.Next() {
		var held Row
		if pair.Kind() == sstable.InternalKeyKindSet {
			held = DecodeRow(pair.InPlaceValue())
		}
		err = visit(pair.K.UserKey[tableBytes:], held)
	}
	return errors.Join(err, pairs.Close())
}

func (u *Update) putMarks(marks map[schema.TableID]schema.Commit) error {
	if err := u.openFile(); err != nil {
		return err
	}
	for _, table := range slices.Sorted(maps.Keys(marks)) {
		if err := u.file.Set(markKey(table), binary.BigEndian.AppendUint64(u.index.markPrefix(), uint64(marks[table]))); err != nil {
			return err
		}
	}
	return u.Finish()
}

// deleteTable writes two files, because one would span every table in between.
func (u *Update) deleteTable() error {
	if err := u.openFile(); err != nil {
		return err
	}
	if err := errors.Join(u.file.Delete(markKey(u.table)), u.Finish(), u.openFile()); err != nil {
		return err
	}
	return errors.Join(u.file.DeleteRange(appendKey(nil, u.table, nil), appendKey(nil, u.table+1, nil)), u.Finish())
}
