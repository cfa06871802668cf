package loadgen

import (
	"bytes"
	"time"
)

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
	sampleAt instant
}

func (p *questionProbe) next(req *request) {
	p.asked, p.due = p.choose(), p.acknowledged.Load()
	req.target = append(req.target, "/sql"...)
	if p.uncached {
		req.target = append(req.target, "?cache=off"...)
	}
	req.body = append(req.body, p.asked.sql...)
}

func (p *questionProbe) check(ans *answer, sentAt, answeredAt instant) error {
	if ans.commit < 0 {
		return errNoCommit
	}
	if answeredAt >= p.sampleAt {
		p.sampleAt = answeredAt.add(p.interval)
		p.recordSample(&sample{p.asked, ans.commit, bytes.Clone(ans.body), sentAt, answeredAt}, p.due)
	}
	return nil
}

// A feed is a stream of writes to one table.
type feed struct {
	table string
	rate  float64 // batches a second
	// fill appends the next batch to the body. Several connections call it at once.
	fill func(*request) batch
}

// feedProbe writes a feed's batches, and keeps them in the journal.
type feedProbe struct {
	*journal
	feed feed
	sent batch
}

func (p *feedProbe) next(req *request) {
	req.target = append(append(req.target, "/append/"...), p.feed.table...)
	p.sent = p.feed.fill(req)
}

func (p *feedProbe) check(ans *answer, _, _ instant) error {
	commit, err := parseAcknowledgement(ans.body, p.sent.rows)
	if err == nil {
		p.recordWrite(commit, p.sent.apply)
	}
	return err
}
