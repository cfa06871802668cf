package loadgen

import (
	"fmt"
	"strconv"
)

// aggregateProbe asks for the dashboard without one key, a different one each time. No cache has
// seen the query, yet its answer takes one subtraction to work out. It is for one client, at rest.
type aggregateProbe struct {
	model    *model
	excluded int64
	onPeer   bool
}

func newAggregateProbe(m *model) probe { return &aggregateProbe{model: m} }

func newDuckDBAggregateProbe(m *model) probe { return &aggregateProbe{model: m, onPeer: true} }

func (p *aggregateProbe) next(req *request) {
	p.excluded = p.model.excluded.Add(1)
	p.rehearse(req)
}

func (p *aggregateProbe) rehearse(req *request) {
	req.target = append(req.target, "/sql"...)
	req.body = strconv.AppendInt(append(req.body, dashboardSQL+" AND id <> "...), p.excluded, 10)
}

func (p *aggregateProbe) check(ans *answer, _, _ instant) error {
	got, err := parseTotals(ans.body)
	if err != nil {
		return err
	}
	want := p.model.history.latest().totals
	if p.excluded < p.model.keys() {
		want = want.minus(shareOf(p.model.lastAcknowledged(p.excluded)))
	}
	if got != want {
		return fmt.Errorf("wrong aggregate: want %s", want)
	}
	if p.onPeer {
		return nil
	}
	return checkPath(ans, "miss")
}
