package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// A table has its heading in the first row.
type table [][]string

// A page is a report laid out, before it is given the form of text or Markdown.
type page struct {
	head, notes []string
	tables      []table
}

// WriteText writes a report for a terminal.
func WriteText(w io.Writer, r *Report) error {
	p := layOut(r)
	blocks := []string{strings.Join(p.head, "\n")}
	for _, t := range p.tables {
		var aligned strings.Builder
		columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
		for _, row := range t {
			fmt.Fprintln(columns, strings.Join(row, "\t"))
		}
		if err := columns.Flush(); err != nil {
			return err
		}
		var lines []string
		for line := range strings.Lines(aligned.String()) {
			lines = append(lines, strings.TrimRight(line, " \n"))
		}
		blocks = append(blocks, strings.Join(lines, "\n"))
	}
	if len(p.notes) > 0 {
		blocks = append(blocks, strings.Join(p.notes, "\n"))
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n\n")+"\n")
	return err
}

var markdownEscapes = strings.NewReplacer(`\`, `\\`, "|", `\|`, "*", `\*`, "_", `\_`, "`", "\\`", "<", `\<`, "[", `\[`, "&", `\&`, "~", `\~`, "\n", " ")

// WriteMarkdown writes a report for a page of documentation.
func WriteMarkdown(w io.Writer, r *Report) error {
	p := layOut(r)
	var text strings.Builder
	list := func(items []string) {
		for _, item := range items {
			text.WriteString("- " + markdownEscapes.Replace(item) + "\n")
		}
	}
	list(p.head)
	for _, t := range p.tables {
		text.WriteString("\n")
		for i, row := range t {
			for _, cell := range row {
				text.WriteString("| " + markdownEscapes.Replace(cell) + " ")
			}
			text.WriteString("|\n")
			if i == 0 {
				text.WriteString(strings.Repeat("|---", len(row)) + "|\n")
			}
		}
	}
	if len(p.notes) > 0 {
		text.WriteString("\n")
		list(p.notes)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func layOut(r *Report) page {
	load := fmt.Sprintf("%d keys loaded in %.2f s", r.Keys, r.LoadSeconds)
	if r.Suite != "" {
		load = "the suite " + printable(r.Suite)
	}
	if r.BudgetBytes > 0 {
		load += ", with a memory budget of " + formatMemory(float64(r.BudgetBytes))
	}
	p := page{head: []string{describeVersions(r.Versions), describeHardware(r.Hardware), load}}
	if r.FixedRate > 0 {
		p.head = append(p.head, fmt.Sprintf("fixed rate of %g requests a second; latency counts from the planned send time", r.FixedRate))
	}
	if r.Soak != nil {
		p.notes = soakNotes(r.Soak)
	}
	rates := table{{
		"workload", "side", "clients", "req/s", "spread", "cold req/s", "p50", "p99", "p99.9",
		"peak memory", "without files",
	}}
	figures := table{{"workload", "figure", "value", "spread"}}
	ratios := table{{"workload", "comparison", "ratio", "spread", "target", "verdict"}}
	panels := table{{
		"workload", "panel", "req/s", "p50", "p99", "base", "req/s", "p50", "p99", "clustered req/s",
		"ratio", "spread", "target", "verdict", "Tarn-Cache",
	}}
	queries := table{{"workload", "query", "tarn cold", "DuckDB cold", "tarn hot", "DuckDB hot", "hot ratio", "answers"}}
	for _, result := range byGroup(r.Workloads) {
		rates = append(rates, rateRows(result)...)
		panels = append(panels, panelRows(result)...)
		queries = append(queries, queryRows(result)...)
		for _, m := range result.Measurements {
			format := func(value float64) string { return formatValue(value, m.Unit) }
			figures = append(figures, []string{result.Name, m.What, format(m.Value), formatSpread(m.Spread, format)})
		}
		for _, c := range comparisons(result) {
			format := func(ratio float64) string { return formatRatio(ratio, c.AtMost) }
			ratios = append(ratios, []string{result.Name, c.What, format(c.Ratio), formatSpread(c.Spread, format), formatTarget(c), verdict(result, c)})
		}
		p.notes = append(p.notes, resultNotes(result)...)
	}
	for _, t := range []table{rates, panels, queries, figures, ratios} {
		if len(t) > 1 {
			p.tables = append(p.tables, t)
		}
	}
	return p
}

// rateRows names the workload on its first row only, so that the eye finds where each starts.
func rateRows(r Result) (rows table) {
	name, clients := r.Name, formatKnown(float64(r.Clients), formatRate)
	peak, own := formatKnown(float64(r.PeakBytes), formatMemory), formatKnown(float64(r.OwnPeakBytes), formatMemory)
	for _, side := range append([]Rival{{Name: "tarn", Figures: r.Figures}, {Name: "floor", Figures: r.Floor}}, r.Rivals...) {
		if side.Requests == 0 {
			continue
		}
		rows = append(rows, []string{
			name, side.Name, clients, formatRate(side.PerSecond), formatSpread(side.Spread, formatRate), formatKnown(side.ColdPerSecond, formatRate),
			FormatLatency(side.P50Micros), FormatLatency(side.P99Micros), FormatLatency(side.P999Micros), peak, own,
		})
		name, clients, peak, own = "", "", "", ""
	}
	return rows
}

func panelRows(r Result) (rows table) {
	format := func(ratio float64) string { return formatRatio(ratio, false) }
	for _, p := range r.Panels {
		c := p.Comparison
		rows = append(rows, []string{
			r.Name, c.What, formatRate(p.PerSecond), FormatLatency(p.P50Micros), FormatLatency(p.P99Micros),
			p.Base.Name, formatRate(p.Base.PerSecond), FormatLatency(p.Base.P50Micros), FormatLatency(p.Base.P99Micros),
			formatKnown(p.Clustered.PerSecond, formatRate),
			format(c.Ratio), formatSpread(c.Spread, format), formatTarget(c), verdict(r, c), formatShares(p.Cache),
		})
	}
	return rows
}

func resultNotes(r Result) (notes []string) {
	if r.Error != "" {
		return []string{r.Name + " FAILED: " + oneLine(r.Error)}
	}
	if len(r.Cache) > 0 {
		notes = append(notes, r.Name+": Tarn-Cache: "+formatShares(r.Cache))
	}
	for _, note := range slices.Concat(r.Notes, queryNotes(r.Queries)) {
		notes = append(notes, r.Name+": "+printable(note))
	}
	return append(notes, writerNotes(r.Name, r.Writer, r.NotCounted)...)
}

func soakNotes(s *SoakResult) []string {
	judged, peak := s.PeakBytes, fmt.Sprintf("%d MiB", s.PeakBytes>>20)
	if s.OwnPeakBytes > 0 {
		judged, peak = s.OwnPeakBytes, fmt.Sprintf("%s, or %d MiB without mapped files", peak, s.OwnPeakBytes>>20)
	}
	verdict := "within"
	if judged > s.BudgetBytes {
		verdict = "OVER"
	}
	return append([]string{
		fmt.Sprintf("soak: %.0f s, %.0f reads a second, p50 %s, p99 %s, p99.9 %s", s.Seconds, s.Readers.PerSecond,
			FormatLatency(s.Readers.P50Micros), FormatLatency(s.Readers.P99Micros), FormatLatency(s.Readers.P999Micros)),
		fmt.Sprintf("soak: resident memory peaked at %s, %s the budget of %d MiB, and ended at %d MiB",
			peak, verdict, s.BudgetBytes>>20, s.FinalBytes>>20),
	}, writerNotes("soak", s.Writer, s.NotCounted)...)
}

func writerNotes(name string, writer *WriterFigures, notCounted []string) (notes []string) {
	if writer != nil {
		notes = append(notes, fmt.Sprintf("%s: the writer held %.2f of its rate (p50 %s, p99 %s) through %d tiering rounds",
			name, writer.RateHeld, FormatLatency(writer.P50Micros), FormatLatency(writer.P99Micros), writer.TieringRounds))
	}
	if len(notCounted) > 0 {
		notes = append(notes, name+" does not count: "+strings.Join(notCounted, "; "))
	}
	return notes
}
