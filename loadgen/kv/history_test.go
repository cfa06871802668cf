package kv

import (
	"strings"
	"testing"

	"tarn/loadgen/drive"
)

func TestHistoryOrdersAcknowledgementsByCommit(t *testing.T) {
	h := history{states: []state{{commit: 2, totals: Totals{10, 9500}}}}
	h.record(write{commit: 7, change: Totals{-1, -950}, acknowledgedAt: 100})
	h.record(write{commit: 4, change: Totals{2, 1900}, acknowledgedAt: 200})
	if err := h.order(); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name   string
		got    Totals
		commit int64
		cutoff drive.Instant
		want   string
	}{
		{"before any acknowledgement", Totals{10, 9500}, 2, 100, ""},
		{"between two writes", Totals{12, 11400}, 6, 100, ""},
		{"after the last write", Totals{11, 10450}, 9, 900, ""},
		{"before the load", Totals{10, 9500}, 1, 0, "loaded in commit 2"},
		{"another commit's totals", Totals{11, 10450}, 4, 0, "commit 4 has count 12 and sum 11400"},
		{"a later commit was acknowledged first", Totals{10, 9500}, 2, 150, "lacks commit 4"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if err := h.verify(c.got, c.commit, c.cutoff); c.want != "" {
				wantError(t, err, c.want)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}
