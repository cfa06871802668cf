package store

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/google/uuid"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/lake"
	"tarn/tail"
)

// member is what a store has as one node of a cluster.
//
// Invariants:
//   - M1: A commit or a compaction counts only in the term in which it began, since the IDs and the
//     files that it took may be another leader's to reuse or collect in between.
//   - M2: A leader publishes and collects only after the log has stored its manifest's announcement.
//     So every later leader starts from that manifest.
//   - M3: A follower applies only what the leader's own readers see, and never writes to the lake.
//   - M4: The head has every write that any node acknowledged before currentAt.
type member struct {
	// term is nil on a follower.
	term      atomic.Pointer[term]
	currentAt atomic.Int64
	leader    atomic.Pointer[Leader]
	// news is closed and replaced when any of those changes.
	news   atomic.Pointer[chan struct{}]
	doubts chan struct{}
	// announced is the position of a manifest that is yet to be swapped in, or 0.
	announced atomic.Uint64
	wake      chan struct{}
}

// term is one spell of leading.
type term struct {
	log tail.SharedLog
	// listed is set once the lake has been taken over. lakeMu guards it and the rest.
	listed bool
	// unusedSeal is the position of a seal that has no manifest, or 0. announced is that of the last
	// announcement.
	unusedSeal, announced tail.Position
}

func newMember() *member {
	m := &member{doubts: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
	m.news.Store(new(make(chan struct{})))
	m.currentAt.Store(int64(never))
	return m
}

// Shared reports whether the store is one node's of a cluster.
func (s *Store) Shared() bool { return s.member != nil }

// Follows reports whether changes come from another node.
func (s *Store) Follows() bool { return s.member != nil && s.member.term.Load() == nil }

// currentTerm is nil on a single node, and on a follower.
func (s *Store) currentTerm() *term {
	if s.member == nil {
		return nil
	}
	return s.member.term.Load()
}

// CheckLeads tells a writer on a follower where to go.
func (s *Store) CheckLeads() error { return s.checkTerm(s.currentTerm()) }

// checkTerm refuses work that did not begin under this node's present leadership (M1), and all
// work after a halt (S8).
func (s *Store) checkTerm(began *term) error {
	if err := s.Halted(); err != nil {
		return err
	}
	if s.member == nil || began != nil && began == s.member.term.Load() {
		return nil
	}
	if leader := s.member.leader.Load(); leader != nil && began == nil {
		return fault.New(fault.Unavailable, fault.StateReadOnly, "this node follows the one at %s, and nothing was written; connect to that one, or write over HTTP, which any node passes on", leader.URL)
	}
	return errLeaderChanged
}

var errLeaderChanged = fault.New(fault.Unavailable, fault.StateUnavailable, "the cluster's leader has changed, and nothing was written; send it again")

const howToMove = "move that server's data with tarn backup and tarn restore --cluster"

// openSharedLake creates the database, unless another node is first.
func (s *Store) openSharedLake(manifest *lake.Manifest) (_ *lake.Manifest, err error) {
	if segments, _ := s.config.FS.List(s.logDir()); len(segments) > 0 {
		return nil, fmt.Errorf("%s holds a single server's data; give the node an empty --data, and %s", s.config.Dir, howToMove)
	}
	if manifest == nil {
		manifest = &lake.Manifest{Database: uuid.New(), LogPosition: new(uint64)}
		if err = s.lake.Install(manifest); errors.Is(err, fs.ErrExist) {
			s.lake, manifest, err = lake.Open(s.storage)
		}
	}
	if err == nil && manifest.LogPosition == nil {
		err = fmt.Errorf("%s is a single server's lake, whose log may hold more; %s", s.storage.Locate(""), howToMove)
	}
	if err != nil {
		return nil, err
	}
	s.lake.Share()
	s.log = termLog{s.member}
	return manifest, nil
}

// Lead starts to take writes. The store must have applied all of the log before the term's fence.
func (s *Store) Lead(log tail.SharedLog) {
	s.lakeMu.Lock()
	defer s.lakeMu.Unlock()
	s.headMu.Lock()
	defer s.headMu.Unlock()
	s.member.term.Store(&term{log: log})
	s.tidy = false
	s.publish(s.Head().draft(), false)
	s.Heard("")
	signal(s.member.wake)
}

// StepDown closes the term's log, and returns once nothing uses it.
func (s *Store) StepDown() {
	s.member.currentAt.Store(min(s.member.currentAt.Load(), int64(version.Now())))
	_ = s.member.term.Swap(nil).log.Close()
	s.lakeMu.Lock()
	defer s.lakeMu.Unlock()
	s.headMu.Lock()
	defer s.headMu.Unlock()
}

// Interrupt fails every request to a bucket from now on, so that a node can stop while one hangs.
func (s *Store) Interrupt() { s.storage.Interrupt() }

// takeOver comes before the first round's seal, so that this round's announcement proves that no
// other leader was writing what it lists (M2).
func (s *Store) takeOver() (err error) {
	if t := s.currentTerm(); t != nil && !t.listed {
		err = s.lake.TakeOver()
		t.listed = err == nil
	}
	return err
}

// termLog is the log of whatever term is running.
type termLog struct{ *member }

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
