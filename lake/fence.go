package lake

import (
	"errors"
	"fmt"
	"io/fs"
)

const manifestDir = "manifests"

// ErrFenced marks an Install that found another writer's manifest (L5).
var ErrFenced = errors.New("another server has written to this lake, so this one no longer will; give each database a lake of its own")

func manifestName(sequence uint64) string {
	return fmt.Sprintf(manifestDir+"/%020d.json", sequence)
}

// newestSequence is 0 if no name is a manifest's.
func newestSequence(names []string) (newest uint64) {
	for _, name := range names {
		var sequence uint64
		if _, err := fmt.Sscanf(name, manifestDir+"/%d", &sequence); err == nil && name == manifestName(sequence) {
			newest = max(newest, sequence)
		}
	}
	return newest
}

// Claim lets a writer tell, at its next start, whether another has written since.
type Claim struct {
	Writer string `json:"writer"`
	// Sequence numbers the manifest that the writer started from.
	Sequence uint64 `json:"sequence"`
}

// Claim must be stored before the first Install.
func (l *Lake) Claim() Claim { return Claim{l.writer, l.sequence} }

// Honours reports whether the newest manifest is the one that was claimed, or the claimant's own.
func (l *Lake) Honours(claim Claim) bool {
	return l.sequence == claim.Sequence || l.sequence > claim.Sequence && l.author == claim.Writer
}

// putNext stores a manifest under the next number, unless another writer has got there (L5).
func (l *Lake) putNext(body []byte) error {
	name := manifestName(l.sequence + 1)
	switch err := l.putJSON(name, body); {
	case errors.Is(err, fs.ErrExist):
		taken, err := l.readRoot(name)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrInDoubt, err)
		}
		if taken.Author != l.writer {
			l.forget(name)
			return l.fence(name)
		}
		// An attempt that was in doubt has been stored. If it is this very one, its files must stay.
		l.sequence++
		if err = l.putNext(body); err != nil && !errors.Is(err, ErrInDoubt) {
			err = fmt.Errorf("%w: %w", ErrInDoubt, err)
		}
		return err
	case errors.As(err, &doubtful{}):
		return fmt.Errorf("%w: %w", ErrInDoubt, err)
	case err != nil:
		return err
	}
	l.sequence, l.author = l.sequence+1, l.writer
	// The name may have been free only because a writer that is far ahead has collected it.
	names, err := l.storage.List(manifestDir)
	if newest := newestSequence(names); err == nil && newest > l.sequence {
		err = l.fence(manifestName(newest))
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInDoubt, err)
	}
	return nil
}

func (l *Lake) fence(name string) error {
	l.fenced = fmt.Errorf("found %s: %w", l.storage.Locate(name), ErrFenced)
	return l.fenced
}
