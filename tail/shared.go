package tail

import (
	"errors"

	"tarn/internal/schema"
)

// Position is a place in a shared log. Positions ascend, and 0 is before everything.
type Position uint64

// SharedLog is the Log of one leader of a cluster, from its fence until it fails or is closed.
// Append and Note must not be called concurrently.
type SharedLog interface {
	Log
	// Note stores a message to the followers between two commits.
	Note(note []byte) error
	// Position is the end of what has been stored.
	Position() Position
	// Release lets the followers apply what has been stored, which the leader's own readers see by now.
	Release()
}

// SharedEntry is what one Append or one Note has stored.
type SharedEntry struct {
	Position Position
	// Records are the commits from First on.
	First   schema.Commit
	Records [][]byte
	Note    []byte
}

// ErrInDoubt marks a failed write to a shared log that may have been stored all the same.
var ErrInDoubt = errors.New("its outcome is unknown")
