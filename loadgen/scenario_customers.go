package loadgen

import (
	"context"
	"fmt"
	"math/rand/v2"
)

const (
	ordersTable    = "bench_orders"
	ordersPerBatch = 20
)

func anyOf(questions []question) func() question {
	return func() question { return questions[rand.IntN(len(questions))] }
}

// customers measures a dashboard for each customer, while ten of them write.
func (b *bench) customers(ctx context.Context, w workload) (Result, error) {
	const writers, batchesPerSecond = 10, 100
	o := &orders{name: ordersTable, loaded: int64(b.config.Keys)}
	dashboards, writes := o.dashboards(), o.feed(writers, ordersPerBatch, ordersPerBatch, batchesPerSecond)
	return b.onStage(ctx, []table{o.table()}, func(ctx context.Context, s *stage) (Result, error) {
		unprimed, err := s.prime(ctx, dashboards, writes)
		if err != nil {
			return Result{}, err
		}
		r, err := s.besideFeeds(ctx, w, anyOf(dashboards), writes)
		r.NotCounted = append(r.NotCounted, unprimed...)
		r.Notes = []string{fmt.Sprintf("%d of %d customers write, in all %d batches of %d orders a second",
			writers, customerCount, batchesPerSecond, ordersPerBatch)}
		return r, err
	})
}

// customersMixed has every customer write, and many of the queries are never repeated.
func (b *bench) customersMixed(ctx context.Context, w workload) (Result, error) {
	const batchesPerSecond, ordersPerCustomer = 200, 4 // each customer writes once a second
	o := &orders{name: ordersTable, loaded: int64(b.config.Keys)}
	dashboards := o.dashboards()
	kinds := []func(int64) question{
		func(customer int64) question { return dashboards[customer] }, o.randomDateRange, o.randomProducts, o.distinctProducts,
	}
	choose := func() question { return kinds[rand.IntN(len(kinds))](rand.Int64N(customerCount)) }
	return b.onStage(ctx, []table{o.table()}, func(ctx context.Context, s *stage) (Result, error) {
		writes := o.feed(customerCount, ordersPerCustomer, ordersPerBatch, batchesPerSecond)
		r, err := s.besideFeeds(ctx, w, choose, writes)
		r.Notes = []string{fmt.Sprintf("equal parts of dashboards, random date ranges, random IN lists and distinct counts; "+
			"each customer writes once a second, in all %d batches of %d orders a second", batchesPerSecond, ordersPerBatch)}
		return r, err
	})
}
