package loadgen

import "testing"

func TestHistoryOrdersAcknowledgementsByCommit(t *testing.T) {
	h := history{states: []state{{commit: 2, totals: totals{10, 9500}}}}
	h.record(write{commit: 7, change: totals{-1, -950}, acknowledgedAt: 100})
	h.record(write{commit: 4, change: totals{2, 1900}, acknowledgedAt: 200})
	if err := h.order(); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name   string
		got    totals
		commit int64
		cutoff instant
		want   string
	}{
		{"before any acknowledgement", totals{10, 9500}, 2, 100, ""},
		{"between two writes", totals{12, 11400}, 6, 100, ""},
		{"after the last write", totals{11, 10450}, 9, 900, ""},
		{"before the load", totals{10, 9500}, 1, 0, "loaded in commit 2"},
		{"another commit's totals", totals{11, 10450}, 4, 0, "commit 4 has count 12 and sum 11400"},
		{"a later commit was acknowledged first", totals{10, 9500}, 2, 150, "lacks commit 4"},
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
