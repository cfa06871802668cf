package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"tarn/loadgen"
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

func formatTarget(c loadgen.Comparison) string {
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

func verdict(r loadgen.Result, c loadgen.Comparison) string {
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

func formatValue(value float64, unit loadgen.Unit) string {
	switch unit {
	case loadgen.Seconds:
		return loadgen.FormatLatency(value * 1e6)
	case loadgen.Bytes:
		return fmt.Sprintf("%.1f MiB", value/(1<<20))
	case loadgen.PerSecond:
		return formatRate(value) + "/s"
	case loadgen.Share:
		return fmt.Sprintf("%.2f%%", 100*value)
	default:
		return fmt.Sprintf("%.3f", value)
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

func formatSpread(s loadgen.Spread, format func(float64) string) string {
	if s == (loadgen.Spread{}) {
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
		parts = append(parts, path+" "+formatValue(shares[path], loadgen.Share))
	}
	return strings.Join(parts, ", ")
}

func describeVersions(v loadgen.Versions) string {
	text := fmt.Sprintf("tarn %s, %s, DuckDB %s", v.Tarn, v.Go, v.DuckDB)
	if len(v.Peers) > 0 {
		text += "; beside " + strings.Join(v.Peers, ", ")
	}
	return text
}

func describeHardware(h loadgen.Hardware) string {
	text := fmt.Sprintf("%s, %d cores", h.Platform, h.Cores)
	if h.Processor != "" {
		text += " of " + h.Processor
	}
	if h.MemoryBytes > 0 {
		text += fmt.Sprintf(", %.1f GiB", float64(h.MemoryBytes)/(1<<30))
	}
	return text
}
