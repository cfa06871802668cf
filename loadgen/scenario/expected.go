package scenario

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
)

// expectRows makes a question whose answer must be these JSON objects, in order.
func expectRows(sql string, rows func() []string) question {
	return question{sql, func(s *sample) error {
		want := "[" + strings.Join(rows(), ",") + "]"
		if string(s.Body) == want || sameRows(s.Body, []byte(want)) {
			return nil
		}
		return fmt.Errorf("want %s", drive.Excerpt([]byte(want)))
	}}
}

// sameRows lets the last digits of a fraction differ, as SQL does.
func sameRows(gotJSON, wantJSON []byte) bool {
	var got, want []map[string]any
	if json.Unmarshal(gotJSON, &got) != nil || json.Unmarshal(wantJSON, &want) != nil || got == nil {
		return false
	}
	return slices.EqualFunc(got, want, func(g, w map[string]any) bool { return maps.EqualFunc(g, w, sameValue) })
}

func sameValue(got, want any) bool {
	g, isNumber := got.(float64)
	if w, ok := want.(float64); ok && isNumber && w != math.Trunc(w) {
		return math.Abs(g-w) <= 1e-12*math.Abs(w)
	}
	return got == want
}

// groupRows gives the groups that have rows. The format takes a group's number, count and sum.
func groupRows(format string, groups []kv.Totals) (rows []string) {
	for i, g := range groups {
		if g.Count > 0 {
			rows = append(rows, fmt.Sprintf(format, i, g.Count, g.Sum))
		}
	}
	return rows
}

// A spread gives each row number a value from 0 up to its own size, alike in Go and in SQL.
type spread struct {
	step, size int64
}

// The square keeps the columns of a table from moving in step.
const spreadPrime = 1_000_003

func (s spread) of(i int64) int64 {
	x := (i*s.step + s.step) % spreadPrime
	return (x*x + i) % spreadPrime % s.size
}

func (s spread) sql() string {
	x := fmt.Sprintf("((i * %d + %d) %% %d)", s.step, s.step, spreadPrime)
	return fmt.Sprintf("((%s * %s + i) %% %d %% %d)", x, x, spreadPrime, s.size)
}
