package tenants

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"tarn/loadgen/drive"
)

// clockSlack covers the drift between the wall clock and the monotonic one.
const clockSlack = 10 * time.Millisecond

// A sample is an answer that is kept to be judged. Over Postgres its commit is -1.
type sample struct {
	question
	drive.Answer
	due int64 // the highest commit that was acknowledged before the request was sent
}

// judge holds an answer to its commit. That may be before the one that was due, if nothing since has changed
// the answer: it must then be true at both.
func (h *History) judge(ctx context.Context, s *sample) (err error) {
	if s.Commit < 0 {
		err = h.judgeWithoutCommit(ctx, s)
	} else if err = h.judgeAt(ctx, s, s.Commit); err == nil && s.Commit < s.due {
		if err = h.judgeAt(ctx, s, s.due); err != nil {
			err = fmt.Errorf("stale or %w", err)
		}
	}
	if err == nil {
		return nil
	}
	asked := &drive.Request{Target: []byte("/sql"), Body: s.panel.appendBody(nil, &s.values)}
	err = fmt.Errorf("%s: %w\n  values:  %s", s.panel.Name, err, s.describeValues())
	return drive.WrongAnswer(err, asked, &s.Answer)
}

// describeValues shows what the excerpt of a long request leaves out.
func (q *question) describeValues() (text []byte) {
	for _, name := range q.panel.names {
		text = append(q.values.append(fmt.Appendf(text, "$%s=", name), name, inSQL), ' ')
	}
	return text
}

// judgeWithoutCommit accepts the state at any commit that the server can have had while it answered.
func (h *History) judgeWithoutCommit(ctx context.Context, s *sample) error {
	err := h.judgeAt(ctx, s, s.due)
	for _, w := range h.after(s.due) {
		if errors.Is(err, errWrong) && w.sentAt <= s.AnsweredAt {
			err = h.judgeAt(ctx, s, w.commit)
		}
	}
	return err
}

// judgeAt accepts, for a panel that reads the clock, any instant between the request and the answer.
// Such a panel has ts > now() - span, so only the instants at which an event leaves that range differ.
func (h *History) judgeAt(ctx context.Context, s *sample, commit int64) error {
	earliest, latest := s.SentAt.Time().Add(-clockSlack), s.AnsweredAt.Time().Add(clockSlack)
	err := h.compare(ctx, s, commit, earliest)
	if !errors.Is(err, errWrong) || !s.panel.readsClock() {
		return err
	}
	var leaving []struct{ TS time.Time }
	span := s.values.span()
	query := fmt.Sprintf("SELECT DISTINCT ts FROM events WHERE ts BETWEEN %s AND %s",
		timeSQL(earliest.Add(-span)), timeSQL(latest.Add(-span)))
	if err := h.server.CallJSON(ctx, drive.Uncached, query, &leaving); err != nil {
		return err
	}
	for i := 0; i < len(leaving) && errors.Is(err, errWrong); i++ {
		err = h.compare(ctx, s, commit, leaving[i].TS.Add(span))
	}
	return err
}

func timeSQL(t time.Time) string {
	return string(inSQL.time([]byte("TIMESTAMPTZ "), t.UTC().Truncate(time.Microsecond)))
}

// compare has DuckDB answer the sample's question at a commit and an instant.
func (h *History) compare(ctx context.Context, s *sample, commit int64, now time.Time) error {
	then := panel(s.panel.Name, s.panel.style, h.asOf(commit, strings.ReplaceAll(s.panel.sql, "now()", timeSQL(now))))
	right, err := h.server.Call(ctx, drive.Uncached, string(then.appendBody(nil, &s.values)))
	if err != nil {
		return fmt.Errorf("ask for the right answer: %w", err)
	}
	want, err := readJSON(right.Body)
	if err != nil {
		return err
	}
	read := readJSON
	if s.Commit < 0 {
		read = readTuples
	}
	got, err := read(s.Body)
	if err == nil {
		err = got.equal(want)
	}
	if err != nil {
		return fmt.Errorf("%w: at commit %d, %w", errWrong, commit, err)
	}
	return nil
}

var errWrong = errors.New("wrong answer")
