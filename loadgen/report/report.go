// Package report shows the outcome of benchmark runs as text, Markdown, JSON and a chart.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"tarn/loadgen"
)

// WriteJSON writes a report for programs, and for Read.
func WriteJSON(w io.Writer, r *loadgen.Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Read returns the reports that WriteJSON wrote one after another.
func Read(r io.Reader) (reports []*loadgen.Report, err error) {
	for decoder := json.NewDecoder(r); ; {
		var one loadgen.Report
		switch err := decoder.Decode(&one); {
		case errors.Is(err, io.EOF) && len(reports) > 0:
			return reports, nil
		case err != nil:
			return nil, fmt.Errorf("it is not the output of --json: %w", err)
		case one.Keys == 0:
			return nil, errors.New("it is not the output of --json: it has no keys")
		}
		reports = append(reports, &one)
	}
}

// Combine joins the runs that had the same machine, size, budget and rate. A workload that ran
// twice keeps its later result. The reports that it is given are changed.
func Combine(runs []*loadgen.Report) (combined []*loadgen.Report) {
	for _, run := range runs {
		i := slices.IndexFunc(combined, func(r *loadgen.Report) bool {
			return r.Soak == nil && run.Soak == nil && r.Hardware == run.Hardware && r.Keys == run.Keys &&
				r.BudgetBytes == run.BudgetBytes && r.FixedRate == run.FixedRate
		})
		if i < 0 {
			combined = append(combined, run)
			continue
		}
		into := combined[i]
		for _, result := range run.Workloads {
			if j := slices.IndexFunc(into.Workloads, func(r loadgen.Result) bool { return r.Name == result.Name }); j >= 0 {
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
func byGroup(results []loadgen.Result) []loadgen.Result {
	groups, sorted := loadgen.Groups(), slices.Clone(results)
	slices.SortStableFunc(sorted, func(a, b loadgen.Result) int { return slices.Index(groups, a.Group) - slices.Index(groups, b.Group) })
	return sorted
}

// comparisons has the ratio to the floor first. Without a target it is left out, since it then
// sets work that takes a disk or a scan against none at all.
func comparisons(r loadgen.Result) []loadgen.Comparison {
	if r.Ratio == 0 || r.Target == 0 {
		return r.Comparisons
	}
	floor := loadgen.Comparison{
		What: "the rate over the floor's", Peer: loadgen.Floor, Ratio: r.Ratio, Spread: r.RatioSpread, Target: r.Target, Met: r.Ratio >= r.Target,
	}
	return append([]loadgen.Comparison{floor}, r.Comparisons...)
}
