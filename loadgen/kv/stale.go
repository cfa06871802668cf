package kv

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"tarn/loadgen/drive"
)

// StaleBound is the stale_ms of stale reads.
const StaleBound = time.Second

// acknowledgements remembers when the writer was told of each row.
type acknowledgements struct {
	mu      sync.Mutex
	batches []acknowledgedBatch
	// byRow holds the batches that an audit has taken in.
	byRow map[Row]drive.Instant
}

type acknowledgedBatch struct {
	rows []Row
	at   drive.Instant
}

// NoteWrites has the model remember when each row is acknowledged, until stop.
func (m *Model) NoteWrites() (stop func()) {
	m.noted = &acknowledgements{byRow: map[Row]drive.Instant{}}
	return func() { m.noted = nil }
}

func (a *acknowledgements) add(rows []Row, at drive.Instant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.batches = append(a.batches, acknowledgedBatch{slices.Clone(rows), at})
}

// timeOf is for between slices. It gives 0 for a row of an earlier workload.
func (a *acknowledgements) timeOf(r Row) drive.Instant {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, batch := range a.batches {
		for _, written := range batch.rows {
			a.byRow[written] = batch.at
		}
	}
	a.batches = nil
	return a.byRow[r]
}

type staleLookupProbe struct {
	*lookupProbe
	missed []missedWrite
}

type missedWrite struct {
	Row
	sentAt drive.Instant
}

// StaleLookup reads a random row with stale_ms, and audits the answers that were out of date. It needs NoteWrites.
func StaleLookup(m *Model) drive.Probe {
	return &staleLookupProbe{lookupProbe: lookupIn("kv", m, m.RandomKey)}
}

func (p *staleLookupProbe) Next(req *drive.Request) {
	p.lookupProbe.Next(req)
	req.Target = append(req.Target, "?stale_ms=1000"...)
}

func (p *staleLookupProbe) Check(ans *drive.Answer) error {
	err := p.lookupProbe.Check(ans)
	for missed := p.oldest; err != nil && missed.Generation > 0; missed.Generation-- {
		if p.isRow(ans, Row{missed.Key, missed.Generation - 1}) {
			p.missed, err = append(p.missed, missedWrite{missed, ans.SentAt}), nil
		}
	}
	return err
}

func (p *staleLookupProbe) Audit() error {
	for _, missed := range p.missed {
		if p.model.noted.timeOf(missed.Row) < missed.sentAt.Add(-StaleBound) {
			return fmt.Errorf("stale row: a lookup with stale_ms=1000 lacked %s, which was acknowledged more than a second before",
				missed.AppendJSON(nil))
		}
	}
	p.missed = p.missed[:0]
	return nil
}
