package kv

import (
	"errors"
	"fmt"
)

// DashboardSQL is the query that is repeated.
const DashboardSQL = "SELECT count(*), sum(amount) FROM kv WHERE amount > 900"

const dashboardThreshold = 900

var errNotTotals = errors.New("wrong answer: want one row with a count and a sum")

// Totals is the dashboard's answer, or a change to it.
type Totals struct {
	Count, Sum int64
}

// Add counts one more row.
func (t *Totals) Add(amount int64) { t.Count, t.Sum = t.Count+1, t.Sum+amount }

// Plus is the sum of both.
func (t Totals) Plus(other Totals) Totals { return Totals{t.Count + other.Count, t.Sum + other.Sum} }

func (t Totals) minus(other Totals) Totals { return Totals{t.Count - other.Count, t.Sum - other.Sum} }

func (t Totals) String() string { return fmt.Sprintf("count %d and sum %d", t.Count, t.Sum) }

// shareOf returns what a row adds to the dashboard.
func shareOf(r Row) Totals {
	if amount := r.Amount(); amount > dashboardThreshold {
		return Totals{1, amount}
	}
	return Totals{}
}

// Change is what writing the row does to the dashboard.
func (r Row) Change() Totals { return shareOf(r).minus(shareOf(Row{r.Key, r.Generation - 1})) }

// Loaded is the dashboard before any write.
func Loaded(keys int64) (all Totals) {
	for key := range keys {
		all = all.Plus(shareOf(Row{Key: key}))
	}
	return all
}

// ParseTotals reads the values by position, since DuckDB chooses the columns' names.
func ParseTotals(body []byte) (Totals, error) {
	var t Totals
	s := scanner{rest: body}
	s.expect("[{")
	s.skipName()
	t.Count = s.number()
	s.expect(",")
	s.skipName()
	t.Sum = s.number()
	s.expect("}]")
	if !s.matched() {
		return Totals{}, errNotTotals
	}
	return t, nil
}
