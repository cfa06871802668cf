package scan

import (
	"testing"

	"tarn/sqlexec/expr"
)

func TestGroupsThatNoRowHasReachedGetNoBands(t *testing.T) {
	const groups = 2 * maxBands / maxQuantiles
	q := &quantiles{wanted: make([]expr.Quantile, maxQuantiles)}
	if q.finish(groups); len(q.bands) != 0 || len(q.of) != groups {
		t.Errorf("%d empty groups have %d bands and %d counts", groups, len(q.bands), len(q.of))
	}
}
