package loadgen

import (
	"errors"
	"fmt"
)

const (
	dashboardSQL       = "SELECT count(*), sum(amount) FROM kv WHERE amount > 900"
	dashboardThreshold = 900
)

var errNotTotals = errors.New("wrong answer: want one row with a count and a sum")

// totals is the dashboard's answer, or a change to it.
type totals struct {
	count, sum int64
}

func (t totals) plus(other totals) totals { return totals{t.count + other.count, t.sum + other.sum} }

func (t totals) minus(other totals) totals { return totals{t.count - other.count, t.sum - other.sum} }

func (t totals) String() string { return fmt.Sprintf("count %d and sum %d", t.count, t.sum) }

// shareOf returns what a row adds to the dashboard.
func shareOf(r row) totals {
	if amount := r.amount(); amount > dashboardThreshold {
		return totals{count: 1, sum: amount}
	}
	return totals{}
}

// parseTotals reads the values by position, since DuckDB chooses the columns' names.
func parseTotals(body []byte) (totals, error) {
	var t totals
	s := scanner{rest: body}
	s.expect("[{")
	s.skipName()
	t.count = s.number()
	s.expect(",")
	s.skipName()
	t.sum = s.number()
	s.expect("}]")
	if !s.matched() {
		return totals{}, errNotTotals
	}
	return t, nil
}
