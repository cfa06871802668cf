package lake

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/google/uuid"

	"tarn/internal/base/schema"
)

// In a cluster's lake the log says who may write, in place of L5. A manifest is numbered by the place
// in the log where its writer announced it, so the one with the highest number is the newest even if
// a former leader's arrives late.

// Share makes Collect keep every object for the time of retention, since followers may need it.
func (l *Lake) Share() { l.shared = true }

func (l *Lake) putAt(position uint64, body []byte) error {
	err := l.putJSON(manifestName(position+1), body)
	if errors.As(err, &doubtful{}) {
		return fmt.Errorf("%w: %w", ErrInDoubt, err)
	} else if err == nil {
		l.sequence = position + 1
	}
	return err
}

// StartOver replaces the only manifest by the first of a new cluster. That has a new ID, so no log
// and no derived data of the old database can pass for its own.
func (l *Lake) StartOver(manifest *Manifest) error {
	if err := l.remove(l.root); err != nil {
		return err
	}
	manifest.Database, manifest.LogPosition = uuid.New(), new(uint64)
	return l.Install(manifest)
}

// NewestPosition returns the LogPosition of the newest manifest that any node has installed.
func (l *Lake) NewestPosition() (uint64, error) {
	names, err := l.storage.List(manifestDir)
	return max(newestSequence(names), 1) - 1, err
}

// Follow makes another node's manifest the current one. What known has of it is not read again.
func (l *Lake) Follow(position uint64, known []*Table) (*Manifest, error) {
	files := map[string]*File{}
	for _, table := range known {
		for _, file := range table.Files {
			files[file.Name] = file
		}
	}
	parts, marks := map[string]installedPart{}, map[string]*markLayer{}
	for _, part := range l.parts {
		parts[part.name] = part
		for i, name := range part.Marks.names() {
			marks[name] = part.Marks[i]
		}
	}
	return l.load(position+1, knownObjects{files, parts, marks})
}

// knownObjects holds what has been read before, by name.
type knownObjects struct {
	files map[string]*File
	parts map[string]installedPart
	marks map[string]*markLayer
}

// TakeOver finds out what other leaders have written and removed. Nothing may be collected until
// the log has shown, afterwards, that this node still leads.
func (l *Lake) TakeOver() error {
	l.mu.Lock()
	maps.DeleteFunc(l.objects, func(_ string, held bool) bool { return !held })
	l.mu.Unlock()
	clear(l.retired)
	clear(l.plain)
	l.expiring, l.published, l.sweptAt = nil, map[schema.TableID]*publication{}, time.Time{}
	_, err := l.list()
	return err
}
