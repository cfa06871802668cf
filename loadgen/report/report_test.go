package report

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"strings"
	"testing"
)

func sampleReport() *Report {
	return &Report{
		Versions:    Versions{Tarn: "0.1", Go: "go1.26", DuckDB: "v2.0.0"},
		Hardware:    Hardware{Platform: "linux/amd64", Processor: "Chip", Cores: 2, MemoryBytes: 8 << 30},
		Keys:        2000,
		LoadSeconds: 1.5,
	}
}

const sampleHead = `tarn 0.1, go1.26, DuckDB v2.0.0
linux/amd64, 2 cores of Chip, 8.0 GiB
2000 keys loaded in 1.50 s
`

var sampleFigures = Figures{Requests: 100, PerSecond: 50, P50Micros: 31, P99Micros: 2500, P999Micros: 1.2e6}

func wantTable(t *testing.T, report *Report, want string) {
	t.Helper()
	var got strings.Builder
	if err := WriteText(&got, report); err != nil {
		t.Fatal(err)
	}
	if got.String() != sampleHead+want {
		t.Errorf("got\n%s\nwant\n%s", &got, sampleHead+want)
	}
}

func workloadReport() *Report {
	floor := Figures{Requests: 1, PerSecond: 70_000, P99Micros: 90, Spread: Spread{Low: 900, High: 1100}, ColdPerSecond: 7}
	report := sampleReport()
	report.Workloads = []Result{
		{Name: "fast", Clients: 1, Figures: sampleFigures, Floor: floor, Ratio: 0.7, Target: 0.7, PeakBytes: 5 << 20, OwnPeakBytes: 3 << 20},
		{
			Name: "slow", Ratio: 0.699, Target: 0.7,
			Comparisons:  []Comparison{{What: "a|b <time>", Peer: DuckDB, Ratio: 1.201, Target: 1.2, AtMost: true}},
			Measurements: []Measurement{{What: "load", Value: 2, Unit: Seconds, Spread: Spread{Low: 0.5, High: 3}}},
		},
		{
			Name: "weak", Ratio: 0.9, Target: 0.45,
			Writer: &WriterFigures{Figures: sampleFigures, RateHeld: 0.25, TieringRounds: 4}, NotCounted: []string{"one", "two"},
		},
		{Name: "broken", Error: "wrong row\n  request: GET /"},
	}
	return report
}

func TestWorkloadTable(t *testing.T) {
	wantTable(t, workloadReport(), `
workload  side   clients  req/s   spread        cold req/s  p50    p99     p99.9   peak memory  without files
fast      tarn   1        50                                31 µs  2.5 ms  1.20 s  5 MiB        3 MiB
          floor           70,000  900 to 1,100  7           0 µs   90 µs   0 µs

workload  figure  value   spread
slow      load    2.00 s  500.0 ms to 3.00 s

workload  comparison                 ratio  spread  target  verdict
fast      the rate over the floor's  0.70           ≥ 0.70  met
slow      the rate over the floor's  0.69           ≥ 0.70  MISSED
slow      a|b <time>                 1.21           ≤ 1.20  MISSED
weak      the rate over the floor's  0.90           ≥ 0.45  NOT COUNTED

weak: the writer held 0.25 of its rate (p50 31 µs, p99 2.5 ms) through 4 tiering rounds
weak does not count: one; two
broken FAILED: wrong row request: GET /
`)
}

func TestMarkdownKeepsTextAsText(t *testing.T) {
	var got strings.Builder
	if err := WriteMarkdown(&got, workloadReport()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"\n\n| workload | figure | value | spread |\n|---|---|---|---|\n", `| slow | a\|b \<time> | 1.21 |  | ≤ 1.20 | MISSED |`} {
		if !strings.Contains(got.String(), want) {
			t.Errorf("got\n%s\nwant it to have\n%s", &got, want)
		}
	}
}

func TestChartIsXMLWithEveryComparison(t *testing.T) {
	var svg bytes.Buffer
	if err := WriteChart(&svg, workloadReport()); err != nil {
		t.Fatal(err)
	}
	texts := map[string]int{}
	for decoder := xml.NewDecoder(&svg); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if text, ok := token.(xml.CharData); ok {
			texts[string(text)]++
		}
	}
	for text, want := range map[string]int{"a|b <time>": 1, "1.21": 1, "met": 1, "missed": 2, "not counted": 1, "failed": 1} {
		if texts[text] != want {
			t.Errorf("got %q %d times, want %d", text, texts[text], want)
		}
	}
	if level := position(1, false); position(2, false) <= level || position(2, true) >= level || position(1e9, false) != plotRight {
		t.Error("want a higher rate to the right, a longer time to the left, and both within the plot")
	}
}

func TestSavedRunsAreCombined(t *testing.T) {
	later, larger := sampleReport(), sampleReport()
	later.Versions.Tarn, later.Workloads = "0.2", []Result{{Name: "slow", Ratio: 0.8}, {Name: "new"}}
	larger.Keys *= 10
	var saved bytes.Buffer
	if err := errors.Join(WriteJSON(&saved, workloadReport()), WriteJSON(&saved, larger), WriteJSON(&saved, later)); err != nil {
		t.Fatal(err)
	}
	runs, err := Read(&saved)
	if err != nil {
		t.Fatal(err)
	}
	got := Combine(runs)
	if len(got) != 2 || len(got[0].Workloads) != 5 || got[0].Workloads[1].Ratio != 0.8 || got[0].Versions.Tarn != "0.1 and 0.2" {
		t.Errorf("got %d reports, of which the first is %+v", len(got), got[0])
	}
	for _, text := range []string{"", "{}", "workload  side"} {
		if _, err := Read(strings.NewReader(text)); err == nil {
			t.Errorf("%q was read as a report", text)
		}
	}
}

func TestSoakTable(t *testing.T) {
	report := sampleReport()
	report.FixedRate = 50
	report.Soak = &SoakResult{
		Seconds: 300, PeakBytes: 300 << 20, FinalBytes: 200 << 20, BudgetBytes: 256 << 20,
		Readers: sampleFigures, Writer: &WriterFigures{Figures: sampleFigures, RateHeld: 1, TieringRounds: 150},
	}
	wantTable(t, report, `fixed rate of 50 requests a second; latency counts from the planned send time

soak: 300 s, 50 reads a second, p50 31 µs, p99 2.5 ms, p99.9 1.20 s
soak: resident memory peaked at 300 MiB, OVER the budget of 256 MiB, and ended at 200 MiB
soak: the writer held 1.00 of its rate (p50 31 µs, p99 2.5 ms) through 150 tiering rounds
`)
}

func TestJSONReport(t *testing.T) {
	report := sampleReport()
	report.Workloads = []Result{{Name: "fast", Clients: 1, Figures: sampleFigures, Floor: sampleFigures, Ratio: 1, Target: 0.7}}
	var indented, got bytes.Buffer
	if err := WriteJSON(&indented, report); err != nil {
		t.Fatal(err)
	}
	if err := json.Compact(&got, indented.Bytes()); err != nil {
		t.Fatal(err)
	}
	const figures = `"requests":100,"per_second":50,"p50_us":31,"p99_us":2500,"p999_us":1200000`
	const want = `{"versions":{"tarn":"0.1","go":"go1.26","duckdb":"v2.0.0"},` +
		`"hardware":{"platform":"linux/amd64","processor":"Chip","cores":2,"memory_bytes":8589934592},` +
		`"keys":2000,"load_seconds":1.5,` +
		`"workloads":[{"name":"fast","clients":1,` + figures + `,"floor":{` + figures + `},"ratio":1,"target":0.7}]}`
	if got.String() != want {
		t.Errorf("got  %s\nwant %s", &got, want)
	}
}
