package loadgen

import "fmt"

// Figures count only if a fixed rate was held this closely, and, beside the writer,
// only if they include the cost of this many rounds of tiering.
const (
	minRateHeld      = 0.95
	minTieringRounds = 3
)

// shortcomings gives the reasons, if any, why a run does not count.
// Rate is the fixed rate that was asked for, or 0, and writer is nil at rest.
func shortcomings(figures Figures, rate float64, writer *WriterFigures) []string {
	var reasons []string
	if figures.PerSecond < minRateHeld*rate {
		reasons = append(reasons, fmt.Sprintf("the clients held %.2f of the fixed rate, under %.2f", figures.PerSecond/rate, minRateHeld))
	}
	if writer != nil && writer.RateHeld < minRateHeld {
		reasons = append(reasons, fmt.Sprintf("the writer held %.3f of its rate, under %.2f", writer.RateHeld, minRateHeld))
	}
	if writer != nil && writer.TieringRounds < minTieringRounds {
		reasons = append(reasons, fmt.Sprintf("only %d of %d tiering rounds went by", writer.TieringRounds, minTieringRounds))
	}
	return reasons
}
