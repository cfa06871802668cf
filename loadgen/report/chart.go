package report

import (
	"cmp"
	"fmt"
	"html"
	"io"
	"math"
	"strings"
)

// The chart's columns and rows, in pixels.
const (
	chartWidth = 1084
	margin     = 24
	whatX      = 182
	plotLeft   = 536
	plotRight  = 856
	ratioX     = 914 // its right edge
	targetX    = 928
	verdictX   = chartWidth - margin // its right edge
	rowHeight  = 20

	// The scale is logarithmic, and ends at this many doublings each way.
	doublings = 4
	// whatRunes is as much of a comparison's name as fits in its column.
	whatRunes = 58
)

// The chart brings its own background, so it is legible on a page of either colour.
const chartStyle = `
text{font:12px system-ui,-apple-system,"Segoe UI",Helvetica,Arial,sans-serif;fill:#1f2328}
.card{fill:#fff;stroke:#d1d9e0}.grid{stroke:#e7ebef}.level{stroke:#818b98}.rule{stroke:#d1d9e0}
.spread{stroke:#1f2328;opacity:.55}.target{fill:#fff;stroke:#1f2328;stroke-width:1.4}
.title{font-size:18px;font-weight:600}.group{font-size:13px}.group,.strong{font-weight:600}
.soft{fill:#59636e}.met{fill:#1a7f37}.missed{fill:#cf222e;font-weight:600}.end{text-anchor:end}.middle{text-anchor:middle}
.floor{fill:#98a2ae}.valkey{fill:#e0793c}.postgres{fill:#4a8fdb}.duckdb{fill:#d9b521}.tarn{fill:#2fa89a}
@media (prefers-color-scheme:dark){
text{fill:#e6edf3}.card{fill:#0d1117;stroke:#3d444d}.grid{stroke:#21262d}.rule{stroke:#3d444d}
.spread{stroke:#e6edf3}.target{fill:#0d1117;stroke:#e6edf3}
.soft{fill:#9198a1}.met{fill:#3fb950}.missed{fill:#ff7b72}.floor{fill:#6e7781}}
`

// yardsticks are the classes of the bars, and their names in the legend.
var yardsticks = [][2]string{
	{Floor, "the floor"}, {Valkey, "Valkey"}, {Postgres, "Postgres"}, {DuckDB, "DuckDB"}, {"tarn", "tarn itself"},
}

// A chart is drawn from the top down.
type chart struct {
	svg strings.Builder
	y   float64
}

// WriteChart draws every comparison of the reports as a bar, in SVG.
func WriteChart(w io.Writer, reports ...*Report) error {
	c := &chart{y: margin + 16}
	c.text(margin, "title", "tarn beside its floor and its peers")
	c.y += 22
	c.text(margin, "soft", "A bar to the right of 1× means that tarn is ahead. Ratios of time and memory are drawn inverted, to keep that so.")
	c.y += 26
	c.legend()
	var footer []string
	for _, r := range reports {
		c.report(r)
		for _, line := range []string{describeVersions(r.Versions), describeHardware(r.Hardware)} {
			footer = union(footer, line)
		}
	}
	c.y += 14
	for _, line := range footer {
		c.y += 17
		c.text(margin, "soft", line)
	}
	_, err := fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%.0f" viewBox="0 0 %[1]d %.0[2]f" role="img">
<title>Ratios measured by serve_bench</title>
<style>%[3]s</style>
<rect class="card" x=".5" y=".5" width="%d" height="%.0f" rx="10"/>
%s</svg>
`, chartWidth, c.y+margin, chartStyle, chartWidth-1, c.y+margin-1, &c.svg)
	return err
}

func (c *chart) legend() {
	x := float64(margin)
	label := func(name string) {
		c.text(x+18, "", name)
		x += 38 + 6.5*float64(len(name))
	}
	for _, y := range yardsticks {
		fmt.Fprintf(&c.svg, `<rect class="%s" x="%.0f" y="%.0f" width="12" height="12" rx="2"/>`+"\n", y[0], x, c.y-10)
		label(y[1])
	}
	c.marker(x + 6)
	label("target")
	c.line("spread", x-2, c.y-4, x+13, c.y-4)
	label("spread of the repeats")
}

func (c *chart) report(r *Report) {
	group, started := "", false
	for _, result := range byGroup(r.Workloads) {
		all := comparisons(result)
		if len(all) == 0 && result.Error == "" {
			continue
		}
		if !started || result.Group != group {
			group, started = result.Group, true
			c.heading(group + ", " + cmp.Or(printable(r.Suite), formatRate(float64(r.Keys))+" keys"))
		}
		if result.Error != "" {
			c.nextRow()
			c.text(margin, "", result.Name)
			c.text(verdictX, "end missed", "failed")
		}
		for i, comparison := range all {
			if c.nextRow(); i == 0 {
				c.text(margin, "", result.Name)
			}
			c.bar(comparison, verdict(result, comparison))
		}
	}
}

func (c *chart) heading(title string) {
	c.y += 36
	c.text(margin, "group", title)
	for d := -doublings; d <= doublings; d += 2 {
		label := fmt.Sprintf("%g×", math.Exp2(float64(d)))
		if d < 0 {
			label = fmt.Sprintf("1/%g", math.Exp2(float64(-d)))
		}
		c.text(position(math.Exp2(float64(d)), false), "soft middle", label)
	}
	c.text(ratioX, "soft end", "ratio")
	c.text(targetX, "soft", "target")
	c.line("rule", margin, c.y+7, verdictX, c.y+7)
	c.y += 2
}

func (c *chart) nextRow() {
	c.y += rowHeight
	for d := -doublings; d <= doublings; d++ {
		class, x := "grid", position(math.Exp2(float64(d)), false)
		if d == 0 {
			class = "level"
		}
		c.line(class, x, c.y-14, x, c.y-14+rowHeight)
	}
}

func (c *chart) bar(comparison Comparison, verdict string) {
	what := []rune(strings.TrimPrefix(comparison.What, "the "))
	if len(what) > whatRunes {
		what = append(what[:whatRunes-1], '…')
	}
	c.text(whatX, "soft", string(what))
	class := "tarn"
	for _, y := range yardsticks {
		if y[0] == comparison.Peer {
			class = y[0]
		}
	}
	at := func(ratio float64) float64 { return position(ratio, comparison.AtMost) }
	level, end := at(1), at(comparison.Ratio)
	fmt.Fprintf(&c.svg, `<rect class="%s" x="%.1f" y="%.0f" width="%.1f" height="13" rx="1.5"/>`+"\n", class, min(level, end), c.y-10.5, max(1.5, math.Abs(end-level)))
	if s := comparison.Spread; s != (Spread{}) {
		c.line("spread", at(s.Low), c.y-4, at(s.High), c.y-4)
	}
	if comparison.Target > 0 {
		c.marker(at(comparison.Target))
		c.text(targetX, "soft", formatTarget(comparison))
	}
	c.text(ratioX, "end strong", formatRatio(comparison.Ratio, comparison.AtMost))
	switch verdict {
	case "":
	case missed:
		c.text(verdictX, "end missed", "missed")
	case notCounted:
		c.text(verdictX, "end soft", "not counted")
	default:
		c.text(verdictX, "end met", verdict)
	}
}

// position is where a ratio falls on the scale, or the end that it is past.
func position(ratio float64, lowerIsBetter bool) float64 {
	ahead := max(-doublings, min(doublings, math.Log2(ratio)))
	if lowerIsBetter {
		ahead = -ahead
	}
	return (plotLeft+plotRight)/2 + ahead/doublings*(plotRight-plotLeft)/2
}

func (c *chart) text(x float64, class, text string) {
	fmt.Fprintf(&c.svg, `<text class="%s" x="%.0f" y="%.0f">%s</text>`+"\n", class, x, c.y, html.EscapeString(text))
}

func (c *chart) line(class string, x1, y1, x2, y2 float64) {
	fmt.Fprintf(&c.svg, `<path class="%s" d="M%.1f %.1fL%.1f %.1f"/>`+"\n", class, x1, y1, x2, y2)
}

func (c *chart) marker(x float64) {
	fmt.Fprintf(&c.svg, `<path class="target" d="M%.1f %.0fl3.5 4-3.5 4-3.5-4z"/>`+"\n", x, c.y-8)
}
