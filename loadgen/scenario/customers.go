package scenario

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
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

// appendMaintained compares writes to a table that has maintained queries with writes to its twin,
// which has none. A twin lets the two alternate, where one table could not forget its queries.
func appendMaintained(ctx context.Context, t *trial) error {
	const batchesPerSecond, readsPerSecond, readerClients = 100, 200, 4
	watched := &orders{name: ordersTable, loaded: int64(t.config.Keys)}
	twin := &orders{name: ordersTable + "_twin", loaded: watched.loaded}
	dashboards := watched.dashboards()
	feedOf := func(o *orders) feed { return o.feed(customerCount, 1, writerBatchRows, batchesPerSecond) }
	return onStage(ctx, t, []table{watched.table(), twin.table()}, func(ctx context.Context, s *stage) error {
		if err := s.prime(ctx, dashboards, feedOf(watched)); err != nil {
			return err
		}
		sideOf := func(o *orders) *drive.Side {
			readers := s.readers(readerClients, anyOf(dashboards), readsPerSecond)
			return &drive.Side{Crowd: s.writer(feedOf(o)), Beside: []*drive.Crowd{readers.Crowd}, After: t.quiet}
		}
		without, with := sideOf(twin), sideOf(watched)
		if err := drive.WarmUp(ctx, t.config.Warmup/2, without, with); err != nil {
			return err
		}
		err := s.alternate(ctx, without, with, with.Crowd, without.Crowd)
		readers, none := with.Beside[0], without.Figures().P50Micros
		t.Figures, t.Cache = with.Figures(), readers.CacheShares()
		t.discount(behindPlan(readers.Figures(), readsPerSecond)...)
		if t.Cache["patched"] == 0 {
			t.discount("no answer was patched, so no query was maintained")
		}
		t.Compare(report.AtMost(1.3, "the median acknowledgement over that with no maintained query"),
			t.P50Micros, none)
		t.note("%d batches of %d rows a second go in turn to a table with %d maintained queries (median %s) "+
			"and to a twin with none (median %s); in both halves readers ask those queries %d times a second, "+
			"to leave the cores free", batchesPerSecond, writerBatchRows, customerCount,
			report.FormatLatency(t.P50Micros), report.FormatLatency(none), readsPerSecond)
		return err
	})
}

const (
	customerCount = 1000
	statuses      = 5
	products      = 200
)

var (
	orderDay     = spread{7919, 365}
	orderProduct = spread{104_729, products}
	orderStatus  = spread{611_953, statuses}
	orderAmount  = spread{15_485, kv.Amounts}

	firstOrderDay = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
)

func orderDate(day int64) string { return firstOrderDay.AddDate(0, 0, int(day)).Format(time.DateOnly) }

// orders is the model of a plain table that many customers share. An order is a function of its
// number, and the loaded ones go to the customers in turn.
type orders struct {
	name    string
	loaded  int64
	issued  atomic.Int64
	written [customerCount][]int64 // only the journal's replay changes it
}

func (o *orders) table() table {
	return table{
		o.name, "customer INTEGER, day DATE, product INTEGER, status VARCHAR, amount BIGINT",
		fmt.Sprintf("i %% %d, DATE '%s' + %s::INTEGER, %s, 's' || %s, %s",
			customerCount, orderDate(0), orderDay.sql(), orderProduct.sql(), orderStatus.sql(), orderAmount.sql()),
		o.loaded, "",
	}
}

// feed has the first few customers take turns to write a run of orders. A batch holds whole runs.
func (o *orders) feed(writers, run, rows int64, rate float64) feed {
	return feed{o.name, rate, func(req *drive.Request) batch {
		first := o.loaded + o.issued.Add(rows) - rows
		customerOf := func(order int64) int64 { return (order - o.loaded) / run % writers }
		for i := first; i < first+rows; i++ {
			req.Body = fmt.Appendf(req.Body, `{"customer":%d,"day":"%s","product":%d,"status":"s%d","amount":%d}`+"\n",
				customerOf(i), orderDate(orderDay.of(i)), orderProduct.of(i), orderStatus.of(i), orderAmount.of(i))
		}
		return batch{int(rows), func() {
			for i := first; i < first+rows; i++ {
				customer := customerOf(i)
				o.written[customer] = append(o.written[customer], i)
			}
		}}
	}}
}

func (o *orders) each(customer int64, visit func(order int64)) {
	for i := customer; i < o.loaded; i += customerCount {
		visit(i)
	}
	for _, i := range o.written[customer] {
		visit(i)
	}
}

// byStatus totals a customer's orders. The filter is SQL, and keep is the same test in Go.
func (o *orders) byStatus(customer int64, filter string, keep func(order int64) bool) question {
	sql := fmt.Sprintf("SELECT status, count(*) AS n, sum(amount) AS total FROM %s WHERE customer = %d%s GROUP BY status ORDER BY status",
		o.name, customer, filter)
	return expectRows(sql, func() []string {
		groups := make([]kv.Totals, statuses)
		o.each(customer, func(i int64) {
			if keep(i) {
				groups[orderStatus.of(i)].Add(orderAmount.of(i))
			}
		})
		return groupRows(`{"status":"s%d","n":%d,"total":%d}`, groups)
	})
}

func (o *orders) dashboards() []question {
	all := make([]question, customerCount)
	for customer := range all {
		all[customer] = o.byStatus(int64(customer), "", func(int64) bool { return true })
	}
	return all
}

func (o *orders) randomDateRange(customer int64) question {
	a, b := rand.Int64N(orderDay.size), rand.Int64N(orderDay.size)
	from, to := min(a, b), max(a, b)
	return o.byStatus(customer, fmt.Sprintf(" AND day BETWEEN DATE '%s' AND DATE '%s'", orderDate(from), orderDate(to)),
		func(i int64) bool { return from <= orderDay.of(i) && orderDay.of(i) <= to })
}

func (o *orders) randomProducts(customer int64) question {
	list := []int64{rand.Int64N(products), rand.Int64N(products), rand.Int64N(products)}
	return o.byStatus(customer, fmt.Sprintf(" AND product IN (%d, %d, %d)", list[0], list[1], list[2]),
		func(i int64) bool { return slices.Contains(list, orderProduct.of(i)) })
}

func (o *orders) distinctProducts(customer int64) question {
	return expectRows(fmt.Sprintf("SELECT count(DISTINCT product) AS n FROM %s WHERE customer = %d", o.name, customer), func() []string {
		seen := map[int64]bool{}
		o.each(customer, func(i int64) { seen[orderProduct.of(i)] = true })
		return []string{fmt.Sprintf(`{"n":%d}`, len(seen))}
	})
}
