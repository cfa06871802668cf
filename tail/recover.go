package tail

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
)

// Recovery says which log to open and where its records go.
type Recovery struct {
	FS       vfs.FS
	Dir      string
	Database uuid.UUID
	// Tiered is the last commit that the lake holds. The log must have all later ones.
	Tiered schema.Commit
	// From is the first commit wanted, at most Tiered + 1. Replay starts later if it is trimmed.
	From schema.Commit
	// Apply receives each record in order, and may keep it.
	Apply func(commit schema.Commit, record []byte) error
}

// OpenLog replays the log in a directory and returns it, ready for the next commit.
func OpenLog(r Recovery) (Log, error) {
	if err := durable.MakeDir(r.FS, r.Dir); err != nil {
		return nil, err
	}
	l := &fileLog{fs: r.FS, dir: r.Dir, tiered: r.Tiered, current: segmentHeader{database: r.Database}, next: r.Tiered + 1}
	if err := l.readHeaders(); err != nil {
		return nil, err
	}
	if err := l.replay(r); err != nil {
		return nil, err
	}
	// A new segment voids a torn end. If the disk is full, reads work and Append tries again.
	if err := l.startSegment(); err != nil && len(l.segments) == 0 {
		return nil, err
	}
	return l, nil
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", durable.ErrDamaged, fmt.Sprintf(format, args...))
}

func readError(path string, err error) error {
	if errors.Is(err, durable.ErrDamaged) {
		return fmt.Errorf("read log %s: %w; restore the data directory from a backup", path, err)
	}
	return fmt.Errorf("read log %s: %w", path, err)
}

func (l *fileLog) readHeaders() error {
	names, err := l.fs.List(l.dir)
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		path := l.fs.PathJoin(l.dir, name)
		switch {
		case strings.HasSuffix(name, segmentSuffix+temporarySuffix):
			err = l.fs.Remove(path)
		case strings.HasSuffix(name, segmentSuffix):
			err = l.readHeader(path)
		}
		if err != nil {
			return readError(path, err)
		}
	}
	return nil
}

func (l *fileLog) readHeader(path string) error {
	file, err := l.fs.Open(path)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(file, segmentHeaderBytes))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	header, err := decodeSegmentHeader(data)
	switch {
	case err != nil:
		return err
	case header.database != l.current.database:
		return damaged("it belongs to another database than the lake beside it")
	case path != l.path(header.epoch):
		return damaged("its header names segment %d", header.epoch)
	}
	l.segments, l.current = append(l.segments, header), header
	return nil
}

func (l *fileLog) replay(r Recovery) error {
	if len(l.segments) == 0 {
		if r.Tiered > 0 {
			return readError(l.dir, damaged("it has no segment, so commits after %d may be lost", r.Tiered))
		}
		return nil
	}
	// Trimming is not synced, so a crash may have left any of the trimmed segments.
	start := len(l.segments) - 1
	for start > 0 && l.segments[start].first > r.From &&
		(l.segments[start].first > r.Tiered+1 || l.segments[start-1].epoch+1 == l.segments[start].epoch) {
		start--
	}
	if first := l.segments[start]; first.first > r.Tiered+1 {
		return readError(l.path(first.epoch), damaged("commits %d to %d are missing before it", r.Tiered+1, first.first-1))
	}
	for i := start; i < len(l.segments); i++ {
		var end schema.Commit
		if i+1 < len(l.segments) {
			end = l.segments[i+1].first
		}
		data, err := l.syncAndRead(l.segments[i].epoch)
		if err == nil {
			err = l.replaySegment(r, l.segments[i], data, end)
		}
		if err != nil {
			return readError(l.path(l.segments[i].epoch), err)
		}
	}
	if l.next <= r.Tiered {
		return readError(l.dir, damaged("it ends at commit %d, before the lake's %d", l.next-1, r.Tiered))
	}
	return nil
}

// replaySegment applies the commits before end, or all whole ones if end is 0.
func (l *fileLog) replaySegment(r Recovery, header segmentHeader, data []byte, end schema.Commit) error {
	l.next = header.first
	offset := segmentHeaderBytes
	var record []byte
	for l.next != end {
		f, ok := header.decodeFrame(data[offset:])
		if !ok || f.commit != l.next {
			break
		}
		offset += frameHeaderBytes + len(f.payload)
		if record = append(record, f.payload...); !f.last {
			continue
		}
		if l.next >= r.From {
			if err := r.Apply(l.next, record); err != nil {
				return fmt.Errorf("commit %d: %w", l.next, err)
			}
		}
		record = nil
		l.next++
	}
	if l.next != end && (end != 0 || header.declaresSynced(data[offset:], l.next)) {
		return damaged("commit %d, at byte %d, was acknowledged and is unreadable", l.next, offset)
	}
	return nil
}

// syncAndRead syncs first, because a killed process may have left frames that are not durable.
func (l *fileLog) syncAndRead(epoch uint64) ([]byte, error) {
	file, err := l.fs.OpenReadWrite(l.path(epoch), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	syncErr := file.Sync()
	data, err := io.ReadAll(file)
	return data, errors.Join(syncErr, err, file.Close())
}

// declaresSynced looks past a bad frame for one that was written after commit became durable.
func (h segmentHeader) declaresSynced(data []byte, commit schema.Commit) bool {
	for offset := range data {
		if f, ok := h.decodeFrame(data[offset:]); ok && f.synced >= commit {
			return true
		}
	}
	return false
}

func (l *fileLog) Verify() error {
	l.mu.Lock()
	segments, next := slices.Clone(l.segments), l.next
	l.mu.Unlock()
	var failures error
	for i, header := range segments {
		end := next
		if i+1 < len(segments) {
			// A crash may have left a trimmed segment without its successor.
			if end = segments[i+1].first; segments[i+1].first <= l.tiered+1 && header.epoch+1 != segments[i+1].epoch {
				continue
			}
		}
		if err := l.verifySegment(header, end); err != nil {
			failures = errors.Join(failures, readError(l.path(header.epoch), err))
		}
	}
	return failures
}

func (l *fileLog) verifySegment(header segmentHeader, end schema.Commit) error {
	file, err := l.fs.Open(l.path(header.epoch))
	if errors.Is(err, fs.ErrNotExist) {
		return damaged("the file is missing")
	} else if err != nil {
		return err
	}
	data, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if _, err := decodeSegmentHeader(data); err != nil {
		return err
	}
	return new(fileLog).replaySegment(Recovery{From: math.MaxUint64}, header, data, end)
}
