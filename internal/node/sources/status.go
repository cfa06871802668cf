package sources

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Status describes a source to users. Its counts start anew whenever the source is started or altered.
type Status struct {
	Name       string            `json:"name"`
	Connection string            `json:"connection"`
	Kind       string            `json:"kind"`
	Options    map[string]string `json:"options"`
	Tables     []string          `json:"tables"`
	State      string            `json:"state"`
	Position   json.RawMessage   `json:"position,omitempty"`
	// LagSeconds is for how long, at most, its tables have lacked a change. It is nil for a paused source.
	LagSeconds *float64 `json:"lag_seconds"`
	// Behind is in bytes of Postgres's log, or in Kafka's records.
	Behind int64 `json:"behind"`
	// Done counts the rows that a first copy has read, of about Total.
	Done  int64 `json:"done,omitempty"`
	Total int64 `json:"total,omitempty"`
	// Rows counts the changes that have been committed, and Errors the failures, of which Error is the last.
	Rows    int64     `json:"rows"`
	Errors  int64     `json:"errors"`
	Error   string    `json:"error,omitempty"`
	ErrorAt time.Time `json:"error_at,omitzero"`
}

// List describes all sources by name. Only the leader knows how they fare.
func (m *Manager) List() []Status {
	head := m.config.Store.Head()
	list := make([]Status, len(head.Catalog.Sources))
	for i, each := range head.Catalog.Sources {
		list[i] = Status{Name: each.Name, Connection: each.Connection, Kind: each.Kind, Options: map[string]string{}, Tables: each.Tables, State: starting}
		maps.Copy(list[i].Options, each.Options)
		if position := head.SourcePosition(each); position != nil {
			list[i].Position = position.At
		}
		if each.IsPaused {
			list[i].State = paused
		} else if r := m.runnerOf(each); r != nil {
			r.describe(&list[i])
		}
	}
	slices.SortFunc(list, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

func (r *runner) describe(s *Status) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.State, s.Behind, s.Done, s.Total = r.state, r.progress.Behind, r.progress.Done, r.progress.Total
	s.Rows, s.Errors = r.rows, r.failures
	lag := max(0, time.Since(cmp.Or(r.progress.CurrentAt, r.startedAt)))
	if s.LagSeconds = new(float64(lag.Milliseconds()) / 1000); r.failure != nil {
		s.Error, s.ErrorAt = r.failure.Error(), r.failedAt.UTC()
	}
}

var (
	bySource     = []string{"source"}
	stateMetric  = prometheus.NewDesc("tarn_source_state", "1 for the state that a source is in. Only the leader has these.", []string{"source", "state"}, nil)
	lagMetric    = prometheus.NewDesc("tarn_source_lag_seconds", "For how long, at most, a source's tables have lacked a change.", bySource, nil)
	behindMetric = prometheus.NewDesc("tarn_source_behind", "What a source has yet to commit: bytes of Postgres's log, or Kafka's records.", bySource, nil)
	rowsMetric   = prometheus.NewDesc("tarn_source_rows_total", "Changes that a source has committed.", bySource, nil)
	errorsMetric = prometheus.NewDesc("tarn_source_errors_total", "Times that a source was interrupted or stopped.", bySource, nil)
)

// Describe is that of prometheus.Collector.
func (m *Manager) Describe(out chan<- *prometheus.Desc) {
	for _, metric := range []*prometheus.Desc{stateMetric, lagMetric, behindMetric, rowsMetric, errorsMetric} {
		out <- metric
	}
}

// Collect is that of prometheus.Collector.
func (m *Manager) Collect(out chan<- prometheus.Metric) {
	if m.config.Store.Role.Follows() {
		return
	}
	for _, s := range m.List() {
		for _, state := range states {
			isIn := 0.0
			if state == s.State {
				isIn = 1
			}
			out <- prometheus.MustNewConstMetric(stateMetric, prometheus.GaugeValue, isIn, s.Name, state)
		}
		if s.LagSeconds != nil {
			out <- prometheus.MustNewConstMetric(lagMetric, prometheus.GaugeValue, *s.LagSeconds, s.Name)
			out <- prometheus.MustNewConstMetric(behindMetric, prometheus.GaugeValue, float64(s.Behind), s.Name)
		}
		out <- prometheus.MustNewConstMetric(rowsMetric, prometheus.CounterValue, float64(s.Rows), s.Name)
		out <- prometheus.MustNewConstMetric(errorsMetric, prometheus.CounterValue, float64(s.Errors), s.Name)
	}
}
