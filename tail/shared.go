package tail

import (
	"errors"

	"tarn/internal/base/schema"
)

// Position is a place in a shared log. Positions ascend, and 0 is before everything.
type Position uint64

// SharedLog is the Log of one leader of a cluster, from its fence until it is closed or fails
// with an error other than ErrFull.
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

// ErrFull marks a write that a shared log has refused for want of room. Its writer goes on, and a Trim
// makes room.
var ErrFull = errors.New("the log is full")

// ErrInDoubt marks a failed write to a shared log that may have been stored all the same.
var ErrInDoubt = errors.New("its outcome is unknown")
