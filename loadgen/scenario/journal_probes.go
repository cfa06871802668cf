package scenario

import (
	"bytes"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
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
