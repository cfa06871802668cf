package delta

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"

	"tarn/internal/fault"
)

// CommitName is the name of a version's commit in LogDir.
func CommitName(version int64) string { return fmt.Sprintf("%020d.json", version) }

// CheckpointName is that of a checkpoint in one part.
func CheckpointName(version int64) string { return fmt.Sprintf("%020d.checkpoint.parquet", version) }

// logFile captures a version, the mark of a checkpoint, and the number of its parts.
var logFile = regexp.MustCompile(`^(\d{20})(?:\.json|(\.checkpoint)(?:\.parquet|\.\d{10}\.(\d{10})\.parquet|\.[0-9a-fA-F-]{36}\.(?:json|parquet)))$`)

// Segment is the files of a log that make its newest version.
type Segment struct {
	// Version is -1 if the log is empty.
	Version             int64
	Checkpoint, Commits []string
}

// FindSegment chooses among the names in LogDir. It ignores a checkpoint that lacks a part.
func FindSegment(names []string) (Segment, error) {
	segment, checkpointed := Segment{Version: -1}, int64(-1)
	commits, parts := map[int64]bool{}, map[string][]string{}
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
		if segment.Version = version; match[2] == "" {
			commits[version] = true
		} else {
			segment.Checkpoint, checkpointed = whole, version
		}
	}
	for version := checkpointed + 1; version <= segment.Version; version++ {
		if !commits[version] {
			return Segment{}, damaged(CommitName(version), errors.New("it is missing, and no later checkpoint stands for it"))
		}
		segment.Commits = append(segment.Commits, CommitName(version))
	}
	return segment, nil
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
}

// Load replays a segment. read returns a file by its name in LogDir.
func (s Segment) Load(read func(name string) ([]byte, error)) (*Snapshot, error) {
	snapshot := &Snapshot{Files: map[string]*Add{}}
	pending := slices.Concat(s.Checkpoint, s.Commits)
	for len(pending) > 0 {
		name := pending[0]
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
		pending = pending[1:]
		for _, action := range actions {
			if action.Sidecar != nil && slices.Contains(s.Checkpoint, name) {
				pending = slices.Insert(pending, 0, "_sidecars/"+path.Base(decodePath(action.Sidecar.Path)))
			}
		}
		snapshot.Apply(actions)
	}
	if snapshot.Protocol == nil || snapshot.Metadata == nil {
		return nil, fault.Bad(fault.StateBadData, "%s has no commit with the table's protocol and metadata", LogDir)
	}
	return snapshot, snapshot.Protocol.checkReadable()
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
			if name := decodePath(action.Remove.Path); s.Files[name] != nil && s.Files[name].Vector.ID() == action.Remove.Vector.ID() {
				delete(s.Files, name)
			}
		}
	}
	for _, action := range actions {
		if action.Add != nil {
			s.Files[decodePath(action.Add.Path)] = action.Add
		}
	}
}

var fileScheme = regexp.MustCompile(`^file:(//(localhost)?)?/`)

// decodePath leaves any scheme but file in place.
func decodePath(uri string) string {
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
