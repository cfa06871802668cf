package loadgen

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
)

// WriteTable writes the report for people.
func (r *Report) WriteTable(w io.Writer) error {
	lines := []string{
		fmt.Sprintf("tarn %s, %s, DuckDB %s", r.Versions.Tarn, r.Versions.Go, r.Versions.DuckDB),
		r.Hardware.summary(),
		fmt.Sprintf("%d keys loaded in %.2f s", r.Keys, r.LoadSeconds),
	}
	if r.FixedRate > 0 {
		lines = append(lines, fmt.Sprintf("fixed rate of %g requests a second; latency counts from the planned send time", r.FixedRate))
	}
	if r.Soak != nil {
		lines = append(lines, r.Soak.lines()...)
	} else {
		lines = append(lines, workloadLines(r.Workloads)...)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, strings.Join(lines, "\n")+"\n"); err != nil {
		return err
	}
	return table.Flush()
}

func (h Hardware) summary() string {
	text := fmt.Sprintf("%s, %d cores", h.Platform, h.Cores)
	if h.Processor != "" {
		text += " of " + h.Processor
	}
	if h.MemoryBytes > 0 {
		text += fmt.Sprintf(", %.1f GiB", float64(h.MemoryBytes)/(1<<30))
	}
	return text
}

func workloadLines(results []Result) []string {
	lines := []string{"", "workload\tclients\treq/s\tp50\tp99\tp99.9\tfloor req/s\tfloor p99\tratio\ttarget"}
	var notes []string
	for _, r := range results {
		floorRate, floorP99 := "-", "-"
		if r.Floor != (Figures{}) {
			floorRate, floorP99 = fmt.Sprintf("%.0f", r.Floor.PerSecond), formatLatency(r.Floor.P99Micros)
		}
		lines = append(lines, fmt.Sprintf("%s\t%d\t%.0f\t%s\t%s\t%s\t%s\t%s\t%s\t%s",
			r.Name, r.Clients, r.PerSecond, formatLatency(r.P50Micros), formatLatency(r.P99Micros), formatLatency(r.P999Micros),
			floorRate, floorP99, formatRatio(r.Ratio), r.verdict()))
		notes = append(notes, r.detailLines()...)
		notes = append(notes, noteLines(r.Name, r.Writer, r.NotCounted)...)
	}
	if len(notes) > 0 {
		lines = append(append(lines, ""), notes...)
	}
	return lines
}

func (r Result) detailLines() []string {
	var details []string
	for _, c := range r.Comparisons {
		details = append(details, c.summary(len(r.NotCounted) == 0))
	}
	if len(r.Cache) > 0 {
		details = append(details, "Tarn-Cache: "+formatShares(r.Cache))
	}
	details = append(details, r.Notes...)
	for i := range details {
		details[i] = r.Name + ": " + details[i]
	}
	return details
}

func (r Result) verdict() string {
	switch {
	case len(r.NotCounted) > 0:
		return formatRatio(r.Target) + " NOT COUNTED"
	case r.Target == 0:
		return "-"
	case r.Ratio < r.Target:
		return formatRatio(r.Target) + " MISSED"
	default:
		return formatRatio(r.Target) + " met"
	}
}

func (s *SoakResult) lines() []string {
	verdict := "within"
	if s.PeakBytes > s.BudgetBytes {
		verdict = "OVER"
	}
	return append([]string{
		"",
		fmt.Sprintf("soak: %.0f s, %.0f reads a second, p50 %s, p99 %s, p99.9 %s", s.Seconds, s.Readers.PerSecond,
			formatLatency(s.Readers.P50Micros), formatLatency(s.Readers.P99Micros), formatLatency(s.Readers.P999Micros)),
		fmt.Sprintf("soak: resident memory peaked at %d MiB, %s the budget of %d MiB, and ended at %d MiB",
			s.PeakBytes>>20, verdict, s.BudgetBytes>>20, s.FinalBytes>>20),
	}, noteLines("soak", s.Writer, s.NotCounted)...)
}

func noteLines(name string, writer *WriterFigures, notCounted []string) []string {
	var lines []string
	if writer != nil {
		lines = append(lines, fmt.Sprintf("%s: the writer held %.2f of its rate (p50 %s, p99 %s) through %d tiering rounds",
			name, writer.RateHeld, formatLatency(writer.P50Micros), formatLatency(writer.P99Micros), writer.TieringRounds))
	}
	if len(notCounted) > 0 {
		lines = append(lines, name+" does not count: "+strings.Join(notCounted, "; "))
	}
	return lines
}

func formatLatency(micros float64) string {
	switch {
	case micros < 1e3:
		return fmt.Sprintf("%.0f µs", micros)
	case micros < 1e6:
		return fmt.Sprintf("%.1f ms", micros/1e3)
	default:
		return fmt.Sprintf("%.2f s", micros/1e6)
	}
}

// formatRatio rounds down, so that a ratio just short of its target does not read as equal to it.
func formatRatio(ratio float64) string {
	const floatError = 1e-9
	switch {
	case ratio == 0:
		return "-"
	case ratio < 0.01:
		return fmt.Sprintf("%.4f", ratio)
	default:
		return fmt.Sprintf("%.2f", math.Floor(ratio*100+floatError)/100)
	}
}
