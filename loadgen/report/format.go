package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// formatRatio rounds towards the worse, so that a ratio just short of its target does not read as
// equal to it.
func formatRatio(ratio float64, lowerIsBetter bool) string {
	const floatError = 1e-9
	switch {
	case ratio < 0.01:
		return fmt.Sprintf("%.4f", ratio)
	case lowerIsBetter:
		return fmt.Sprintf("%.2f", math.Ceil(ratio*100-floatError)/100)
	default:
		return fmt.Sprintf("%.2f", math.Floor(ratio*100+floatError)/100)
	}
}

func formatTarget(c Comparison) string {
	switch {
	case c.Target == 0:
		return ""
	case c.AtMost:
		return fmt.Sprintf("≤ %.2f", c.Target)
	default:
		return fmt.Sprintf("≥ %.2f", c.Target)
	}
}

const (
	missed     = "MISSED"
	notCounted = "NOT COUNTED"
)

func verdict(r Result, c Comparison) string {
	switch {
	case len(r.NotCounted) > 0:
		return notCounted
	case c.Target == 0:
		return ""
	case c.Met:
		return "met"
	default:
		return missed
	}
}

func formatValue(value float64, unit Unit) string {
	switch unit {
	case Seconds:
		return FormatLatency(value * 1e6)
	case Bytes:
		return fmt.Sprintf("%.1f MiB", value/(1<<20))
	case PerSecond:
		return formatRate(value) + "/s"
	case Share:
		return fmt.Sprintf("%.2f%%", 100*value)
	default:
		return fmt.Sprintf("%.3f", value)
	}
}

// FormatLatency writes microseconds in the unit that suits them.
func FormatLatency(micros float64) string {
	switch {
	case micros < 1e3:
		return fmt.Sprintf("%.0f µs", micros)
	case micros < 1e6:
		return fmt.Sprintf("%.1f ms", micros/1e3)
	default:
		return fmt.Sprintf("%.2f s", micros/1e6)
	}
}

// formatRate groups the thousands.
func formatRate(perSecond float64) string {
	digits := fmt.Sprintf("%.0f", perSecond)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func formatSpread(s Spread, format func(float64) string) string {
	if s == (Spread{}) {
		return ""
	}
	return format(s.Low) + " to " + format(s.High)
}

// formatKnown leaves the cell empty for a figure that was not taken.
func formatKnown(value float64, format func(float64) string) string {
	if value == 0 {
		return ""
	}
	return format(value)
}

func formatMemory(bytes float64) string { return fmt.Sprintf("%.0f MiB", bytes/(1<<20)) }

func formatShares(shares map[string]float64) string {
	var parts []string
	for _, path := range slices.Sorted(maps.Keys(shares)) {
		parts = append(parts, path+" "+formatValue(shares[path], Share))
	}
	return strings.Join(parts, ", ")
}

func describeVersions(v Versions) string {
	text := fmt.Sprintf("tarn %s, %s, DuckDB %s", v.Tarn, v.Go, v.DuckDB)
	if len(v.Peers) > 0 {
		text += "; beside " + strings.Join(v.Peers, ", ")
	}
	return text
}

func describeHardware(h Hardware) string {
	text := fmt.Sprintf("%s, %d cores", h.Platform, h.Cores)
	if h.Processor != "" {
		text += " of " + h.Processor
	}
	if h.MemoryBytes > 0 {
		text += fmt.Sprintf(", %.1f GiB", float64(h.MemoryBytes)/(1<<30))
	}
	return text
}

// printable escapes what a terminal or a table would not show as text.
func printable(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

func oneLine(message string) string { return printable(strings.Join(strings.Fields(message), " ")) }
