package kv

import (
	"fmt"
	"strconv"

	"tarn/loadgen/drive"
)

type aggregateProbe struct {
	model    *Model
	excluded int64
	onPeer   bool
}

// Aggregate asks for the dashboard without one key, a different one each time. No cache has
// seen the query, yet its answer takes one subtraction to work out. It is for one client, at rest.
func Aggregate(m *Model) drive.Probe { return &aggregateProbe{model: m} }

// PeerAggregate asks the same of a server without Tarn-Cache.
func PeerAggregate(m *Model) drive.Probe { return &aggregateProbe{model: m, onPeer: true} }

func (p *aggregateProbe) Next(req *drive.Request) {
	p.excluded = p.model.excluded.Add(1)
	p.Rehearse(req)
}

func (p *aggregateProbe) Rehearse(req *drive.Request) {
	req.Target = append(req.Target, "/sql"...)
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
	return ans.WantPath("miss")
}
