package report

import (
	"errors"
	"strings"
)

// A Query is one that tarn and DuckDB were both given. Another statement is listed only if it failed.
type Query struct {
	Name    string  `json:"name"`
	Tarn    Timing  `json:"tarn"`
	DuckDB  Timing  `json:"duckdb"`
	Verdict Verdict `json:"verdict"`
	// Detail says what differs, or what could not be checked.
	Detail string `json:"detail,omitempty"`
}

// A Timing is one side's first run of a query and the median of its later ones, or else its error.
type Timing struct {
	ColdSeconds float64 `json:"cold_seconds,omitempty"`
	HotSeconds  float64 `json:"hot_seconds,omitempty"`
	Error       string  `json:"error,omitempty"`
}

// A Verdict says how the two answers to a query compare.
type Verdict string

// The verdicts. Tied answers have other rows, among which a LIMIT was free to choose.
const (
	Same          Verdict = "same"
	Tied          Verdict = "tied"
	NotComparable Verdict = "not comparable"
	Different     Verdict = "different"
	Failed        Verdict = "failed"
)

func (v Verdict) failsRun() bool { return v == Different || v == Failed }

// Failure names the queries that failed or whose answers differ, or is nil.
func (r *Result) Failure() error {
	var lines []string
	for _, q := range r.Queries {
		if q.Verdict.failsRun() {
			lines = append(lines, q.note())
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

func (q Query) note() string {
	name := printable(q.Name)
	switch own, theirs := oneLine(q.Tarn.Error), oneLine(q.DuckDB.Error); {
	case own != "" && own == theirs:
		return name + " failed on both sides: " + own
	case own != "" && theirs != "":
		return name + " failed on tarn: " + own + "; and on DuckDB: " + theirs
	case own != "":
		return name + " failed on tarn: " + own
	case theirs != "":
		return name + " failed on DuckDB: " + theirs
	case q.Verdict == Failed:
		return name + " failed: " + oneLine(q.Detail)
	case q.Verdict == Different:
		return name + " has different answers: " + printable(q.Detail)
	case q.Verdict == Tied:
		return name + " is tied: " + q.Detail
	}
	return name + " is not comparable in full: " + printable(q.Detail)
}

func queryNotes(queries []Query) (notes []string) {
	for _, q := range queries {
		if q.Verdict != Same {
			notes = append(notes, q.note())
		}
	}
	return notes
}

func queryRows(r Result) (rows table) {
	format := func(seconds float64) string {
		return formatKnown(seconds*1e6, FormatLatency)
	}
	for _, q := range r.Queries {
		ratio, verdict := "", string(q.Verdict)
		if q.Tarn.HotSeconds > 0 && q.DuckDB.HotSeconds > 0 {
			ratio = formatRatio(q.Tarn.HotSeconds/q.DuckDB.HotSeconds, true)
		}
		if q.Verdict.failsRun() {
			verdict = strings.ToUpper(verdict)
		}
		rows = append(rows, []string{
			r.Name, printable(q.Name), format(q.Tarn.ColdSeconds), format(q.DuckDB.ColdSeconds),
			format(q.Tarn.HotSeconds), format(q.DuckDB.HotSeconds), ratio, verdict,
		})
	}
	return rows
}
