package delta

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"time"

	"tarn/internal/base/fault"
)

// Snapshot is a table at one version.
type Snapshot struct {
	Protocol *Protocol
	Metadata *Metadata
	// Files holds the files under their decoded paths.
	Files map[string]*Add
	// Removed holds the tombstones, which tell a vacuum what readers of older versions still need.
	Removed map[string]*Remove
}

// NewSnapshot returns a table before its first version.
func NewSnapshot() *Snapshot {
	return &Snapshot{Files: map[string]*Add{}, Removed: map[string]*Remove{}}
}

// Reader returns a file by its name in LogDir.
type Reader func(name string) ([]byte, error)

// Actions reads a commit, or one part of a checkpoint without its sidecars.
func (read Reader) Actions(name string) ([]Action, error) {
	data, err := read(name)
	if err != nil {
		return nil, err
	}
	decode := decodeCommit
	if path.Ext(name) == ".parquet" {
		decode = decodeCheckpoint
	}
	actions, err := decode(data)
	if err != nil {
		return nil, damaged(name, err)
	}
	return actions, nil
}

// Checkpoint reads a checkpoint's parts and their sidecars. No parts give an empty snapshot.
func (read Reader) Checkpoint(parts []string) (*Snapshot, error) {
	snapshot, names := NewSnapshot(), slices.Clone(parts)
	for i := 0; i < len(names); i++ {
		actions, err := read.Actions(names[i])
		if err != nil {
			return nil, err
		}
		for _, action := range actions {
			if action.Sidecar != nil && i < len(parts) {
				names = append(names, "_sidecars/"+path.Base(DecodePath(action.Sidecar.Path)))
			}
		}
		snapshot.Apply(actions)
	}
	return snapshot, nil
}

// Check refuses a table that tarn cannot read.
func (s *Snapshot) Check() error {
	if s.Protocol == nil || s.Metadata == nil {
		return fault.Bad(fault.StateBadData, "%s has no commit with the table's protocol and metadata", LogDir)
	}
	return s.Protocol.checkReadable()
}

// Apply takes in the actions of one commit, whose order means nothing.
func (s *Snapshot) Apply(actions []Action) {
	for _, action := range actions {
		switch {
		case action.Protocol != nil:
			s.Protocol = action.Protocol
		case action.Metadata != nil:
			s.Metadata = action.Metadata
		case action.Remove != nil:
			name, vector := DecodePath(action.Remove.Path), action.Remove.Vector
			if s.Files[name] != nil && s.Files[name].Vector.ID() == vector.ID() {
				delete(s.Files, name)
			}
			s.Removed[tombstoneKey(name, vector)] = action.Remove
		}
	}
	for _, action := range actions {
		if action.Add != nil {
			name := DecodePath(action.Add.Path)
			s.Files[name] = action.Add
			delete(s.Removed, tombstoneKey(name, action.Add.Vector))
		}
	}
}

func tombstoneKey(name string, vector *Vector) string { return name + "\x00" + vector.ID() }

// ExpireTombstones drops those of the files that were removed by a moment.
func (s *Snapshot) ExpireTombstones(by time.Time) {
	maps.DeleteFunc(s.Removed, func(_ string, remove *Remove) bool { return remove.Deleted <= by.UnixMilli() })
}

var fileScheme = regexp.MustCompile(`^file:(//(localhost)?)?/`)

// DecodePath turns the URI in an action into a path. It leaves any scheme but file in place.
func DecodePath(uri string) string {
	uri = fileScheme.ReplaceAllString(uri, "/")
	if decoded, err := url.PathUnescape(uri); err == nil {
		return decoded
	}
	return uri
}

func decodeCommit(data []byte) (actions []Action, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var action Action
		if err := decoder.Decode(&action); errors.Is(err, io.EOF) {
			return actions, nil
		} else if err != nil {
			return nil, err
		}
		actions = append(actions, action)
	}
}

// EncodeCommit returns the content of a commit's file.
func EncodeCommit(actions []Action) ([]byte, error) {
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	for _, action := range actions {
		if err := encoder.Encode(action); err != nil {
			return nil, err
		}
	}
	return content.Bytes(), nil
}
