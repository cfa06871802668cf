package loadgen

import (
	"errors"
	"fmt"
	"time"
)

var errNoCommit = errors.New("the answer has no Tarn-Commit")

// dashboardProbe repeats the dashboard. An answer may name a commit whose acknowledgement is
// still on its way to the writer, so answers are kept and audited after the slice.
type dashboardProbe struct {
	history   *history
	target    string
	staleness time.Duration
	sightings []sighting
}

// A sighting stands for a run of equal answers, of which the last is the most out of date.
type sighting struct {
	commit     int64
	totals     totals
	lastSentAt instant
}

func (s sighting) String() string { return fmt.Sprintf("200, Tarn-Commit: %d, %s", s.commit, s.totals) }

func newExactDashboardProbe(m *model) probe {
	return &dashboardProbe{history: &m.history, target: "/sql"}
}

func newStaleDashboardProbe(m *model) probe {
	return &dashboardProbe{history: &m.history, target: "/sql?stale_ms=1000", staleness: time.Second}
}

func (p *dashboardProbe) next(req *request) {
	req.target = append(req.target, p.target...)
	req.body = append(req.body, dashboardSQL...)
}

func (p *dashboardProbe) check(ans *answer, sentAt, _ instant) error {
	got, err := parseTotals(ans.body)
	if err != nil {
		return err
	}
	if ans.commit < 0 {
		return errNoCommit
	}
	if n := len(p.sightings); n > 0 && p.sightings[n-1].commit == ans.commit && p.sightings[n-1].totals == got {
		p.sightings[n-1].lastSentAt = sentAt
	} else {
		p.sightings = append(p.sightings, sighting{ans.commit, got, sentAt})
	}
	return nil
}

func (p *dashboardProbe) audit() error {
	for _, s := range p.sightings {
		if err := p.history.verify(s.totals, s.commit, s.lastSentAt.add(-p.staleness)); err != nil {
			var req request
			p.next(&req)
			return wrongAnswer(err, &req, s)
		}
	}
	p.sightings = p.sightings[:0]
	return nil
}
