package kv

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"tarn/loadgen/drive"
)

// DashboardSQL is the query that is repeated.
const DashboardSQL = "SELECT count(*), sum(amount) FROM kv WHERE amount > 900"

const dashboardThreshold = 900

var errNotTotals = errors.New("wrong answer: want one row with a count and a sum")

// Totals is the dashboard's answer, or a change to it.
type Totals struct {
	Count, Sum int64
}

// Add counts one more row.
func (t *Totals) Add(amount int64) { t.Count, t.Sum = t.Count+1, t.Sum+amount }

// Plus is the sum of both.
func (t Totals) Plus(other Totals) Totals { return Totals{t.Count + other.Count, t.Sum + other.Sum} }

func (t Totals) minus(other Totals) Totals { return Totals{t.Count - other.Count, t.Sum - other.Sum} }

func (t Totals) String() string { return fmt.Sprintf("count %d and sum %d", t.Count, t.Sum) }

// shareOf returns what a row adds to the dashboard.
func shareOf(r Row) Totals {
	if amount := r.Amount(); amount > dashboardThreshold {
		return Totals{1, amount}
	}
	return Totals{}
}

// Change is what writing the row does to the dashboard.
func (r Row) Change() Totals { return shareOf(r).minus(shareOf(Row{r.Key, r.Generation - 1})) }

// Loaded is the dashboard before any write.
func Loaded(keys int64) (all Totals) {
	for key := range keys {
		all = all.Plus(shareOf(Row{Key: key}))
	}
	return all
}

// ParseTotals reads the values by position, since DuckDB chooses the columns' names.
func ParseTotals(body []byte) (Totals, error) {
	var t Totals
	s := scanner{rest: body}
	s.expect("[{")
	s.skipName()
	t.Count = s.number()
	s.expect(",")
	s.skipName()
	t.Sum = s.number()
	s.expect("}]")
	if !s.matched() {
		return Totals{}, errNotTotals
	}
	return t, nil
}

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

type aggregateProbe struct {
	model    *Model
	excluded int64
	onPeer   bool
}

// Aggregate has the executor run the dashboard without one key, a different one each time. Nothing has
// seen the query, yet its answer takes one subtraction to work out. It is for one client, at rest.
func Aggregate(m *Model) drive.Probe { return &aggregateProbe{model: m} }

// PeerAggregate asks the same of a server without Tarn-Cache.
func PeerAggregate(m *Model) drive.Probe { return &aggregateProbe{model: m, onPeer: true} }

func (p *aggregateProbe) Next(req *drive.Request) {
	p.excluded = p.model.excluded.Add(1)
	p.Rehearse(req)
}

func (p *aggregateProbe) Rehearse(req *drive.Request) {
	if req.Target = append(req.Target, "/sql"...); !p.onPeer {
		// Slices would answer it otherwise.
		req.Target = append(req.Target, "?cache=off"...)
	}
	req.Body = strconv.AppendInt(append(req.Body, DashboardSQL+" AND id <> "...), p.excluded, 10)
}

func (p *aggregateProbe) Check(ans *drive.Answer) error {
	got, err := ParseTotals(ans.Body)
	if err != nil {
		return err
	}
	want := p.model.Totals()
	if p.excluded < p.model.keys() {
		want = want.minus(shareOf(p.model.LastAcknowledged(p.excluded)))
	}
	if got != want {
		return fmt.Errorf("wrong aggregate: want %s", want)
	}
	if p.onPeer {
		return nil
	}
	return ans.WantPath("bypass")
}
