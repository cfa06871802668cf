package loadgen

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

const staleBound = time.Second

// acknowledgements remembers when the writer was told of each row.
type acknowledgements struct {
	mu      sync.Mutex
	batches []acknowledgedBatch
	// byRow holds the batches that an audit has taken in.
	byRow map[row]instant
}

type acknowledgedBatch struct {
	rows []row
	at   instant
}

// timeOf is for between slices. It gives 0 for a row of an earlier workload.
func (a *acknowledgements) timeOf(r row) instant {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byRow == nil {
		a.byRow = map[row]instant{}
	}
	for _, batch := range a.batches {
		for _, written := range batch.rows {
			a.byRow[written] = batch.at
		}
	}
	a.batches = nil
	return a.byRow[r]
}

// notingProbe is the writer's, beside lookups that may be stale.
type notingProbe struct {
	*upsertProbe
	noted *acknowledgements
}

func (p *notingProbe) check(ans *answer, sentAt, answeredAt instant) error {
	p.noted.mu.Lock()
	p.noted.batches = append(p.noted.batches, acknowledgedBatch{slices.Clone(p.rows), answeredAt})
	p.noted.mu.Unlock()
	return p.upsertProbe.check(ans, sentAt, answeredAt)
}

// staleLookupProbe reads a random row with stale_ms, and audits the answers that were out of date.
type staleLookupProbe struct {
	*lookupProbe
	noted  *acknowledgements
	missed []missedWrite
}

type missedWrite struct {
	row
	sentAt instant
}

func newStaleLookupProbe(m *model, noted *acknowledgements) probe {
	return &staleLookupProbe{lookupProbe: lookupIn("kv", m, m.randomKey), noted: noted}
}

func (p *staleLookupProbe) next(req *request) {
	p.lookupProbe.next(req)
	req.target = append(req.target, "?stale_ms=1000"...)
}

func (p *staleLookupProbe) check(ans *answer, sentAt, answeredAt instant) error {
	err := p.lookupProbe.check(ans, sentAt, answeredAt)
	for missed := p.oldest; err != nil && missed.generation > 0; missed.generation-- {
		if p.isRow(ans, row{missed.key, missed.generation - 1}) {
			p.missed, err = append(p.missed, missedWrite{missed, sentAt}), nil
		}
	}
	return err
}

func (p *staleLookupProbe) audit() error {
	for _, missed := range p.missed {
		if p.noted.timeOf(missed.row) < missed.sentAt.add(-staleBound) {
			return fmt.Errorf("stale row: a lookup with stale_ms=1000 lacked %s, which was acknowledged more than a second before", missed.appendJSON(nil))
		}
	}
	p.missed = p.missed[:0]
	return nil
}
