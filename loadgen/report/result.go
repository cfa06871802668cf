package report

import (
	"slices"
	"time"
)

// The names of the peers, and that of the floor where it stands in a peer's place.
const (
	Valkey   = "valkey"
	Postgres = "postgres"
	DuckDB   = "duckdb"
	Floor    = "floor"
)

// Groups are those of the workloads, in the order of a report.
var Groups = []string{"lookups", "writes", "queries", "dashboards", "views", "tenants", "loads", "sources", "scale", "nodes"}

// Report is the outcome of a run.
type Report struct {
	Versions Versions `json:"versions"`
	Hardware Hardware `json:"hardware"`
	// Suite is the name of the folder whose tables took the place of kv, which then has no keys.
	Suite       string  `json:"suite,omitempty"`
	Keys        int     `json:"keys"`
	LoadSeconds float64 `json:"load_seconds"`
	// LoadPeakBytes is the most resident memory during the load, if the run started the server.
	// LoadOwnPeakBytes leaves out mapped files.
	LoadPeakBytes    int64       `json:"load_peak_bytes,omitempty"`
	LoadOwnPeakBytes int64       `json:"load_own_peak_bytes,omitempty"`
	BudgetBytes      int64       `json:"budget_bytes,omitempty"`
	FixedRate        float64     `json:"fixed_rate,omitempty"`
	Workloads        []Result    `json:"workloads,omitempty"`
	Soak             *SoakResult `json:"soak,omitempty"`
}

// Versions are the server's, as its metrics give them, and those of the peers that ran.
type Versions struct {
	Tarn   string   `json:"tarn"`
	Go     string   `json:"go"`
	DuckDB string   `json:"duckdb"`
	Peers  []string `json:"peers,omitempty"`
}

// Hardware describes the machine that sent the requests. What the system does not tell is left zero.
type Hardware struct {
	Platform    string `json:"platform"`
	Processor   string `json:"processor,omitempty"`
	Cores       int    `json:"cores"`
	MemoryBytes int64  `json:"memory_bytes,omitempty"`
}

// Figures are the rate and the latencies of one kind of request.
type Figures struct {
	Requests   int64   `json:"requests"`
	PerSecond  float64 `json:"per_second"`
	P50Micros  float64 `json:"p50_us"`
	P99Micros  float64 `json:"p99_us"`
	P999Micros float64 `json:"p999_us"`
	// Spread is that of the slices' rates.
	Spread Spread `json:"spread,omitzero"`
	// ColdPerSecond is the rate during the warm-up, which the other figures leave out.
	ColdPerSecond float64 `json:"cold_per_second,omitempty"`
}

// A Spread is the lowest and the highest of repeated figures.
type Spread struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// A Rival is the same work done elsewhere: by a peer, or by tarn in other circumstances.
type Rival struct {
	Name string `json:"name"`
	Figures
}

// A Panel is one query of a board, or all of them mixed, beside its base.
type Panel struct {
	Figures
	Base Rival `json:"base"`
	// Clustered is the base on a table with cluster_by, if that was measured.
	Clustered Figures `json:"clustered,omitzero"`
	// Comparison sets the rate against the base's. Its What is the panel's name.
	Comparison Comparison         `json:"comparison"`
	Cache      map[string]float64 `json:"cache,omitempty"`
}

// A Unit is that of a Measurement.
type Unit string

// The units.
const (
	Seconds   Unit = "s"
	Bytes     Unit = "bytes"
	PerSecond Unit = "/s"
	Share     Unit = "share"
	Times     Unit = "times"
)

// A Measurement is a figure other than the rate and latency of requests. Of repeats it is the median.
type Measurement struct {
	What   string  `json:"what"`
	Value  float64 `json:"value"`
	Unit   Unit    `json:"unit"`
	Spread Spread  `json:"spread,omitzero"`
}

// WriterFigures describe the writer's batches, and the tiering that they caused.
type WriterFigures struct {
	Figures
	// RateHeld is the share of its planned rate that the writer reached.
	RateHeld      float64 `json:"rate_held"`
	TieringRounds int     `json:"tiering_rounds"`
}

// Result is the outcome of one workload.
type Result struct {
	Name    string `json:"name"`
	Group   string `json:"group,omitempty"`
	Clients int    `json:"clients"`
	Figures
	Floor Figures `json:"floor"`
	// Ratio is the rate over the floor's, and Target is the least that it should be, if there is
	// a target. Both are 0 at a fixed rate.
	Ratio        float64       `json:"ratio,omitempty"`
	Target       float64       `json:"target,omitempty"`
	RatioSpread  Spread        `json:"ratio_spread,omitzero"`
	Rivals       []Rival       `json:"rivals,omitempty"`
	Measurements []Measurement `json:"measurements,omitempty"`
	Panels       []Panel       `json:"panels,omitempty"`
	Queries      []Query       `json:"queries,omitempty"`
	// PeakBytes is the most resident memory during the workload, if the run started the server.
	// OwnPeakBytes leaves out mapped files.
	PeakBytes    int64          `json:"peak_bytes,omitempty"`
	OwnPeakBytes int64          `json:"own_peak_bytes,omitempty"`
	Writer       *WriterFigures `json:"writer,omitempty"`
	// Cache is the share of the answers that had each value of Tarn-Cache.
	Cache map[string]float64 `json:"cache,omitempty"`
	// Comparisons are the targets that are set against something other than the floor.
	Comparisons []Comparison `json:"comparisons,omitempty"`
	// Notes say how the workload was measured, and what else was seen.
	Notes []string `json:"notes,omitempty"`
	// NotCounted gives the reasons, if any, why the figures do not count.
	NotCounted []string `json:"not_counted,omitempty"`
	// Error says why the workload failed. It then has no figures.
	Error string `json:"error,omitempty"`
}

// SoakResult is the server's resident memory under a long run of writes and reads.
type SoakResult struct {
	Seconds     float64        `json:"seconds"`
	PeakBytes   int64          `json:"peak_bytes"`
	FinalBytes  int64          `json:"final_bytes"`
	BudgetBytes int64          `json:"budget_bytes"`
	Readers     Figures        `json:"readers"`
	Writer      *WriterFigures `json:"writer"`
	// NotCounted gives the reasons, if any, why the figures do not count.
	NotCounted []string `json:"not_counted,omitempty"`
	// OwnPeakBytes leaves out mapped files. It is zero if the server does not tell it.
	OwnPeakBytes int64 `json:"own_peak_bytes,omitempty"`
}

// A Comparison is a ratio of two figures from one run, and the bound that it should keep.
// Without a Target it is only reported.
type Comparison struct {
	What string `json:"what"`
	// Peer is the name of the peer that gave the second figure, or Floor, or empty if tarn gave both.
	Peer   string  `json:"peer,omitempty"`
	Ratio  float64 `json:"ratio"`
	Spread Spread  `json:"spread,omitzero"`
	Target float64 `json:"target"`
	// AtMost means that lower is better, so that the target is a ceiling.
	AtMost bool `json:"at_most,omitempty"`
	Met    bool `json:"met"`
}

// AtLeast is a comparison in which higher is better.
func AtLeast(target float64, what string) Comparison { return Comparison{What: what, Target: target} }

// AtMost is a comparison in which lower is better.
func AtMost(target float64, what string) Comparison {
	return Comparison{What: what, Target: target, AtMost: true}
}

// With names the peer.
func (c Comparison) With(peer string) Comparison {
	c.Peer = peer
	return c
}

// Compare adds the comparison of figure with base. One that lacks either does not count.
func (r *Result) Compare(c Comparison, figure, base float64) {
	if figure <= 0 || base <= 0 {
		r.NotCounted = append(r.NotCounted, "too few answers to give "+c.What)
		return
	}
	r.Comparisons = append(r.Comparisons, c.Of(figure, base))
}

// Of fills in the ratio, and whether it meets the target.
func (c Comparison) Of(figure, base float64) Comparison {
	c.Ratio = figure / base
	c.Met = c.Target == 0 || (c.AtMost && c.Ratio <= c.Target) || (!c.AtMost && c.Ratio >= c.Target)
	return c
}

// CompareRepeats compares the medians of figures that were taken in pairs.
func (r *Result) CompareRepeats(c Comparison, figures, bases Series) {
	c.Spread = figures.Over(bases).Spread()
	r.Compare(c, figures.Median(), bases.Median())
}

// Record adds a measurement. It needs at least one repeat.
func (r *Result) Record(what string, unit Unit, repeats ...float64) {
	s := Series(repeats)
	r.Measurements = append(r.Measurements, Measurement{what, s.Median(), unit, s.Spread()})
}

// A Series is one figure, taken again and again.
type Series []float64

// Median needs at least one figure.
func (s Series) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// Spread is zero without repeats.
func (s Series) Spread() Spread {
	if len(s) < 2 {
		return Spread{}
	}
	return Spread{slices.Min(s), slices.Max(s)}
}

// Over divides pair by pair.
func (s Series) Over(bases Series) (ratios Series) {
	for i := range min(len(s), len(bases)) {
		if bases[i] > 0 {
			ratios = append(ratios, s[i]/bases[i])
		}
	}
	return ratios
}

// Time adds the seconds that work takes.
func (s *Series) Time(work func() error) error {
	start := time.Now()
	err := work()
	*s = append(*s, time.Since(start).Seconds())
	return err
}
