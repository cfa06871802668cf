package delta

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"time"

	"tarn/internal/base/fault"
)

// LastCheckpointName is the file in LogDir that points to a recent checkpoint. It alone is overwritten.
const LastCheckpointName = "_last_checkpoint"

// CommitName is the name of a version's commit in LogDir.
func CommitName(version int64) string { return fmt.Sprintf("%020d.json", version) }

// CheckpointName is that of a checkpoint in one part.
func CheckpointName(version int64) string { return fmt.Sprintf("%020d.checkpoint.parquet", version) }

// logFile captures a version, the mark of a checkpoint, and the number of its parts.
var logFile = regexp.MustCompile(`^(\d{20})(?:\.json|(\.checkpoint)(?:\.parquet|\.\d{10}\.(\d{10})\.parquet|\.[0-9a-fA-F-]{36}\.(?:json|parquet)))$`)

// Listing is the files of a log.
type Listing struct {
	// Version is the newest, or -1 if the log is empty.
	Version int64
	// Checkpoints is in order of version.
	Checkpoints []Checkpoint
	commits     map[int64]bool
}

// Checkpoint names the parts of one. That of version -1 has none, and stands for the start of the log.
type Checkpoint struct {
	Version int64
	Parts   []string
}

// List sorts out the names in LogDir. It ignores a checkpoint that lacks a part.
func List(names []string) Listing {
	listing, parts := Listing{Version: -1, commits: map[int64]bool{}}, map[string][]string{}
	for _, name := range slices.Sorted(slices.Values(names)) {
		match := logFile.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		version, err := strconv.ParseInt(match[1], 10, 64)
		if err != nil {
			continue
		}
		whole := []string{name}
		if match[3] != "" {
			set := match[1] + match[3]
			parts[set] = append(parts[set], name)
			if whole = parts[set]; fmt.Sprintf("%010d", len(whole)) != match[3] {
				continue
			}
		}
		if listing.Version = version; match[2] == "" {
			listing.commits[version] = true
		} else {
			listing.Checkpoints = append(listing.Checkpoints, Checkpoint{version, whole})
		}
	}
	return listing
}

// Newest returns the checkpoint that the fewest commits follow.
func (l Listing) Newest() Checkpoint {
	if len(l.Checkpoints) == 0 {
		return Checkpoint{Version: -1}
	}
	return l.Checkpoints[len(l.Checkpoints)-1]
}

// Oldest returns the checkpoint that the most commits follow, without a gap and up to a limit.
// If there is none, it is Newest.
func (l Listing) Oldest(limit int64) Checkpoint {
	earliest := l.Version
	for l.commits[earliest] && l.Version-earliest < limit {
		earliest--
	}
	for _, checkpoint := range slices.Concat([]Checkpoint{{Version: -1}}, l.Checkpoints) {
		if checkpoint.Version >= earliest {
			return checkpoint
		}
	}
	return l.Newest()
}

// CommitsAfter names the commits that lead from a version to the newest.
func (l Listing) CommitsAfter(version int64) (names []string, err error) {
	for version < l.Version {
		if version++; !l.commits[version] {
			return nil, damaged(CommitName(version), errors.New("it is missing, and no later checkpoint stands for it"))
		}
		names = append(names, CommitName(version))
	}
	return names, nil
}

func damaged(name string, cause error) error {
	return fault.Bad(fault.StateBadData, "read %s/%s: %w", LogDir, name, cause)
}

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
