package scenario

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

// heavyProbe keeps the executor busy with a join of every row of kv to every other. Clients share one.
type heavyProbe struct {
	answered, refused, timedOut atomic.Int64
}

func (*heavyProbe) Next(req *drive.Request) {
	req.Target = append(req.Target, "/sql?cache=off&timeout_ms=1000"...)
	req.Body = append(req.Body, "SELECT max(a.id * b.id % 7) AS m FROM kv a, kv b"...)
}

func (*heavyProbe) Expects(status int64) bool {
	return status == http.StatusTooManyRequests || status == http.StatusGatewayTimeout
}

func (p *heavyProbe) Check(ans *drive.Answer) error {
	const want = `[{"m":6}]`
	switch {
	case ans.Status == http.StatusTooManyRequests:
		p.refused.Add(1)
		time.Sleep(50 * time.Millisecond) // the queue is full; a spinning client would only measure itself
	case ans.Status == http.StatusGatewayTimeout:
		p.timedOut.Add(1)
	case string(ans.Body) == want:
		p.answered.Add(1)
	default:
		return fmt.Errorf("wrong answer: want %s", want)
	}
	return nil
}

// saturated compares readers beside heavy queries with the same readers without them. The writer
// has a table of its own, so that the dashboard stays a cache hit.
func saturated(newProbe kv.NewProbe) measure {
	return func(ctx context.Context, t *trial) error {
		const batchesPerSecond = 20
		o := &orders{name: ordersTable, loaded: customerCount}
		return onStage(ctx, t, []table{o.table()}, func(ctx context.Context, s *stage) error {
			return saturate(ctx, s, newProbe, o.feed(customerCount, 1, ordersPerBatch, batchesPerSecond))
		})
	}
}

func saturate(ctx context.Context, s *stage, newProbe kv.NewProbe, f feed) error {
	alone, readers := s.side(s.Clients, newProbe, s.config.Rate), s.side(s.Clients, newProbe, s.config.Rate)
	if err := drive.WarmUp(ctx, s.config.Warmup/2, alone, readers); err != nil {
		return err
	}
	heavy, heavyClients, w := &heavyProbe{}, max(16, 4*runtime.NumCPU()), s.writer(f)
	readers.Beside = []*drive.Crowd{s.server.Crowd(slices.Repeat([]drive.Probe{heavy}, heavyClients), 0), w}
	readers.After = s.quiet
	if err := s.alternate(ctx, alone, readers, w); err != nil {
		return err
	}
	s.setFigures(readers, nil)
	rest := alone.Figures().PerSecond
	if s.config.Rate == 0 {
		s.Compare(report.AtLeast(0.4, "the rate over that at rest"), s.PerSecond, rest)
	}
	s.note("%.0f requests a second at rest; %d clients sent heavy queries (%d answered, %d got 429, %d got 504), "+
		"and beside them %d writes were acknowledged",
		rest, heavyClients, heavy.answered.Load(), heavy.refused.Load(), heavy.timedOut.Load(), s.Writer.Requests)
	return nil
}
