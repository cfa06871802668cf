package loadgen

import (
	"bytes"
	"encoding/json"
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
	if err := report.WriteTable(&got); err != nil {
		t.Fatal(err)
	}
	if got.String() != sampleHead+want {
		t.Errorf("got\n%s\nwant\n%s", &got, sampleHead+want)
	}
}

func TestWorkloadTable(t *testing.T) {
	floor := Figures{PerSecond: 70, P99Micros: 90}
	report := sampleReport()
	report.Workloads = []Result{
		{Name: "fast", Clients: 1, Figures: sampleFigures, Floor: floor, Ratio: 0.7, Target: 0.7},
		{Name: "slow", Clients: 8, Figures: sampleFigures, Floor: floor, Ratio: 0.699, Target: 0.7},
		{Name: "free", Clients: 1, Figures: sampleFigures, Floor: floor, Ratio: 0.0031},
		{
			Name: "weak", Clients: 64, Figures: sampleFigures, Floor: floor, Ratio: 0.9, Target: 0.45,
			Writer: &WriterFigures{Figures: sampleFigures, RateHeld: 0.25, TieringRounds: 4}, NotCounted: []string{"one", "two"},
		},
	}
	wantTable(t, report, `
workload  clients  req/s  p50    p99     p99.9   floor req/s  floor p99  ratio   target
fast      1        50     31 µs  2.5 ms  1.20 s  70           90 µs      0.70    0.70 met
slow      8        50     31 µs  2.5 ms  1.20 s  70           90 µs      0.69    0.70 MISSED
free      1        50     31 µs  2.5 ms  1.20 s  70           90 µs      0.0031  -
weak      64       50     31 µs  2.5 ms  1.20 s  70           90 µs      0.90    0.45 NOT COUNTED

weak: the writer held 0.25 of its rate (p50 31 µs, p99 2.5 ms) through 4 tiering rounds
weak does not count: one; two
`)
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
	if err := report.WriteJSON(&indented); err != nil {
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
