package tail

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
)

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
			failures = errors.Join(failures, l.damage(l.path(header.epoch), err))
		}
	}
	return failures
}

func (l *fileLog) verifySegment(header segmentHeader, end schema.Commit) error {
	file, err := l.fs.Open(l.path(header.epoch))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: the file is missing", durable.ErrDamaged)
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
