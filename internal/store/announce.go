package store

import (
	"encoding/json"
	"errors"

	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/tail"
)

// termLog is the log of whatever term is running.
type termLog struct{ *Role }

func (l termLog) with(use func(tail.SharedLog) error) error {
	if t := l.term.Load(); t != nil {
		return use(t.log)
	}
	return errLeaderChanged
}

func (l termLog) Append(records [][]byte) error {
	return l.with(func(log tail.SharedLog) error { return log.Append(records) })
}

func (l termLog) Cut() error { return l.with(tail.SharedLog.Cut) }

func (l termLog) Trim(through schema.Commit) error {
	return l.with(func(log tail.SharedLog) error { return log.Trim(through) })
}

// Verify leaves the log to the leader's check.
func (l termLog) Verify() error {
	if t := l.term.Load(); t != nil {
		return t.log.Verify()
	}
	return nil
}

func (termLog) Close() error { return nil }

// note is what a leader tells its followers of a tiering round, as JSON.
type note struct {
	// Sealed means that the commits before this note are to go into a manifest.
	Sealed bool `json:"sealed,omitempty"`
	// Installed is the position of the seal whose manifest is now in force.
	Installed uint64 `json:"installed,omitempty"`
}

// writeNote returns the note's position, or nil on a single node. It needs headMu.
func (t *Tiering) writeNote(n note) (position *uint64, err error) {
	if !t.role.shared {
		return nil, nil
	}
	body, err := json.Marshal(n)
	if err != nil {
		return nil, err
	}
	err = termLog{t.role}.with(func(log tail.SharedLog) error {
		err := log.Note(body)
		position = new(uint64(log.Position()))
		return err
	})
	return position, err
}

// announce needs Tiering.mu, so that no bulk write comes between a seal and its manifest (M2).
func (t *Tiering) announce(manifest *lake.Manifest) error {
	if !t.role.shared {
		return nil
	}
	t.timeline.headMu.Lock()
	defer t.timeline.headMu.Unlock()
	position, err := t.writeNote(note{Installed: *manifest.LogPosition})
	if term := t.role.currentTerm(); term != nil && err == nil {
		term.announced = tail.Position(*position)
	}
	return err
}

// writeSeal uses the seal of a round that failed again, if nothing has come since. Otherwise the
// retries would use up what room a full log has left for notes.
func (t *Tiering) writeSeal() (position *uint64, err error) {
	term := t.role.currentTerm()
	if term != nil && term.unusedSeal != 0 && term.unusedSeal == term.log.Position() {
		return new(uint64(term.unusedSeal)), nil
	}
	position, err = t.writeNote(note{Sealed: true})
	if term != nil && err == nil {
		term.unusedSeal = tail.Position(*position)
	}
	return position, err
}

// install gives up the seal once a manifest may have its number.
func (t *Tiering) install(manifest *lake.Manifest) error {
	err := t.lake.Install(manifest)
	if term := t.role.currentTerm(); term != nil && (err == nil || errors.Is(err, lake.ErrInDoubt)) {
		term.unusedSeal = 0
	}
	return err
}

// logHasGrown is true even without a commit if a full log has taken only some pieces of one.
func (t *Tiering) logHasGrown() bool {
	term := t.role.currentTerm()
	return term != nil && term.log.Position() != term.announced
}

// takeOver comes before the first round's seal, so that this round's announcement proves that no
// other leader was writing what it lists (M2).
func (t *Tiering) takeOver() (err error) {
	if term := t.role.currentTerm(); term != nil && !term.listed {
		err = t.lake.TakeOver()
		term.listed = err == nil
	}
	return err
}
