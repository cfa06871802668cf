package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/tail"
)

// Producer identifies a write, so that a retry of it changes nothing.
type Producer struct {
	Name string
	Seq  uint64
	// PrevSeq, if given, must be the producer's mark.
	PrevSeq *uint64
}

// MarkError refuses a write whose PrevSeq is not its producer's mark.
type MarkError struct {
	Mark  uint64
	cause error
}

func (e *MarkError) Error() string { return e.cause.Error() }
func (e *MarkError) Unwrap() error { return e.cause }

// Check reports whether the write is a duplicate, or is refused, when its producer is at mark.
func (p *Producer) Check(mark uint64) (duplicate bool, err error) {
	if p.Seq > mark && p.PrevSeq != nil && *p.PrevSeq != mark {
		return false, &MarkError{mark, fault.New(fault.Conflict, fault.StateConflict,
			"producer %q is at mark %d, not at prev_seq=%d; resume after its mark", fault.Excerpt(p.Name), mark, *p.PrevSeq)}
	}
	return p.Seq <= mark, nil
}

// Receipt describes a write that was acknowledged.
type Receipt struct {
	Commit    schema.Commit
	Duplicate bool
	// Mark is the producer's, after the write.
	Mark uint64
}

// proposal is a record on its way to the log.
type proposal struct {
	term     *term
	record   []byte
	sections []section
	producer *Producer
	// marked is the table that the producer writes to.
	marked   schema.TableID
	expected []expectation
	unique   []uniqueWrite
	// follows has the progress that each materialized view must still have.
	follows map[schema.TableID]*schema.Progress
	// resumes, unless it is nil, has the position that a source must still have.
	resumes *resumption
	// atHead, unless it is nil, makes the record from the head. It then comes first in its group.
	atHead func(head *Snapshot) error
	// indexed lists the batches whose rows the index takes in. Their proposer holds Tiering.mu.
	indexed []*Batch

	receipt Receipt
	err     error
	// wake says whether to lead the next group, or that the proposal has its outcome.
	wake chan bool
}

// commitQueue lets one proposer at a time write for all who are waiting.
type commitQueue struct {
	mu      sync.Mutex
	waiting []*proposal
	led     bool
}

// propose returns once p is published or has failed.
func (s *Store) propose(p *proposal) (Receipt, error) {
	q := &s.queue
	q.mu.Lock()
	q.waiting = append(q.waiting, p)
	if q.led {
		p.wake = make(chan bool, 1)
		q.mu.Unlock()
		if lead := <-p.wake; !lead {
			return p.receipt, p.err
		}
		q.mu.Lock()
	}
	group := q.waiting
	q.waiting, q.led = nil, true
	q.mu.Unlock()

	s.commitGroup(group)

	q.mu.Lock()
	if q.led = len(q.waiting) > 0; q.led {
		q.waiting[0].wake <- true
	}
	q.mu.Unlock()
	for _, follower := range group[1:] {
		follower.wake <- false
	}
	return p.receipt, p.err
}

func (s *Store) commitGroup(group []*proposal) {
	s.headMu.Lock()
	defer s.headMu.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			failAll(group, fmt.Errorf("%w: %w", tail.ErrInDoubt, s.Role.halt(cause)))
		}
	}()
	for _, p := range group {
		p.err = s.Role.checkTerm(p.term)
	}
	if at := slices.IndexFunc(group, func(p *proposal) bool { return p.atHead != nil && p.err == nil }); at >= 0 {
		group = slices.Concat(group[at:at+1], group[:at], group[at+1:])
		group[0].err = s.contain(func() error { return group[0].atHead(s.Head()) })
	}
	accepted := checkConditions(s.Head(), group)
	if len(accepted) > 0 {
		records := make([][]byte, len(accepted))
		for i, p := range accepted {
			records[i] = p.record
		}
		if err := accepted[0].term.log.Append(records); err != nil {
			// A duplicate fails too: what it repeats may be in this very group.
			failAll(group, err)
			if errors.Is(err, tail.ErrFull) {
				s.Follower.wake.signal()
			}
			return
		}
		s.Stats.Syncs.Add(1)
		s.Stats.Commits.Add(int64(len(accepted)))
		s.applyGroup(accepted)
	}
	for _, p := range group {
		if p.receipt.Duplicate {
			p.receipt.Commit = s.Head().Commit
		}
	}
}

func checkConditions(head *Snapshot, group []*proposal) (accepted []*proposal) {
	var claimed claims
	for _, p := range group {
		if p.err != nil {
			continue
		}
		if p.producer != nil {
			var mark uint64
			if table := head.Table(p.marked); table != nil {
				mark = table.Mark(p.producer.Name)
			}
			for _, earlier := range accepted {
				if earlier.producer != nil && earlier.marked == p.marked && earlier.producer.Name == p.producer.Name {
					mark = earlier.producer.Seq
				}
			}
			p.receipt.Mark = max(mark, p.producer.Seq)
			p.receipt.Duplicate, p.err = p.producer.Check(mark)
		}
		for i := range p.expected {
			if !p.expected[i].holds(head, accepted) {
				p.err = ErrOvertaken
			}
		}
		if !p.followsOn(head, accepted) || !p.resumes.holds(head, accepted) {
			p.err = ErrOvertaken
		}
		if p.err == nil && !p.receipt.Duplicate && p.unique != nil {
			p.err = claimed.admit(head, p.unique...)
		}
		if p.err == nil && !p.receipt.Duplicate {
			accepted = append(accepted, p)
		}
	}
	return accepted
}

func (s *Store) applyGroup(accepted []*proposal) {
	draft, newBase := s.Head().draft(), false
	for i, p := range accepted {
		if i == 1 && accepted[0].atHead != nil {
			// Readers of the views take this snapshot, which the next commit may outdate.
			s.makeHead(draft, false)
			draft = draft.draft()
		}
		s.apply(draft, p.sections)
		p.receipt.Commit = draft.Commit
		for _, batch := range p.indexed {
			s.indexer.applyBulk(draft, batch.table.ID, batch.files.update, batch.resets())
			newBase = true
		}
	}
	s.publish(draft, newBase)
	if s.Tiering.due(draft) {
		s.roundWanted.signal()
	}
}

func failAll(group []*proposal, cause error) {
	for _, p := range group {
		p.err = appendFault(cause)
	}
}

func appendFault(err error) error {
	if errors.Is(err, tail.ErrInDoubt) {
		return fault.New(fault.Unavailable, fault.StateInDoubt, "the write may have been stored, and a retry is safe with producer and seq; %w", err)
	}
	return Retryable(fmt.Errorf("the write was not stored: %w", err))
}

// Retryable tells a writer that a retry may succeed, unless err has a kind already. A full disk keeps its own kind.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, tail.ErrFull) {
		return fault.New(fault.DiskFull, fault.StateDiskFull, "%w", err)
	}
	if kind, _ := fault.Classify(err); kind != fault.Internal {
		return err
	}
	return unavailable("%w", err)
}

// ErrOvertaken means that a row was written between a Tx's reading it and its commit. Nothing was done.
var ErrOvertaken = errors.New("the row has changed since it was read")

// expectation is a row that a write depends on.
type expectation struct {
	table *schema.Table
	key   []byte
	read  schema.Commit
}

// Expect makes the commit fail with ErrOvertaken unless a key is as it was at an earlier commit. So a
// write that depends on a few rows can share their tables' turns, and an fsync, with others (S3).
func (tx *Tx) Expect(table *schema.Table, key []byte, read schema.Commit) {
	tx.proposal.expected = append(tx.proposal.expected, expectation{table, key, read})
}

// holds judges by the tail alone, so a tiering round since the reading counts as a change.
func (e *expectation) holds(head *Snapshot, earlier []*proposal) bool {
	table := head.Table(e.table.ID)
	if table == nil || table.Table != e.table || table.lake.Through > e.read {
		return false
	}
	if entry := table.newest(e.key); entry != nil && entry.Commit > e.read {
		return false
	}
	for _, p := range earlier {
		for _, section := range p.sections {
			for i := 0; section.table == e.table.ID && i < len(section.entries); i++ {
				if bytes.Equal(section.entries[i].Key, e.key) {
					return false
				}
			}
		}
	}
	return true
}

func unavailable(format string, args ...any) error {
	return fault.New(fault.Unavailable, fault.StateUnavailable, format, args...)
}
