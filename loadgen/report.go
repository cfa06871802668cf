package loadgen

import (
	"encoding/json"
	"io"
)

// Report is the outcome of a run in which every answer was right.
type Report struct {
	Versions    Versions    `json:"versions"`
	Hardware    Hardware    `json:"hardware"`
	Keys        int         `json:"keys"`
	LoadSeconds float64     `json:"load_seconds"`
	FixedRate   float64     `json:"fixed_rate,omitempty"`
	Workloads   []Result    `json:"workloads,omitempty"`
	Soak        *SoakResult `json:"soak,omitempty"`
}

// Versions are the server's, as its metrics give them.
type Versions struct {
	Tarn   string `json:"tarn"`
	Go     string `json:"go"`
	DuckDB string `json:"duckdb"`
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
}

// WriterFigures describe the writer's batches, and the tiering that they caused.
type WriterFigures struct {
	Figures
	// RateHeld is the share of its planned rate that the writer reached.
	RateHeld      float64 `json:"rate_held"`
	TieringRounds int     `json:"tiering_rounds"`
}

// Result is one workload beside the floor.
type Result struct {
	Name    string `json:"name"`
	Clients int    `json:"clients"`
	Figures
	Floor Figures `json:"floor"`
	// Ratio is the rate over the floor's, and Target is the least that it should be, if there is
	// a target. Both are 0 at a fixed rate.
	Ratio  float64        `json:"ratio,omitempty"`
	Target float64        `json:"target,omitempty"`
	Writer *WriterFigures `json:"writer,omitempty"`
	// Cache is the share of the answers that had each value of Tarn-Cache.
	Cache map[string]float64 `json:"cache,omitempty"`
	// Comparisons are the targets that are set against something other than the floor.
	Comparisons []Comparison `json:"comparisons,omitempty"`
	// Notes say how the workload was measured, and what else was seen.
	Notes []string `json:"notes,omitempty"`
	// NotCounted gives the reasons, if any, why the figures do not count.
	NotCounted []string `json:"not_counted,omitempty"`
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
}

// WriteJSON writes the report for programs.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
