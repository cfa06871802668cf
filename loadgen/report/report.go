// Package report holds the outcome of benchmark runs, and shows it as text, Markdown, JSON and a chart.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// WriteJSON writes a report for programs, and for Read.
func WriteJSON(w io.Writer, r *Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Read returns the reports that WriteJSON wrote one after another.
func Read(r io.Reader) (reports []*Report, err error) {
	for decoder := json.NewDecoder(r); ; {
		var one Report
		switch err := decoder.Decode(&one); {
		case errors.Is(err, io.EOF) && len(reports) > 0:
			return reports, nil
		case err != nil:
			return nil, fmt.Errorf("it is not the output of --json: %w", err)
		case one.Keys == 0 && one.Suite == "":
			return nil, errors.New("it is not the output of --json: it has no keys")
		}
		reports = append(reports, &one)
	}
}

// Combine joins the runs that had the same machine, data, budget and rate. A workload that ran
// twice keeps its later result. The reports that it is given are changed.
func Combine(runs []*Report) (combined []*Report) {
	for _, run := range runs {
		i := slices.IndexFunc(combined, func(r *Report) bool {
			return r.Soak == nil && run.Soak == nil && r.Hardware == run.Hardware && r.Keys == run.Keys &&
				r.BudgetBytes == run.BudgetBytes && r.FixedRate == run.FixedRate && r.Suite == run.Suite
		})
		if i < 0 {
			combined = append(combined, run)
			continue
		}
		into := combined[i]
		for _, result := range run.Workloads {
			if j := slices.IndexFunc(into.Workloads, func(r Result) bool { return r.Name == result.Name }); j >= 0 {
				into.Workloads[j] = result
			} else {
				into.Workloads = append(into.Workloads, result)
			}
		}
		v := &into.Versions
		v.Peers = union(v.Peers, run.Versions.Peers...)
		for known, added := range map[*string]string{&v.Tarn: run.Versions.Tarn, &v.Go: run.Versions.Go, &v.DuckDB: run.Versions.DuckDB} {
			*known = strings.Join(union(strings.Split(*known, " and "), added), " and ")
		}
	}
	return combined
}

func union(known []string, more ...string) []string {
	for _, s := range more {
		if !slices.Contains(known, s) {
			known = append(known, s)
		}
	}
	return known
}

// byGroup puts the results in the order of their groups, which is not quite the order of the run.
func byGroup(results []Result) []Result {
	sorted := slices.Clone(results)
	slices.SortStableFunc(sorted, func(a, b Result) int { return slices.Index(Groups, a.Group) - slices.Index(Groups, b.Group) })
	return sorted
}

// comparisons has the ratio to the floor first. Without a target it is left out, since it then
// sets work that takes a disk or a scan against none at all.
func comparisons(r Result) []Comparison {
	if r.Ratio == 0 || r.Target == 0 {
		return r.Comparisons
	}
	floor := AtLeast(r.Target, "the rate over the floor's").With(Floor)
	floor.Ratio, floor.Spread, floor.Met = r.Ratio, r.RatioSpread, r.Ratio >= r.Target
	return append([]Comparison{floor}, r.Comparisons...)
}
