package attach

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/lake/delta"
)

// maxReplay bounds the commits that are read only to rank a keyed table's files. Each is a request in a
// bucket. Files older than that are ranked by what a checkpoint says of them.
const maxReplay = 1000

// deltaLog remembers a table's log, so that a poll reads only the commits that are new.
type deltaLog struct {
	version  int64
	snapshot *delta.Snapshot
	ranking  *ranking
	// newest names the last file that was read. Its stamp tells the table from another that has taken its place.
	newest string
	stamp  lake.Stamp
}

// deltaSource is a Delta table during one refresh.
type deltaSource struct {
	files tree
	root  string
	// before lists the files that are attached.
	before []*lake.AttachedFile
	keyed  bool
	// logDir is set by update.
	logDir string
}

func (s *deltaSource) read(name string) ([]byte, error) {
	return readFile(s.files, join(s.logDir, name))
}

func (l *deltaLog) update(source *deltaSource) (err error) {
	if source.logDir, err = source.files.resolve(join(source.root, delta.LogDir)); err != nil {
		return err
	}
	entries, err := source.files.readDir(source.logDir)
	if err != nil {
		return unreadable(err)
	}
	var names []string
	for _, entry := range entries {
		if !isEmptyCheckpoint(entry) {
			names = append(names, entry.Name())
		}
	}
	log := delta.List(names)
	if log.Version < 0 {
		return badData("%s has no commit yet", source.logDir)
	}
	// A table that has not been refreshed for long starts again from a checkpoint.
	near := l.version <= log.Version && l.version >= min(log.Newest().Version, log.Version-maxReplay)
	if commits, err := log.CommitsAfter(l.version); err == nil && near && has(entries, l.newest) {
		if stamp, err := source.stampOf(l.newest); err == nil && stamp == l.stamp {
			if err := l.advance(source, commits); !isBadData(err) {
				return err
			}
		}
	}
	// Old commits only refine the ranks, so one that is damaged or has just been cleaned up is done without.
	if oldest := log.Oldest(maxReplay); source.keyed && oldest.Version < log.Newest().Version {
		if err := l.load(source, log, oldest); !isBadData(err) {
			return err
		}
	}
	return l.load(source, log, log.Newest())
}

// isEmptyCheckpoint finds what a writer leaves that stops before its checkpoint's first byte.
func isEmptyCheckpoint(entry fs.DirEntry) bool {
	if !strings.Contains(entry.Name(), ".checkpoint.") {
		return false
	}
	info, err := entry.Info()
	return err == nil && info.Size() == 0
}

func badData(format string, args ...any) error { return fault.Bad(fault.StateBadData, format, args...) }

func isBadData(err error) bool {
	_, state := fault.Classify(err)
	return err != nil && state == fault.StateBadData
}

// load changes nothing if it fails.
func (l *deltaLog) load(source *deltaSource, log delta.Listing, from delta.Checkpoint) error {
	commits, err := log.CommitsAfter(from.Version)
	if err != nil {
		return err
	}
	loaded := deltaLog{version: from.Version}
	if len(commits) == 0 {
		loaded.newest = from.Parts[0]
		if loaded.stamp, err = source.stampOf(loaded.newest); err != nil {
			return err
		}
	}
	if loaded.snapshot, err = delta.Reader(source.read).Checkpoint(from.Parts); err != nil {
		return err
	}
	loaded.ranking = newRanking(loaded.snapshot)
	if err := loaded.advance(source, commits); err != nil {
		return err
	}
	if from.Version >= 0 && source.keyed {
		loaded.ranking.keepOrder(source.rankedBefore(loaded.snapshot))
	}
	*l = loaded
	return nil
}

func (s *deltaSource) stampOf(name string) (lake.Stamp, error) {
	file, err := s.files.stat(join(s.logDir, name))
	if err != nil {
		return lake.Stamp{}, err
	}
	return file.Stamp, nil
}

// advance leaves the log at the last commit that it could read.
func (l *deltaLog) advance(source *deltaSource, commits []string) error {
	for _, name := range commits {
		// With the stamp taken first, a commit that was still being written is read again.
		stamp, err := source.stampOf(name)
		if err != nil {
			return err
		}
		actions, err := delta.Reader(source.read).Actions(name)
		if err != nil {
			return err
		}
		l.version, l.newest, l.stamp = l.version+1, name, stamp
		l.ranking.commit(l.version, l.snapshot, actions)
		l.snapshot.Apply(actions)
		clear(l.snapshot.Removed)
	}
	return nil
}

// rankedBefore names the snapshot's files that are attached, in order of rank. That order may come from
// commits that are gone by now. One that follows the files' own times, as in release 1, says nothing of the log.
func (s *deltaSource) rankedBefore(snapshot *delta.Snapshot) (names []string) {
	if slices.IsSortedFunc(s.before, byStamp) {
		return nil
	}
	byPath := map[string]string{}
	for name := range snapshot.Files {
		if file, err := s.stat(name); err == nil {
			byPath[file.Path] = name
		}
	}
	for _, file := range s.before {
		if name, stays := byPath[file.Path]; stays {
			names = append(names, name)
		}
	}
	return names
}

func byStamp(a, b *lake.AttachedFile) int {
	return cmp.Or(cmp.Compare(a.Modified, b.Modified), compareNames(a.Path, b.Path))
}

func (s *deltaSource) stat(name string) (*lake.AttachedFile, error) {
	path, err := locate(s.root, name)
	if err != nil {
		return nil, err
	}
	file, err := s.files.stat(path)
	if err != nil {
		return nil, fmt.Errorf("the Delta table names a file that cannot be read: %w", err)
	}
	return file, nil
}

func (l *deltaLog) list(ctx context.Context, r *refresh) (*listing, error) {
	files, root, err := r.openRoot(ctx)
	if err != nil {
		return nil, err
	}
	source := &deltaSource{files: files, root: root, before: r.before.Files, keyed: r.old.Keyed() || len(r.key) > 0}
	if err = l.update(source); err == nil {
		err = l.snapshot.Check()
	}
	if err != nil {
		return nil, err
	}
	found := &listing{Revision: lake.Revision{DeltaVersion: new(l.version)}}
	if found.columns, found.origins, err = l.snapshot.Columns(); err != nil {
		return nil, err
	}
	for _, name := range l.ranking.order() {
		add := l.snapshot.Files[name]
		file, err := source.stat(name)
		if err != nil {
			return nil, fmt.Errorf("version %d: %w", l.version, err)
		}
		// Statistics are most of a log, and are not used.
		add.Stats = ""
		file.Partition, file.Vector = map[string]string{}, add.Vector.ID()
		for column, value := range add.Partition {
			if value != "" {
				file.Partition[schema.Fold(column)] = value
			}
		}
		if old := r.known()[file.Path]; old != nil && old.Vector == file.Vector {
			file.Deleted = old.Deleted
		} else if file.Deleted, err = readVector(source.files, source.root, add.Vector); err != nil {
			return nil, fmt.Errorf("read the deletion vector of %s: %w", file.Path, unreadable(err))
		}
		found.files = append(found.files, file)
	}
	return found, nil
}

func readVector(allowed tree, root string, vector *delta.Vector) (lake.Positions, error) {
	if vector == nil {
		return lake.Positions{}, nil
	}
	name, err := vector.Path()
	if err != nil {
		return lake.Positions{}, err
	}
	var stored io.ReaderAt
	if name != "" {
		if name, err = locate(root, name); err != nil {
			return lake.Positions{}, err
		}
		file, err := allowed.open(name)
		if err != nil {
			return lake.Positions{}, err
		}
		defer func() { _ = file.Close() }()
		stored = file
	}
	positions, err := vector.Read(stored)
	if err != nil {
		return lake.Positions{}, err
	}
	return lake.NewPositions(positions), nil
}
