package delta

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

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
