package sqlexec_test

import (
	"testing"
	"time"

	"tarn/internal/base/sqltext"
	"tarn/internal/testkit/tarntest"
)

func TestARoundedClockMovesOnByMidnightInAnyZone(t *testing.T) {
	server := tarntest.Start(t)
	query, err := sqltext.Lex(nil, []byte("SELECT current_date"))
	if err != nil {
		t.Fatal(err)
	}
	plan, err := server.Executor.Analyzer.Query(t.Context(), server.Store.Head().Catalog, query)
	if err != nil {
		t.Fatal(err)
	}
	for zone, ahead := range map[string]time.Duration{
		"": 0, "Asia/Kathmandu": 345 * time.Minute, "Etc/GMT-14": 14 * time.Hour, "GMT+05:20": 320 * time.Minute,
		"GMT+520": 320 * time.Minute, "GMT+05:20:30": 320*time.Minute + 30*time.Second,
	} {
		midnight := time.Date(2026, 7, 1, 0, 0, 0, 0, time.UTC).Add(-ahead)
		if until := plan.RoundedUntil(midnight.Add(-time.Millisecond), zone); !until.Equal(midnight) {
			t.Errorf("in %q the day lasts until %s, not %s", zone, until, midnight)
		}
	}
}
