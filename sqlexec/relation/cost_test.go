package relation_test

import (
	"testing"

	"tarn/sqlexec/expr"
	"tarn/sqlexec/relation"
)

// fixedInput gives the same rows for every scan.
type fixedInput struct {
	relation.Input
	rows relation.Rows
}

func (in *fixedInput) Scan(int, int64) (relation.Rows, bool, error) { return in.rows, true, nil }

// someGroups returns an input for panels, out of order.
func someGroups(count int64) *fixedInput {
	input := &fixedInput{}
	for i := range count {
		input.rows = append(input.rows, []expr.Value{{Whole: i * 7 % count}, {Whole: i * 11 % 31}})
	}
	return input
}

const groups = "(SELECT id, count(*) AS n FROM sales GROUP BY id)"

var panels = map[string]string{
	"sort":   "SELECT id, n FROM " + groups + " ORDER BY id",
	"top":    "SELECT n, id FROM " + groups + " WHERE n > 2 ORDER BY n DESC LIMIT 10",
	"window": "SELECT id, sum(n) OVER (ORDER BY id), lag(n) OVER (ORDER BY id) FROM " + groups + " ORDER BY id",
	"join":   "SELECT id, a.n - b.n FROM " + groups + " a LEFT JOIN " + groups + " b USING (id) ORDER BY id",
	"share":  "SELECT id, n / (SELECT sum(n) FROM " + groups + ") FROM " + groups + " ORDER BY id",
}

func TestARunDoesNotAllocateForEachRow(t *testing.T) {
	const rows = 300
	w, input := newWorld(t), someGroups(rows)
	for name, sql := range panels {
		plan, _, err := w.read(sql, false)
		w.must(err)
		allocations := testing.AllocsPerRun(5, func() { _, err = plan.Run(input, nil, new(relation.Arena)) })
		if t.Log(name, allocations); err != nil || allocations > rows/10 {
			t.Errorf("%s: %v allocations for %d groups, and the error %v", name, allocations, rows, err)
		}
	}
}

func BenchmarkThirtyGroups(b *testing.B) {
	w, input := newWorld(b), someGroups(30)
	for name, sql := range panels {
		plan, _, err := w.read(sql, false)
		w.must(err)
		b.Run(name, func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				if _, err := plan.Run(input, nil, new(relation.Arena)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
