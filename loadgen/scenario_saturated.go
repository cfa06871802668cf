package loadgen

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"
)

// heavyCounts are the outcomes of the heavy queries.
type heavyCounts struct {
	answered, refused, timedOut atomic.Int64
}

// heavyProbe keeps the executor busy with a join of every row of kv to every other.
type heavyProbe struct {
	counts *heavyCounts
}

func (heavyProbe) next(req *request) {
	req.target = append(req.target, "/sql?cache=off&timeout_ms=1000"...)
	req.body = append(req.body, "SELECT max(a.id * b.id % 7) AS m FROM kv a, kv b"...)
}

func (heavyProbe) expects(status int64) bool {
	return status == http.StatusTooManyRequests || status == http.StatusGatewayTimeout
}

func (p heavyProbe) check(ans *answer, _, _ instant) error {
	const want = `[{"m":6}]`
	switch {
	case ans.status == http.StatusTooManyRequests:
		p.counts.refused.Add(1)
		time.Sleep(50 * time.Millisecond) // the queue is full; a spinning client would only measure itself
	case ans.status == http.StatusGatewayTimeout:
		p.counts.timedOut.Add(1)
	case string(ans.body) == want:
		p.counts.answered.Add(1)
	default:
		return fmt.Errorf("wrong answer: want %s", want)
	}
	return nil
}

// saturated compares readers beside heavy queries with the same readers without them. The writer
// has a table of its own, so that the dashboard stays a cache hit.
func (b *bench) saturated(ctx context.Context, w workload) (Result, error) {
	const batchesPerSecond, target = 20, 0.4
	heavyClients := max(16, 4*runtime.NumCPU())
	o := &orders{name: ordersTable, loaded: customerCount}
	return b.onStage(ctx, []table{o.table()}, func(ctx context.Context, s *stage) (Result, error) {
		var counts heavyCounts
		heavy, err := s.dial(ctx, heavyClients, func(*model) probe { return heavyProbe{&counts} }, 0)
		if err != nil {
			return Result{}, err
		}
		writer, err := s.dialFeed(ctx, o.feed(customerCount, 1, ordersPerBatch, batchesPerSecond))
		if err != nil {
			return Result{}, err
		}
		var atRest, readers *crowd
		for _, c := range []**crowd{&atRest, &readers} {
			if *c, err = s.dial(ctx, w.clients, w.newProbe, b.config.Rate); err != nil {
				return Result{}, err
			}
			if err := s.warm(ctx, b.config.Warmup/2, *c); err != nil {
				return Result{}, err
			}
		}
		rounds, err := s.alternate(ctx, []*crowd{atRest}, []*crowd{heavy, writer, readers})
		if err != nil {
			return Result{}, err
		}
		r := Result{Name: w.name, Clients: w.clients, Figures: readers.figures(), Cache: readers.cacheShares()}
		r.NotCounted = shortcomings(r.Figures, b.config.Rate, nil)
		r.noteWriters(rounds, writer)
		rest := atRest.figures().PerSecond
		if b.config.Rate == 0 {
			r.compare(Comparison{What: "the rate over that at rest", Target: target}, r.PerSecond, rest)
		}
		r.Notes = []string{fmt.Sprintf("%.0f requests a second at rest; %d clients sent heavy queries (%d answered, %d got 429, %d got 504), "+
			"and beside them %d writes were acknowledged",
			rest, heavyClients, counts.answered.Load(), counts.refused.Load(), counts.timedOut.Load(), r.Writer.Requests)}
		return r, nil
	})
}
