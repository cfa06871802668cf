package scenario

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"tarn/loadgen/drive"
)

func TestWrongAnswerFailsAScenario(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"customers", "append-maintained"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The fake refuses what it does not know. This server takes it, and then forgets every row.
			forgetful := faults{match: ordersTable, tamper: func(r *reply) {
				*r = reply{commit: 1, body: fmt.Sprintf(`{"rows":%d,"commit":1}`, minKeys)}
			}}
			config := startFakes(t, &fakeTarn{faults: forgetful}, name)
			_, err := Run(t.Context(), config)
			wantError(t, err, name, "wrong answer", ordersTable)
		})
	}
}

func TestJournalJudgesAnswersAtTheirCommit(t *testing.T) {
	for _, c := range []struct {
		body        string
		commit, due int64
		want        string
	}{
		{`[{"n":1}]`, 6, 5, ""},
		{`[{"n":2}]`, 7, 5, ""},
		{`[{"n":2}]`, 6, 5, "wrong answer"},
		{`[{"n":1}]`, 6, 7, "stale answer"},
	} {
		var j journal
		n := 0
		q := expectRows("SELECT", func() []string { return []string{fmt.Sprintf(`{"n":%d}`, n)} })
		j.recordWrite(7, func() { n++ })
		j.recordSample(&sample{q, drive.Answer{Commit: c.commit, Body: []byte(c.body)}}, c.due)
		j.recordWrite(5, func() { n++ })
		if err := j.Audit(); c.want != "" {
			wantError(t, err, c.want)
		} else if err != nil {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestMinutePanelIsExactInside(t *testing.T) {
	m := newBoardModel(minKeys)
	at := drive.Now()
	cutoff := at.Add(-time.Hour).Time()
	var rows []string
	for start := cutoff.Truncate(time.Minute); start.Before(cutoff.Add(time.Hour)); start = start.Add(time.Minute) {
		if n := m.eventsIn(max(start.UnixMicro(), cutoff.UnixMicro()), start.Add(time.Minute).UnixMicro()); n > 0 {
			rows = append(rows, fmt.Sprintf(`{"minute":%q,"n":%d}`, start.UTC().Format(timeLayout), n))
		}
	}
	judge := func() error {
		return m.judgeMinutes(&sample{Answer: drive.Answer{Body: []byte("[" + strings.Join(rows, ",") + "]"), SentAt: at, AnsweredAt: at}})
	}
	if err := judge(); err != nil {
		t.Fatal(err)
	}
	rows[30] = strings.Replace(rows[30], "}", "0}", 1)
	wantError(t, judge(), "events in the minute")
}

func TestOnlyOverloadIsExpectedOfHeavyQueries(t *testing.T) {
	if p := (&heavyProbe{}); !p.Expects(http.StatusGatewayTimeout) || p.Expects(http.StatusInternalServerError) {
		t.Error("want 504 to be expected, and 500 not")
	}
}
