package serve_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"tarn/internal/testkit/tarntest"
)

func scrape(server *tarntest.Server) map[string]float64 {
	samples := map[string]float64{}
	for line := range strings.Lines(server.Must("GET", "/metrics", "").Body) {
		if at := strings.LastIndexByte(line, ' '); line[0] != '#' {
			samples[line[:at]], _ = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
		}
	}
	return samples
}

func TestLatencyByRouteAndOutcome(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY)")
	server.Must("POST", "/append/t", `{"id":1}`)
	for range 3 {
		server.SQL("SELECT count(*) FROM t")
		server.Must("GET", "/lookup/t/1", "")
	}
	server.SQL("FROM t WHERE id = 1")
	server.Do("GET", "/nowhere", "")
	started := time.Now()
	server.Do("GET", "/sql?q=FROM+t&after=99&timeout_ms=60", "")
	took := time.Since(started).Seconds()

	samples := scrape(server)
	for series, want := range map[string]float64{
		`count{outcome="bypass",route="/sql"}`: 1, `count{outcome="miss",route="/sql"}`: 1, `count{outcome="hit",route="/sql"}`: 2,
		`count{outcome="lookup",route="/sql"}`: 1, `count{outcome="ok",route="/lookup"}`: 3, `count{outcome="ok",route="/append"}`: 1,
		`count{outcome="error",route="other"}`:           1,
		`bucket{outcome="error",route="/sql",le="0.05"}`: 0, `bucket{outcome="error",route="/sql",le="30"}`: 1,
	} {
		if got, ok := samples["tarn_request_duration_seconds_"+series]; !ok || got != want {
			t.Errorf("%s is %v (present: %t), want %v", series, got, ok, want)
		}
	}
	if sum := samples[`tarn_request_duration_seconds_sum{outcome="error",route="/sql"}`]; sum < 0.06 || sum > took {
		t.Errorf("a request that waited for 0.06 s, and took its client %v s, is recorded as %v s", took, sum)
	}
}

func TestGrafanaDashboardNamesRealMetrics(t *testing.T) {
	content, err := os.ReadFile("../docs/grafana-dashboard.json")
	if err != nil {
		t.Fatal(err)
	}
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	if err := json.Unmarshal(content, &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("no panels: %v", err)
	}
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
	server.Must("POST", "/append/t", `{"id":1}`)
	server.Must("GET", "/lookup/t/1", "")
	server.Do("GET", "/nowhere", "")
	samples := scrape(server)
	// Every metric is followed by a selector, since each has one for the instance.
	selectors, equalities := regexp.MustCompile(`(\w+)\{(.*?)\}`), regexp.MustCompile(`\w+="[^"]*"`)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			named := selectors.FindAllStringSubmatch(target.Expr, -1)
			if len(named) == 0 || len(named) != len(regexp.MustCompile(`\b(tarn|process|go)_`).FindAllString(target.Expr, -1)) {
				t.Errorf("%s: a metric has no selector in %s", panel.Title, target.Expr)
			}
			for _, selector := range named {
				if !hasSeries(samples, selector[1], equalities.FindAllString(selector[2], -1)) {
					t.Errorf("%s: /metrics has no %s", panel.Title, selector[0])
				}
			}
		}
	}
}

func hasSeries(samples map[string]float64, name string, labels []string) bool {
	for series := range samples {
		found := series == name || strings.HasPrefix(series, name+"{")
		for _, label := range labels {
			found = found && strings.Contains(series, label)
		}
		if found {
			return true
		}
	}
	return false
}
