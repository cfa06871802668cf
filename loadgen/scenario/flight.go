package scenario

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"tarn/loadgen/drive"
	"tarn/loadgen/drive/process"
	"tarn/loadgen/report"
)

const (
	// flightRows is the size of one ingest and of one answer, at the usual size of kv.
	flightRows = 5_000_000
	// flightBatchRows is what pyarrow's scanners give, about 2.5 MB.
	flightBatchRows = 1 << 16
	// flightTurns is how often each side is timed, after once to warm up.
	flightTurns = 9
)

// A flightStage is a server with Flight, and the rows that go in or out.
type flightStage struct {
	*trial
	server *drive.Server
	client drive.Flight
	rows   *ingestBatch
}

func onFlight(measure func(context.Context, *flightStage) error) measure {
	return func(ctx context.Context, t *trial) error {
		addr, err := process.FreeAddr()
		if err != nil {
			return err
		}
		b, err := t.addBench(ctx, minKeys, "--flight-addr", addr)
		if err != nil {
			return err
		}
		defer t.takePeak(b.server)
		s := &flightStage{trial: t, server: b.server}
		if s.rows, err = newIngestBatch(0, int64(t.config.Keys)*flightRows/usualKeys); err != nil {
			return err
		} else if err := t.loadTables(ctx, b, table{name: ingestTable, columns: ingestColumns}); err != nil {
			return err
		} else if s.client, err = drive.DialFlight(addr); err != nil {
			return err
		}
		err = b.server.Profile(ctx, t.config.ProfileDir, t.Name+"-server", func() error { return measure(ctx, s) })
		return errors.Join(err, s.client.Close())
	}
}

// A mover moves rows once, and says how long that took.
type mover struct {
	what  string
	move  func() (rows int64, took time.Duration, err error)
	rates report.Series
}

// timedMover is one that the benchmark's own clock times.
func timedMover(what string, move func() (rows int64, err error)) *mover {
	return &mover{what: what, move: func() (int64, time.Duration, error) {
		start := time.Now()
		rows, err := move()
		return rows, time.Since(start), err
	}}
}

// alternate has the movers take turns, each on a server that is quiet.
func (s *flightStage) alternate(ctx context.Context, movers ...*mover) error {
	for turn := range flightTurns + 1 {
		for _, m := range movers {
			rows, took, err := m.move()
			if err == nil {
				err = s.server.AwaitQuiet(ctx, quietBetweenSlices)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", m.what, err)
			} else if turn > 0 {
				m.rates = append(m.rates, float64(rows)/took.Seconds())
			}
		}
	}
	for _, m := range movers {
		s.Record(m.what, report.PerSecond, m.rates...)
	}
	return nil
}

// encodeBoth cuts the rows into the same batches for HTTP and for Flight.
func encodeBoth(rows *ingestBatch) (body []byte, messages drive.FlightMessages, err error) {
	whole, err := ipc.NewReader(bytes.NewReader(rows.arrow))
	if err != nil {
		return nil, nil, err
	}
	all, err := whole.Read()
	if err != nil {
		return nil, nil, err
	}
	var stream bytes.Buffer
	forHTTP, forFlight := ipc.NewWriter(&stream), flight.NewRecordWriter(&messages)
	for from := int64(0); from < all.NumRows() && err == nil; from += flightBatchRows {
		batch := all.NewSlice(from, min(from+flightBatchRows, all.NumRows()))
		err = errors.Join(forHTTP.Write(batch), forFlight.Write(batch))
	}
	err = errors.Join(err, forHTTP.Close())
	return stream.Bytes(), messages, err
}

// flightIn appends the same rows to a plain table through either door, in one durable commit each time.
func flightIn(ctx context.Context, s *flightStage) error {
	const target = 0.9
	body, messages, err := encodeBoth(s.rows)
	if err != nil {
		return err
	}
	own := timedMover("rows in by Flight", func() (int64, error) { return s.client.Ingest(ctx, ingestTable, messages) })
	base := timedMover("rows in as Arrow over HTTP", func() (int64, error) {
		outcome, err := s.server.Post(ctx, "/append/"+ingestTable, bytes.NewReader(body))
		return outcome.Rows, err
	})
	if err := s.alternate(ctx, own, base); err != nil {
		return err
	}
	s.CompareRepeats(report.AtLeast(target, "rows a second over Arrow over HTTP"), own.rates, base.rates)
	s.note("each ingest has %d rows in %d MB, encoded ahead for both doors", s.rows.to, len(body)/1e6)
	const loads = 2 * (flightTurns + 1)
	return s.server.ExpectRow(ctx, flightTotals, totalsRow, loads*s.rows.to, loads*s.rows.amount)
}

const flightTotals = "SELECT count(*) AS n, sum(amount) AS total FROM " + ingestTable

// A tally is the rows of an answer, and the sum of their last column.
type tally struct{ N, Total int64 }

func (t *tally) add(batch arrow.RecordBatch) {
	t.N += batch.NumRows()
	for _, amount := range batch.Column(int(batch.NumCols()) - 1).(*array.Int64).Int64Values() {
		t.Total += amount
	}
}

func (t tally) check(want tally, err error) (rows int64, _ error) {
	if err == nil && t != want {
		err = fmt.Errorf("the answer has %+v, and not %+v", t, want)
	}
	return t.N, err
}

// flightOut reads a whole table into a client's record batches. DuckDB's go no further than its own process.
func flightOut(ctx context.Context, s *flightStage) error {
	const target, query = 0.7, "FROM " + ingestTable
	fill, want := "INSERT INTO "+ingestTable+" "+s.rows.sql()+"; CHECKPOINT", tally{s.rows.to, s.rows.amount}
	if err := s.server.Execute(ctx, fill); err != nil {
		return err
	}
	for range readsForACopy {
		if err := s.server.ExpectRow(ctx, flightTotals, totalsRow, want.N, want.Total); err != nil {
			return err
		}
	}
	if err := s.server.AwaitQuiet(ctx, quietAfterLoad); err != nil {
		return err
	}
	own := timedMover("rows out by Flight, made anew", func() (int64, error) {
		var got tally
		_, err := s.client.Query(ctx, query, "off", got.add)
		return got.check(want, err)
	})
	exports, err := s.duckExports(ctx, fill, query, want)
	if err != nil {
		return err
	}
	if err := s.alternate(ctx, append([]*mover{own, s.overHTTP(ctx, query, want), s.cached(ctx)}, exports...)...); err != nil || exports == nil {
		return err
	}
	best := exports[0]
	if exports[1].rates.Median() > best.rates.Median() {
		best = exports[1]
	}
	s.CompareRepeats(report.AtLeast(target, "rows a second over DuckDB's quicker Arrow export").With(report.DuckDB), own.rates, best.rates)
	return nil
}

func (s *flightStage) overHTTP(ctx context.Context, query string, want tally) *mover {
	return timedMover("rows out as Arrow over HTTP, made anew", func() (int64, error) {
		response, err := s.server.Open(ctx, http.MethodPost, drive.Uncached+"&format=arrow", strings.NewReader(query))
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		batches, err := ipc.NewReader(response.Body)
		if err != nil {
			return 0, fmt.Errorf("status %d: %w", response.StatusCode, err)
		}
		var got tally
		for batches.Next() {
			got.add(batches.RecordBatch())
		}
		return got.check(want, batches.Err())
	})
}

// cached reads as many rows in all, from an answer that is small enough for the cache.
func (s *flightStage) cached(ctx context.Context) *mover {
	const parts = 50
	want := tally{N: s.rows.to / parts}
	for i := range want.N {
		want.Total += eventAmount.of(i)
	}
	query, misses := fmt.Sprintf("FROM %s WHERE id < %d", ingestTable, want.N), 0
	return timedMover("rows out by Flight, from the cache", func() (rows int64, err error) {
		for part := 0; part < parts && err == nil; part++ {
			var got tally
			var outcome string
			if outcome, err = s.client.Query(ctx, query, "on", got.add); outcome != "hit" {
				if misses++; misses == parts {
					s.note("the answer of %d rows was not always cached", want.N)
				}
			}
			_, err = got.check(want, err)
		}
		return parts * want.N, err
	})
}

// duckExports has DuckDB gather the result first, on all cores, or stream it. It is nil without that peer.
func (s *flightStage) duckExports(ctx context.Context, fill, query string, want tally) (movers []*mover, err error) {
	if !s.config.hasPeer(report.DuckDB) {
		return nil, nil
	}
	duck, err := s.peers.DuckDB(ctx)
	if err != nil {
		return nil, err
	} else if err := duck.Execute(ctx, "CREATE TABLE "+ingestTable+" ("+ingestColumns+"); "+fill); err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, func(err error) error { return errors.Join(err, undo(duck, "DROP TABLE "+ingestTable)) })
	for _, way := range [][2]string{{"gathered", "/arrow"}, {"streamed", "/arrow?stream=true"}} {
		movers = append(movers, &mover{what: "rows of DuckDB's Arrow export, " + way[0], move: func() (int64, time.Duration, error) {
			a, err := duck.Call(ctx, way[1], query)
			if err != nil {
				return 0, 0, err
			}
			return want.N, time.Duration(a.Elapsed), a.WantBody(fmt.Appendf(nil, totalsRow, want.N, want.Total))
		}})
	}
	return movers, nil
}
