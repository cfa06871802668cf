package scenario

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

func mustRun(t *testing.T, config Config) *report.Report {
	t.Helper()
	got, err := Run(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestCorrectServerPassesEveryWorkload(t *testing.T) {
	t.Parallel()
	// The fake knows only the table kv.
	onKV := regexp.MustCompile(`^(lookup-(\d+|batch|writer)|point-sql|new-aggregate|.*-row(-8)?|dashboard(-.*-writer)?|scale-(uniform|zipf|writer))$`)
	workloads := slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !onKV.MatchString(w.name) })
	var names []string
	for _, w := range workloads {
		names = append(names, w.name)
	}
	got := mustRun(t, startFakes(t, &fakeTarn{}, names...))
	if want := (report.Versions{Tarn: "0.1", Go: "go1.26", DuckDB: "v2.0.0"}); !reflect.DeepEqual(got.Versions, want) {
		t.Errorf("got versions %+v, want %+v", got.Versions, want)
	}
	if len(got.Workloads) != len(workloads) {
		t.Fatalf("got %d results, want %d", len(got.Workloads), len(workloads))
	}
	for i, r := range got.Workloads {
		w := workloads[i]
		if r.Name != w.name || r.Clients != w.clients || (r.Writer != nil) != w.has(besideWriter) {
			t.Errorf("%s: got %+v", w.name, r)
		}
		if r.Floor.Requests > 0 && (r.Ratio != r.PerSecond/r.Floor.PerSecond || r.Target != w.target) {
			t.Errorf("%s: got ratio %g and target %g from %+v", w.name, r.Ratio, r.Target, r)
		}
		if r.Writer != nil && r.Writer.TieringRounds < minTieringRounds {
			t.Errorf("%s: ended after %d tiering rounds", w.name, r.Writer.TieringRounds)
		}
	}
}

func TestWrongServerFailsTheRun(t *testing.T) {
	t.Parallel()
	replace := func(match, old, replacement string) faults {
		return faults{match: match, tamper: func(r *reply) { r.body = strings.Replace(r.body, old, replacement, 1) }}
	}
	refuse := func(match string) faults {
		return faults{match: match, tamper: func(r *reply) { *r = reply{status: http.StatusTooManyRequests, body: "busy"} }}
	}
	cacheHit := faults{match: "SELECT", tamper: func(r *reply) { r.cache = "hit" }}
	wrongSum := replace("count(*)", "}]", "0}]")
	for _, c := range []struct {
		name, workload string
		faults         faults
		want           []string
	}{
		{"wrong row", "lookup-8", replace("/lookup", `"n`, `"x`), []string{"wrong row", "GET /lookup/kv/", `"xame"`}},
		{"white space", "lookup-1", replace("/lookup", ",", ", "), []string{"wrong row"}},
		{"wrong row by SQL", "point-sql", replace("SELECT *", "2026", "2025"), []string{"wrong row", "WHERE id = ", "2025"}},
		{"stale row", "lookup-writer", faults{oldRows: true}, []string{"stale row"}},
		{"point query off its path", "point-sql", cacheHit, []string{"want Tarn-Cache: lookup", "Tarn-Cache: hit"}},
		{"cached aggregate", "new-aggregate", cacheHit, []string{"want Tarn-Cache: bypass"}},
		{"wrong aggregate", "new-aggregate", wrongSum, []string{"wrong aggregate"}},
		{"wrong dashboard", "dashboard", wrongSum, []string{"wrong dashboard", kv.DashboardSQL, "sum 188100\n", "sum 1881000"}},
		{"two dashboard rows", "dashboard", replace("count(*)", "}]", "},{}]"), []string{"one row"}},
		{"no commit", "dashboard", faults{match: "count(*)", tamper: func(r *reply) { r.commit = 0 }}, []string{"no Tarn-Commit"}},
		{
			"dashboard of another commit", "dashboard-stale-writer",
			faults{match: "count(*)", tamper: func(r *reply) { r.commit++ }},
			[]string{"wrong dashboard"},
		},
		{"not fresh", "dashboard-exact-writer", faults{dashboardLag: 200 * time.Millisecond}, []string{"stale answer"}},
		{"not bounded", "dashboard-stale-writer", faults{dashboardLag: time.Hour}, []string{"stale answer", "stale_ms=1000"}},
		{"error status", "lookup-64", refuse("/lookup"), []string{"lookup-64", "429, busy", "GET /lookup/kv/"}},
		{"writer refused", "lookup-writer", refuse("/append"), []string{"429, busy", "POST /append/kv"}},
		{"load refused", "lookup-1", refuse("INSERT"), []string{"429, busy", "INSERT INTO kv"}},
		{"wrong batch", "lookup-batch", replace("/lookup", `},{`, `},null,{`), []string{"wrong answer", "POST /lookup/kv"}},
		{"update of no row", "update-row", replace("UPDATE", `"rows":1`, `"rows":0`), []string{"wrong acknowledgement"}},
		{"write skipped", "append-row", replace("/append", "false", "true"), []string{"wrong acknowledgement"}},
		{
			"commit given twice", "append-row",
			faults{match: "/append", tamper: func(r *reply) { r.body = `{"rows":1,"commit":9,"duplicate":false}` }},
			[]string{"already had commit 9"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			config := startFakes(t, &fakeTarn{faults: c.faults}, c.workload)
			config.Duration = time.Minute // the fault ends the run, however slow the machine
			_, err := Run(t.Context(), config)
			wantError(t, err, c.want...)
		})
	}
}

func TestFailedWorkloadLeavesTheOthersTheirFigures(t *testing.T) {
	t.Parallel()
	// The write takes effect, so the dashboard is right only if the table is loaded again.
	unacknowledged := faults{match: "/append", tamper: func(r *reply) { r.status = http.StatusInternalServerError }}
	config := startFakes(t, &fakeTarn{faults: unacknowledged}, "lookup-1", "append-row-8", "dashboard")
	got, err := Run(t.Context(), config)
	wantError(t, err, "append-row-8", "500")
	for i, failed := range []bool{false, true, false} {
		if r := got.Workloads[i]; (r.Error != "") != failed || (r.Requests == 0) != failed {
			t.Errorf("got %+v, want failed %t", r, failed)
		}
	}
}

func TestLostWriteIsFoundByReadingItBack(t *testing.T) {
	t.Parallel()
	config := startFakes(t, &fakeTarn{faults: faults{oldRows: true}}, "update-row")
	_, err := Run(t.Context(), config)
	wantError(t, err, "stale row")
}

func TestOnlyTakesGroups(t *testing.T) {
	chosen := func(only ...string) (names []string) {
		for _, w := range (Config{Only: only}).chosenWorkloads() {
			names = append(names, w.name)
		}
		return names
	}
	if got, want := chosen("queries", "lookup-8"), []string{"lookup-8", "new-aggregate", "pgbench", "tpch"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if usual := chosen(); slices.Contains(usual, "tpch") || !slices.Contains(usual, "new-aggregate") || len(chosen("all")) != len(workloads) {
		t.Errorf("got %q by default, and %q for all", usual, chosen("all"))
	}
}

func TestLookupsReportTheHitRate(t *testing.T) {
	t.Parallel()
	got := mustRun(t, startFakes(t, &fakeTarn{}, "scale-zipf")).Workloads[0].Measurements
	if len(got) != 1 || got[0].Value != 0.75 {
		t.Errorf("got %+v, want a hit rate of 0.75", got)
	}
}

func TestDashboardMayLagWithinItsBound(t *testing.T) {
	t.Parallel()
	fake := &fakeTarn{faults: faults{dashboardLag: 500 * time.Millisecond}}
	if got := mustRun(t, startFakes(t, fake, "dashboard-stale-writer")); len(got.Workloads) != 1 {
		t.Errorf("got %+v, want only the chosen workload", got.Workloads)
	}
}

func TestRunBesideWeakWriterDoesNotCount(t *testing.T) {
	t.Parallel()
	fake := &fakeTarn{faults: faults{noTiering: true}}
	config := startFakes(t, fake, "lookup-writer")
	config.MaxExtension = 50 * time.Millisecond
	config.writerRate = 1e9 // no machine holds it
	reasons := mustRun(t, config).Workloads[0].NotCounted
	if len(reasons) != 2 || !strings.HasPrefix(reasons[0], "the writer held") || reasons[1] != "only 0 of 3 tiering rounds went by" {
		t.Errorf("got reasons %q, want the writer's rate and the tiering rounds", reasons)
	}
}

func TestExistingTableIsDroppedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	config := startFakes(t, &fakeTarn{exists: true}, "lookup-1")
	for range 2 { // the second refusal shows that the first left the table
		if _, err := Run(t.Context(), config); !errors.Is(err, ErrTableExists) {
			t.Fatalf("got %v, want %v", err, ErrTableExists)
		}
	}
	config.ReplaceTable = true
	mustRun(t, config)
}

func TestSoakReportsPeakMemory(t *testing.T) {
	t.Parallel()
	config := startFakes(t, &fakeTarn{})
	config.Soak = 100 * time.Millisecond
	got := mustRun(t, config)
	if s := got.Soak; s.PeakBytes != 300<<20 || s.BudgetBytes != 256<<20 || len(got.Workloads) > 0 {
		t.Errorf("got %+v with %d workloads, want a peak of 300 MiB against 256", s, len(got.Workloads))
	}
}

func TestCancelEndsRunThatAwaitsAnAnswer(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	hang := func(*reply) {
		cancel()
		<-t.Context().Done()
	}
	config := startFakes(t, &fakeTarn{faults: faults{match: "/lookup", tamper: hang}}, "lookup-1")
	config.Duration = time.Minute
	if _, err := Run(ctx, config); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want %v", err, context.Canceled)
	}
}

func TestFixedRateHasNoRatio(t *testing.T) {
	t.Parallel()
	config := startFakes(t, &fakeTarn{}, "lookup-8")
	config.Rate = 200
	if r := mustRun(t, config).Workloads[0]; r.Ratio != 0 || r.Target != 0 {
		t.Errorf("got ratio %g and target %g, want neither", r.Ratio, r.Target)
	}
}

func TestShortcomings(t *testing.T) {
	got := append(behindPlan(report.Figures{PerSecond: 96}, 100), writerBehindPlan(&report.WriterFigures{RateHeld: 0.95})...)
	if got != nil {
		t.Errorf("got %q, want none", got)
	}
	want := []string{"the clients held 0.50 of the fixed rate, under 0.95"}
	if got := behindPlan(report.Figures{PerSecond: 50}, 100); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryWorkloadIsInAGroupOfTheReport(t *testing.T) {
	for _, w := range workloads {
		if !slices.Contains(report.Groups, w.group) {
			t.Errorf("%s is in the unknown group %s", w.name, w.group)
		}
	}
}
