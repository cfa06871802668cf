package loadgen

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// A patchSubject is a table like kv, its dashboard, and the times of its patches.
type patchSubject struct {
	table       table
	generations map[int64]int64
	totals      totals
	timings     *client
}

func newPatchSubject(name string, keys int64) *patchSubject {
	p := &patchSubject{
		table:       table{name, kvColumns, kvValuesSQL(), keys, ""},
		generations: map[int64]int64{}, timings: &client{latencies: newLatencies()},
	}
	for key := range keys {
		p.totals = p.totals.plus(shareOf(row{key: key}))
	}
	return p
}

func (p *patchSubject) dashboard() question {
	return question{strings.Replace(dashboardSQL, "kv", p.table.name, 1), func(s *sample) error {
		if got, err := parseTotals(s.body); err != nil || got != p.totals {
			return fmt.Errorf("want %s", p.totals)
		}
		return nil
	}}
}

// feed rewrites random keys. It is for one connection.
func (p *patchSubject) feed() feed {
	return feed{table: p.table.name, fill: func(req *request) batch {
		var change totals
		for range writerBatchRows {
			key := rand.Int64N(p.table.rows)
			old := row{key, p.generations[key]}
			next := row{key, old.generation + 1}
			p.generations[key] = next.generation
			change = change.plus(shareOf(next)).minus(shareOf(old))
			req.body = append(next.appendJSON(req.body), '\n')
		}
		return batch{writerBatchRows, func() { p.totals = p.totals.plus(change) }}
	}}
}

// writeAndAsk times one answer after one write, and counts the time if the answer was patched.
func (p *patchSubject) writeAndAsk(s *stage, c *conn) error {
	if _, err := c.ask(&feedProbe{journal: &s.journal, feed: p.feed()}, now()); err != nil {
		return err
	}
	ask := s.askOnce(p.dashboard())
	sentAt := now()
	answeredAt, err := c.ask(ask, sentAt)
	if err != nil {
		return err
	}
	p.timings.paths.count(c.answer.cache)
	if string(c.answer.cache) != "patched" {
		return nil
	}
	return p.timings.latencies.RecordValue(answeredAt.sub(sentAt).Nanoseconds())
}

// patchCost compares the time of one patch on two tables, one ten times the size of the other.
func (b *bench) patchCost(ctx context.Context, w workload) (Result, error) {
	const target = 1.5
	keys := int64(b.config.Keys)
	small, large := newPatchSubject("bench_small", keys), newPatchSubject("bench_large", 10*keys)
	return b.onStage(ctx, []table{small.table, large.table}, func(ctx context.Context, s *stage) (Result, error) {
		unprimed, err := s.prime(ctx, []question{small.dashboard(), large.dashboard()}, small.feed(), large.feed())
		if err != nil {
			return Result{}, err
		}
		c, err := dial(ctx, b.server.endpoint)
		if err != nil {
			return Result{}, err
		}
		var elapsed time.Duration
		for start := now(); elapsed < b.config.Duration; elapsed = now().sub(start) {
			for _, p := range []*patchSubject{small, large} {
				if err := p.writeAndAsk(s, c); err != nil {
					return Result{}, err
				}
			}
		}
		onSmall := (&crowd{clients: []*client{small.timings}, elapsed: elapsed}).figures()
		onLarge := (&crowd{clients: []*client{large.timings}, elapsed: elapsed}).figures()
		r := Result{
			Name: w.name, Clients: w.clients, Figures: onLarge, NotCounted: unprimed,
			Cache: sharesOf(append(small.timings.paths, large.timings.paths...)),
		}
		r.compare(Comparison{What: "the slower median patch over the faster", Target: target, AtMost: true},
			max(onSmall.P50Micros, onLarge.P50Micros), min(onSmall.P50Micros, onLarge.P50Micros))
		r.Notes = []string{fmt.Sprintf("after %d upserts, the median patched answer takes %s at %d rows (%d patches) and %s at %d rows (%d patches)",
			writerBatchRows, FormatLatency(onSmall.P50Micros), keys, onSmall.Requests, FormatLatency(onLarge.P50Micros), 10*keys, onLarge.Requests)}
		return r, s.journal.audit()
	})
}
