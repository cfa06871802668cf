package kv

import (
	"fmt"
	"time"

	"tarn/loadgen/drive"
)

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
	totals     Totals
	lastSentAt drive.Instant
}

func (s sighting) String() string { return fmt.Sprintf("200, Tarn-Commit: %d, %s", s.commit, s.totals) }

// ExactDashboard allows no staleness.
func ExactDashboard(m *Model) drive.Probe {
	return &dashboardProbe{history: &m.history, target: "/sql"}
}

// StaleDashboard allows StaleBound.
func StaleDashboard(m *Model) drive.Probe {
	return &dashboardProbe{history: &m.history, target: "/sql?stale_ms=1000", staleness: StaleBound}
}

func (p *dashboardProbe) Next(req *drive.Request) {
	req.Target = append(req.Target, p.target...)
	req.Body = append(req.Body, DashboardSQL...)
}

func (p *dashboardProbe) Check(ans *drive.Answer) error {
	got, err := ParseTotals(ans.Body)
	if err != nil {
		return err
	}
	if ans.Commit < 0 {
		return drive.ErrNoCommit
	}
	if n := len(p.sightings); n > 0 && p.sightings[n-1].commit == ans.Commit && p.sightings[n-1].totals == got {
		p.sightings[n-1].lastSentAt = ans.SentAt
	} else {
		p.sightings = append(p.sightings, sighting{ans.Commit, got, ans.SentAt})
	}
	return nil
}

func (p *dashboardProbe) Audit() error {
	if err := p.history.order(); err != nil {
		return err
	}
	for _, s := range p.sightings {
		if err := p.history.verify(s.totals, s.commit, s.lastSentAt.Add(-p.staleness)); err != nil {
			var req drive.Request
			p.Next(&req)
			return drive.WrongAnswer(err, &req, s)
		}
	}
	p.sightings = p.sightings[:0]
	return nil
}
