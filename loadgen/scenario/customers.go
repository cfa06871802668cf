package scenario

import (
	"context"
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
func customers(ctx context.Context, t *trial) error {
	const writers, batchesPerSecond = 10, 100
	o := &orders{name: ordersTable, loaded: int64(t.config.Keys)}
	dashboards, batches := o.dashboards(), o.feed(writers, ordersPerBatch, ordersPerBatch, batchesPerSecond)
	return onStage(ctx, t, []table{o.table()}, func(ctx context.Context, s *stage) error {
		if err := s.prime(ctx, dashboards, batches); err != nil {
			return err
		}
		t.note("%d of %d customers write, in all %d batches of %d orders a second",
			writers, customerCount, batchesPerSecond, ordersPerBatch)
		return s.besideFeeds(ctx, anyOf(dashboards), batches)
	})
}

// customersMixed has every customer write, and many of the queries are never repeated.
func customersMixed(ctx context.Context, t *trial) error {
	const batchesPerSecond, ordersPerCustomer = 200, 4 // each customer writes once a second
	o := &orders{name: ordersTable, loaded: int64(t.config.Keys)}
	dashboards := o.dashboards()
	kinds := []func(int64) question{
		func(customer int64) question { return dashboards[customer] }, o.randomDateRange, o.randomProducts, o.distinctProducts,
	}
	choose := func() question { return kinds[rand.IntN(len(kinds))](rand.Int64N(customerCount)) }
	return onStage(ctx, t, []table{o.table()}, func(ctx context.Context, s *stage) error {
		t.note("equal parts of dashboards, random date ranges, random IN lists and distinct counts; "+
			"each customer writes once a second, in all %d batches of %d orders a second", batchesPerSecond, ordersPerBatch)
		return s.besideFeeds(ctx, choose, o.feed(customerCount, ordersPerCustomer, ordersPerBatch, batchesPerSecond))
	})
}
