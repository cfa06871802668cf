package lake

import (
	"errors"
	"fmt"
	"maps"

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
	parts := map[string]installedPart{}
	for _, part := range l.parts {
		parts[part.name] = part
	}
	return l.load(position+1, knownObjects{files, parts})
}

// knownObjects holds what has been read before, by name.
type knownObjects struct {
	files map[string]*File
	parts map[string]installedPart
}

// open returns the file with the deletions that are wanted, and true, or else with none.
func (k knownObjects) open(l *Lake, stored storedFile) (_ *File, done bool, err error) {
	file := k.files[stored.Name]
	if file == nil {
		file, err = l.OpenFile(stored.FileInfo)
		return file, false, err
	}
	if place := file.vector.Load(); place != nil && stored.Vector != nil && *place == *stored.Vector {
		return file, true, nil
	}
	return &File{content: file.content, live: file.ids}, false, nil
}

// TakeOver finds out what other leaders have written and removed. Nothing may be collected until
// the log has shown, afterwards, that this node still leads.
func (l *Lake) TakeOver() error {
	l.mu.Lock()
	maps.DeleteFunc(l.objects, func(_ string, held bool) bool { return !held })
	l.mu.Unlock()
	clear(l.retired)
	l.expiring, l.published = nil, map[schema.TableID]*publication{}
	names, err := l.storage.List("")
	if err != nil {
		return fmt.Errorf("list the lake: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range names {
		if ownObject.MatchString(name) && !l.objects[name] {
			l.objects[name] = false
		}
	}
	return nil
}
