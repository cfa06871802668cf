package relation_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"tarn/sqlexec/expr"
	"tarn/sqlexec/relation"
)

// TestQueries runs testdata/queries.txt. A line there that starts with "=" says what becomes of the queries
// after it, one on each line. After " -- ", a query may list its scans as describe spells them.
func TestQueries(t *testing.T) {
	text, err := os.ReadFile("testdata/queries.txt")
	if err != nil {
		t.Fatal(err)
	}
	w := newWorld(t)
	var expected, reason string
	for line := range strings.SplitSeq(strings.ReplaceAll(string(text), "\n\t", " "), "\n") {
		if heading, ok := strings.CutPrefix(line, "= "); ok {
			expected, reason, _ = strings.Cut(heading, ": ")
			continue
		} else if line == "" || line[0] == '#' {
			continue
		}
		sql, scans, _ := strings.Cut(line, " -- ")
		for _, vary := range []bool{false, true} {
			if got, err := w.compare(sql, vary); string(got) != expected || !strings.Contains(fmt.Sprint(err), reason) {
				t.Errorf("%s\nwith variables %t: %s (%v), want %s %s", sql, vary, got, err, expected, reason)
				break
			}
		}
		if scans == "" {
			continue
		}
		if plan, _, _ := w.read(sql, false); plan != nil && describe(plan) != scans {
			t.Errorf("%s\n got %s\nwant %s", sql, describe(plan), scans)
		}
	}
}

// describe spells each scan's tables, the operators and columns of its filters, its aggregates and its ranking.
func describe(plan *relation.Plan) string {
	var scans []string
	for _, scan := range plan.Scans {
		words := []string{scan.Table.Name}
		for _, join := range scan.Joins {
			words = append(words, map[bool]string{false: "join ", true: "left "}[join.Outer]+join.Table.Name)
		}
		var filters []string
		for _, filter := range scan.Filters {
			filters = append(filters, filter.Op+"("+strings.Join(columnNames(scan, filter), ",")+")")
		}
		slices.Sort(filters)
		words = append(words, filters...)
		for _, aggregate := range scan.Aggregates {
			words = append(words, aggregate.Name)
		}
		if scan.Ranking != nil {
			words = append(words, "ranked")
		}
		scans = append(scans, strings.Join(words, " "))
	}
	return strings.Join(scans, "; ")
}

func columnNames(scan *relation.Scan, root *expr.Term) (names []string) {
	root.Visit(func(t *expr.Term) bool {
		if t.Op == expr.OpColumn && t.Source == 0 {
			names = append(names, scan.Table.Columns[t.Position].Name)
		} else if t.Op == expr.OpColumn {
			table := scan.Joins[t.Source-1].Table
			names = append(names, table.Name+"."+table.Columns[t.Position].Name)
		}
		return true
	})
	return names
}

func TestARankedScanIsAskedForMoreOnlyWhileTooFewRowsPass(t *testing.T) {
	w := newWorld(t)
	const top = "SELECT id, sum(units) AS n FROM sales GROUP BY id %s ORDER BY id DESC LIMIT 3 OFFSET 1"
	for having, want := range map[string][]int64{"": {4}, "HAVING count(*) = 1": {4}, "HAVING n > 80": {4, 96}} {
		plan, input, err := w.read(fmt.Sprintf(top, having), true)
		w.must(err)
		rows, err := plan.Run(input, input.variables, new(relation.Arena))
		if err != nil || len(rows) != 3 || !slices.Equal(input.asked, want) {
			t.Errorf("%q: %d rows and %v after %v, want 3 after %v", having, len(rows), err, input.asked, want)
		}
	}
}
