package suite

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tarn/loadgen/drive"
	"tarn/loadgen/report"
)

// A Finding is what a comparison of answers came to.
type Finding struct {
	Verdict report.Verdict
	// Detail says what differs, or what could not be checked.
	Detail string
}

// verdicts go from the best to the worst.
var verdicts = []report.Verdict{report.Same, report.Tied, report.NotComparable, report.Different}

// Judge compares tarn's answers to a query, in the format typed, with DuckDB's. It returns the worst finding.
func Judge(ctx context.Context, duck DuckDB, query Statement, answers ...[]byte) Finding {
	if query.tokens.Is(0, "EXPLAIN") {
		return Finding{report.NotComparable, "each side has its own plan"}
	}
	j := &judge{duck: duck, query: query, outline: outlineOf(query.tokens)}
	var err error
	if j.columns, err = duck.describe(ctx, query.SQL); err == nil {
		j.want, err = duck.rows(ctx, query.SQL, j.columns, "")
	}
	if err != nil {
		return unchecked(err)
	}
	worst := Finding{Verdict: report.Same}
	for _, body := range answers {
		if f := j.answer(ctx, body); slices.Index(verdicts, f.Verdict) > slices.Index(verdicts, worst.Verdict) {
			worst = f
		}
	}
	return worst
}

func unchecked(err error) Finding {
	return Finding{report.NotComparable, "the answer could not be checked: " + err.Error()}
}

func different(format string, values ...any) Finding {
	return Finding{report.Different, fmt.Sprintf(format, values...)}
}

// A judge has a query, and DuckDB's answer to it.
type judge struct {
	duck    DuckDB
	query   Statement
	outline outline
	columns []column
	want    []row
}

// answer calls a difference wrong only where SQL allows no other answer.
func (j *judge) answer(ctx context.Context, body []byte) Finding {
	got, err := readTyped(body, j.columns)
	if err != nil {
		return different("%v", err)
	}
	found := j.compare(ctx, got, j.columns)
	if found.Verdict != report.Different {
		return found
	}
	var skipped []int
	var causes []string
	for i, c := range j.columns {
		if c.isNested() && strings.Contains(c.Type, "BLOB") {
			skipped, causes = append(skipped, i), append(causes, "the two sides spell a nested BLOB differently")
		}
	}
	if tokens := findLoose(j.outline.Statement, j.outline.limit, j.query.looseSources); len(tokens) > 0 {
		cause := tokens[0].what + " allows more than one answer"
		loose, ok := j.outline.looseColumns(tokens, j.columns)
		if !ok {
			return Finding{report.NotComparable, cause + "; " + found.Detail}
		}
		skipped, causes = append(skipped, loose...), append(causes, cause)
	}
	if len(skipped) == 0 {
		return found
	}
	columns := slices.Clone(j.columns)
	for _, i := range skipped {
		columns[i].skipped = true
	}
	if found = j.compare(ctx, got, columns); found.Verdict == report.Same || found.Verdict == report.Tied {
		return Finding{report.NotComparable, causes[0] + "; the number of rows and any other columns agree"}
	}
	return found
}

func (j *judge) compare(ctx context.Context, got []row, columns []column) Finding {
	if len(got) != len(j.want) {
		return different("tarn gave %d rows and DuckDB %d", len(got), len(j.want))
	}
	if slices.EqualFunc(fingerprints(got, columns), fingerprints(j.want, columns), fingerprint.matches) {
		return Finding{Verdict: report.Same}
	}
	return j.compareAmongTies(ctx, got, columns)
}

// compareAmongTies rests on this: all right answers have the same sort keys in the same places. So each of tarn's
// rows is given the keys of DuckDB's row in its place, and must then be a row of the query without its LIMIT.
func (j *judge) compareAmongTies(ctx context.Context, got []row, columns []column) Finding {
	o := j.outline
	keys, extra, complete := o.sortKeys(columns)
	want, keyed := j.want, columns
	if len(extra) > 0 {
		var err error
		if want, keyed, err = j.withExtra(ctx, columns, extra); err != nil {
			// The keys before the first extra one can still be checked.
			keys, extra, complete = keys[:slices.Index(keys, len(columns))], nil, false
			want, keyed = j.want, columns
		}
	}
	placed := make([]row, len(got))
	for i := range got {
		placed[i] = slices.Concat(got[i], want[i][len(columns):])
	}
	keysOnly := slices.Clone(keyed)
	for i := range keysOnly {
		keysOnly[i].skipped = keyed[i].skipped || !slices.Contains(keys, i)
	}
	wrongRow := func(i int) Finding { return differentRow(i, got[i], want[i][:len(columns)], columns) }
	wantKeys := fingerprints(want, keysOnly)
	for i, f := range fingerprints(placed, keysOnly) {
		if !f.matches(wantKeys[i]) {
			return wrongRow(i)
		}
	}
	found, stranger := Finding{Verdict: report.Same}, firstStranger(placed, want, keyed)
	if stranger >= 0 && o.isLimited() {
		pool, err := j.duck.rows(ctx, o.with(extra, o.order), keyed, resembling(placed, keyed))
		if err != nil {
			return unchecked(err)
		}
		found = Finding{report.Tied, "the LIMIT leaves a choice of rows; each of tarn's is one that may stand in its place"}
		stranger = firstStranger(placed, pool, keyed)
	}
	switch {
	case stranger >= 0:
		return wrongRow(stranger)
	case !complete:
		return Finding{report.NotComparable, "each of tarn's rows is one of the query's, but their order could not be checked"}
	}
	return found
}

// withExtra gives DuckDB's answer with the sort keys that the query does not select.
func (j *judge) withExtra(ctx context.Context, columns []column, extra []string) ([]row, []column, error) {
	query := j.outline.with(extra, j.outline.Len())
	keyed, err := j.duck.describe(ctx, query)
	if err != nil {
		return nil, nil, err
	}
	copy(keyed, columns)
	rows, err := j.duck.rows(ctx, query, keyed, "")
	if err == nil && (len(keyed) != len(columns)+len(extra) || len(rows) != len(j.want)) {
		err = fmt.Errorf("selecting %s changes the answer", strings.Join(extra, ", "))
	}
	return rows, keyed, err
}

// differentRow also names a column, since the excerpt of a wide row may end before the difference.
func differentRow(index int, got, want row, columns []column) Finding {
	found := different("row %d is %s in tarn and %s in DuckDB", index+1, excerpt(got), excerpt(want))
	for i := 0; i < len(columns) && len(columns) > 1; i++ {
		own, theirs := got[i:i+1], want[i:i+1]
		if prints := fingerprints([]row{own, theirs}, columns[i:i+1]); !prints[0].matches(prints[1]) {
			found.Detail += fmt.Sprintf("; the column %q has %s and %s", columns[i].Name, excerpt(own), excerpt(theirs))
			break
		}
	}
	return found
}

func excerpt(r row) string { return drive.Excerpt([]byte(r.String())) }
