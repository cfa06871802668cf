package scenario

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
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

// sampleInterval is how often each client keeps an answer. Sampling by time favours the slow
// answers, which are those that the server had to work out.
const sampleInterval = 50 * time.Millisecond

// questionProbe asks questions exactly, and keeps samples in the journal.
type questionProbe struct {
	*journal
	choose   func() question
	interval time.Duration // 0 keeps every answer
	uncached bool

	asked    question
	due      int64
	sampleAt drive.Instant
}

func (j *journal) reader(choose func() question) drive.Probe {
	return &questionProbe{journal: j, choose: choose, interval: sampleInterval}
}

// judged keeps every answer to one question.
func (j *journal) judged(q question) *questionProbe {
	return &questionProbe{journal: j, choose: func() question { return q }}
}

func (p *questionProbe) Next(req *drive.Request) {
	p.asked, p.due = p.choose(), p.acknowledged.Load()
	req.Target = append(req.Target, "/sql"...)
	if p.uncached {
		req.Target = append(req.Target, "?cache=off"...)
	}
	req.Body = append(req.Body, p.asked.sql...)
}

func (p *questionProbe) Check(ans *drive.Answer) error {
	if ans.Commit < 0 {
		return drive.ErrNoCommit
	}
	if ans.AnsweredAt >= p.sampleAt {
		p.sampleAt = ans.AnsweredAt.Add(p.interval)
		kept := &sample{p.asked, *ans}
		kept.Body, kept.Cache = bytes.Clone(ans.Body), nil
		p.recordSample(kept, p.due)
	}
	return nil
}

// A feed is a stream of writes to one table.
type feed struct {
	table string
	rate  float64 // batches a second
	// fill appends the next batch to the body. Several connections call it at once.
	fill func(*drive.Request) batch
}

// feedProbe writes a feed's batches, and keeps them in the journal.
type feedProbe struct {
	*journal
	feed feed
	sent batch
}

func (j *journal) writer(f feed) drive.Probe { return &feedProbe{journal: j, feed: f} }

func (p *feedProbe) Next(req *drive.Request) {
	req.Target = append(append(req.Target, "/append/"...), p.feed.table...)
	p.sent = p.feed.fill(req)
}

func (p *feedProbe) Check(ans *drive.Answer) error {
	commit, err := kv.ParseAcknowledgement(ans.Body, p.sent.rows)
	if err == nil {
		p.recordWrite(commit, p.sent.apply)
	}
	return err
}
