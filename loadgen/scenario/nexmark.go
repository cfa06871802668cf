package scenario

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"

	"tarn/internal/base/wait"
	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

// bidsPerKey makes the usual size 10 million bids.
const bidsPerKey = 5

var bidsTable = table{
	name: "bench_bids", columns: "auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP, extra VARCHAR",
}

var nexmarkViews = []view{
	{name: "bench_q1", query: "SELECT auction, bidder, 0.908 * price AS price, ts, extra FROM bench_bids"},
	{name: "bench_q2", query: "SELECT auction, price FROM bench_bids WHERE auction % 123 = 0"},
	{name: "bench_q5", query: `SELECT opens, auction, n FROM (
			SELECT time_bucket(INTERVAL 2 SECOND, ts) - i * INTERVAL 2 SECOND AS opens, auction, count(*) AS n
			FROM bench_bids, range(5) r(i) GROUP BY 1, 2)
		QUALIFY rank() OVER (PARTITION BY opens ORDER BY n DESC) <= 1`},
	{name: "bench_q7", query: `SELECT auction, bidder, price, ts, extra FROM bench_bids
		QUALIFY rank() OVER (PARTITION BY time_bucket(INTERVAL 10 SECOND, ts) ORDER BY price DESC) <= 1`},
	{name: "bench_q11", query: `SELECT bidder, count(*) AS n, min(ts) AS opens, max(ts) + INTERVAL 10 SECOND AS closes
		FROM (
			SELECT bidder, ts, sum(is_first) OVER (PARTITION BY bidder ORDER BY ts) AS session FROM (
				SELECT bidder, ts, CASE WHEN ts <= lag(ts) OVER (PARTITION BY bidder ORDER BY ts) + INTERVAL 10 SECOND
					THEN 0 ELSE 1 END AS is_first
				FROM bench_bids))
		GROUP BY bidder, session`},
}

// Nexmark's events come in rounds: a new person, some new auctions, and then bids.
const (
	auctionsPerRound = 3
	bidsPerRound     = 46
	eventsPerRound   = 1 + auctionsPerRound + bidsPerRound
	microsPerEvent   = 100
)

// A population is the auctions or the people, as bids choose among them.
type population struct {
	hotShare float64 // of the bids
	active   int64   // how many of the newest get the other bids
}

var auctions, bidders = population{0.5, 100}, population{0.75, 1000}

func (p population) choose(r *rand.Rand, newest int64) int64 {
	const firstID, hotEvery = 1000, 100
	if r.Float64() < p.hotShare {
		return firstID + newest - newest%hotEvery
	}
	return firstID + newest - r.Int64N(min(p.active, newest+1))
}

// newBidBatch makes the bids from one number up to another, the same in every run. Its amount is their prices.
func newBidBatch(from, to int64) (*ingestBatch, error) {
	const leastPadding, mostPadding = 54, 82 // with the other columns, 100 bytes on average
	integer := arrow.PrimitiveTypes.Int64
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "auction", Type: integer}, {Name: "bidder", Type: integer}, {Name: "price", Type: integer},
		{Name: "ts", Type: &arrow.TimestampType{Unit: arrow.Microsecond}}, {Name: "extra", Type: arrow.BinaryTypes.String},
	}, nil))
	defer builder.Release()
	b, r := &ingestBatch{table: bidsTable.name, from: from, to: to}, rand.New(rand.NewPCG(1, uint64(from)))
	var letters [mostPadding]byte
	for i := from; i < to; i++ {
		round := i / bidsPerRound
		event := (round+1)*eventsPerRound - bidsPerRound + i%bidsPerRound
		price := int64(math.Round(100 * math.Pow(10, 6*r.Float64())))
		extra := letters[:leastPadding+r.IntN(mostPadding-leastPadding+1)]
		for j := range extra {
			extra[j] = 'a' + byte(r.IntN(26))
		}
		builder.Field(0).(*array.Int64Builder).Append(auctions.choose(r, (round+1)*auctionsPerRound-1))
		builder.Field(1).(*array.Int64Builder).Append(bidders.choose(r, round))
		builder.Field(2).(*array.Int64Builder).Append(price)
		builder.Field(3).(*array.TimestampBuilder).Append(arrow.Timestamp(kv.DateMicros + event*microsPerEvent))
		builder.Field(4).(*array.StringBuilder).BinaryBuilder.Append(extra)
		b.amount += price
	}
	return b, b.encode(builder)
}

// A nexmarkRun is the bids, what the views must make of them, and the seconds since the first was sent.
type nexmarkRun struct {
	*trial
	batches   []*ingestBatch
	want      kv.Totals
	checksums []string // of nexmarkViews

	alone, acknowledged, current, checked report.Series
}

// nexmark compares the ingest of bids under five of Nexmark's queries with their ingest alone.
func nexmark(ctx context.Context, t *trial) error {
	const target = 1.0 / 3
	n := &nexmarkRun{trial: t}
	bids, batchRows := int64(t.config.Keys)*bidsPerKey, min(ingestBatchRows, int64(t.config.Keys))
	for from := int64(0); from < bids; from += batchRows {
		b, err := newBidBatch(from, min(from+batchRows, bids))
		if err != nil {
			return err
		}
		n.batches, n.want = append(n.batches, b), n.want.Plus(kv.Totals{Count: b.to - b.from, Sum: b.amount})
	}
	if err := t.vacate(ctx, bidsTable.name); err != nil {
		return err
	}
	// The first turn, which has no views, gives the checksums.
	err := repeatInTurn([]func() error{
		func() error { return n.onEmptyTable(ctx, nil, n.timeAlone) },
		func() error { return n.onEmptyTable(ctx, nexmarkViews, n.timeWithViews) },
	})
	if err != nil {
		return err
	}
	t.note("%d bids in %d batches", bids, len(n.batches))
	t.Record("without views, until counted", report.Seconds, n.alone...)
	t.Record("with views, until acknowledged", report.Seconds, n.acknowledged...)
	t.Record("with views, until current", report.Seconds, n.current...)
	t.Record("with views, until checked", report.Seconds, n.checked...)
	t.CompareRepeats(report.AtLeast(target, "bids a second over those without views"), n.alone, n.checked)
	return nil
}

func (n *nexmarkRun) onEmptyTable(ctx context.Context, views []view, run func(context.Context) error) (err error) {
	if err := bidsTable.create(ctx, n.server); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.drop(bidsTable.name)) }()
	for _, v := range views {
		if err := v.create(ctx, n.server); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, v.drop(n.server)) }()
	}
	if err := n.server.Settle(ctx, quietAfterLoad); err != nil {
		return err
	}
	return run(ctx)
}

func (n *nexmarkRun) timeAlone(ctx context.Context) error {
	err := n.alone.Time(func() error {
		if err := sendBatches(ctx, n.server, n.batches); err != nil {
			return err
		}
		query := "SELECT count(*) AS n, sum(price) AS total FROM " + bidsTable.name
		return n.server.ExpectRow(ctx, query, totalsRow, n.want.Count, n.want.Sum)
	})
	if err != nil || n.checksums != nil {
		return err
	}
	start := time.Now()
	for _, v := range nexmarkViews {
		checksum, err := v.checksum(ctx, n.server)
		if err != nil {
			return err
		}
		n.checksums = append(n.checksums, checksum)
	}
	n.Record("the five queries, run once by DuckDB", report.Seconds, time.Since(start).Seconds())
	return nil
}

func (n *nexmarkRun) timeWithViews(ctx context.Context) error {
	start := time.Now()
	if err := sendBatches(ctx, n.server, n.batches); err != nil {
		return err
	}
	n.acknowledged = append(n.acknowledged, time.Since(start).Seconds())
	if err := awaitViews(ctx, n.server, nexmarkViews...); err != nil {
		return err
	}
	n.current = append(n.current, time.Since(start).Seconds())
	for i, v := range nexmarkViews {
		if err := v.expect(ctx, n.server, n.checksums[i]); err != nil {
			return err
		}
	}
	n.checked = append(n.checked, time.Since(start).Seconds())
	return nil
}

// sendBatches starts the batches in order, and repeats each until it is accepted.
func sendBatches(ctx context.Context, s *drive.Server, batches []*ingestBatch) error {
	producers, ctx := errgroup.WithContext(ctx)
	producers.SetLimit(ingestProducers)
	for _, batch := range batches {
		producers.Go(func() error {
			for {
				if accepted, err := appendArrow(ctx, s, batch); accepted || err != nil {
					return err
				}
				if err := wait.For(ctx, pauseAfterRefusal); err != nil {
					return err
				}
			}
		})
	}
	return producers.Wait()
}
