package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"tarn/loadgen/drive"
)

// A question is a query and the way to judge its answer by the model as it stands.
type question struct {
	sql   string
	judge func(*sample) error
}

// A batch is a request to /append and what it does to the model.
type batch struct {
	rows  int
	apply func()
}

// A sample is an answer that is kept to be judged after the slice.
type sample struct {
	question
	drive.Answer
}

// An entry is a write or a sample, at the commit where the replay meets it.
type entry struct {
	commit int64
	apply  func()
	sample *sample
}

// A journal collects writes and samples during a slice, and replays them in commit order after
// it (L4). Judging therefore takes no processor time from the server while it is measured.
type journal struct {
	acknowledged atomic.Int64 // the highest commit that a writer has been told of

	mu       sync.Mutex
	entries  []entry
	replayed int64 // the commit of the last write that the model has
}

func (j *journal) recordWrite(commit int64, apply func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry{commit: commit, apply: apply})
	j.acknowledged.Store(max(commit, j.acknowledged.Load()))
}

// recordSample keeps an answer to a request that was sent after commit due was acknowledged.
// It may name an earlier commit, if nothing since has changed it; it must then be true at both.
func (j *journal) recordSample(s *sample, due int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if s.Commit >= j.replayed {
		j.entries = append(j.entries, entry{commit: s.Commit, sample: s})
	}
	if s.Commit < due {
		j.entries = append(j.entries, entry{commit: due, sample: s})
	}
}

func (j *journal) Audit() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries := j.entries
	j.entries = nil
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.position(), b.position()) })
	for _, e := range entries {
		if e.sample != nil {
			if err := e.judge(); err != nil {
				return err
			}
			continue
		}
		if e.commit <= j.replayed {
			return fmt.Errorf("a write was given commit %d, but another already had commit %d", e.commit, j.replayed)
		}
		e.apply()
		j.replayed = e.commit
	}
	return nil
}

// position puts a commit's write before the answers that include it.
func (e entry) position() int64 {
	if e.sample == nil {
		return 2 * e.commit
	}
	return 2*e.commit + 1
}

func (e entry) judge() error {
	s := e.sample
	err := s.judge(s)
	if err == nil {
		return nil
	}
	problem := "wrong"
	if s.Commit < e.commit {
		problem = "stale"
	}
	return drive.WrongAnswer(fmt.Errorf("%s answer: at commit %d, %w", problem, e.commit, err),
		&drive.Request{Target: []byte("/sql"), Body: []byte(s.sql)}, &s.Answer)
}
