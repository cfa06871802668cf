package differential_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"tarn/internal/base/format"
	"tarn/internal/base/memory"
	"tarn/internal/node"
	"tarn/internal/node/access"
	"tarn/internal/testkit/tarntest"
)

// subject is a node whose answers are compared.
type subject struct {
	t       testing.TB
	config  node.Config
	node    *node.Node
	metrics *prometheus.Registry
	// counts has the metrics of slices after the last request.
	counts map[string]float64
}

// newSubjects returns a node with ample memory, one with tiny chunks, and one that has to evict slices.
// Any more have chunks of other sizes.
func newSubjects(t testing.TB, w *world, server *tarntest.Server, more int) []*subject {
	ample := server.Config.Node.SliceBytes
	subjects := []*subject{
		newSubject(t, server, w.copies*oneOf(w, 8, 16, 64, 0), ample),
		newSubject(t, server, w.copies*oneOf(w, 1, 2, 2, 3, 4), ample),
		// A layout with a partition takes 32 KB before it has any rows.
		newSubject(t, server, w.copies*oneOf(w, 3, 5, 8), 64<<10+w.Int64N(128<<10)),
	}
	for range more {
		subjects = append(subjects, newSubject(t, server, w.copies*(2+w.IntN(30)), ample))
	}
	return subjects
}

func newSubject(t testing.TB, server *tarntest.Server, chunkRows int, sliceBytes int64) *subject {
	s := &subject{t: t, config: server.Config.Node, metrics: prometheus.NewRegistry()}
	s.config.ChunkRows, s.config.SliceBytes = chunkRows, sliceBytes
	s.config.Memory = memory.NewLedger(tarntest.LedgerBytes)
	var err error
	if s.node, err = node.New(s.config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.node.Close)
	for _, collector := range s.node.Metrics() {
		if metric, is := collector.(prometheus.Metric); is && strings.Contains(metric.Desc().String(), `"tarn_slice_`) {
			s.metrics.MustRegister(collector)
		}
	}
	return s
}

func (s *subject) String() string {
	return fmt.Sprintf("chunks of %d rows in %d bytes", s.config.ChunkRows, s.config.SliceBytes)
}

var everybody = access.NewKeyring(access.Tokens{}).Identify(nil)

func (s *subject) send(r request, noCache bool) (answer, node.Outcome) {
	reply, err := s.node.SQL(&node.Caller{Principal: everybody}, nil, &node.Request{
		SQL: []byte(r.sql), Params: r.params, Zone: r.zone, Format: format.JSON, NoCache: noCache,
	})
	defer reply.Release()
	if reply.Body != nil {
		reply.Bytes = reply.Body.Bytes
	}
	return answer{string(reply.Bytes), err}, reply.Outcome
}

// run has DuckDB answer.
func (s *subject) run(r request) answer {
	result, _ := s.send(r, true)
	return result
}

// ask leaves the path to the node, and finds out which it was.
func (s *subject) ask(r request) (answer, paths) {
	executions := &s.config.Executor.Executions
	executed, before := executions.Load(), s.counts
	result, outcome := s.send(r, false)
	s.readMetrics()
	grew := func(name string) bool { return s.counts[name] > before[name] }
	fast := result.err == nil && executions.Load() == executed
	sliced := fast && grew("tarn_slice_answers_total")
	return result, paths{
		comparisons: true, failures: result.err != nil, withoutDuckDB: fast, fromSlices: sliced,
		fromKept:      sliced && grew("tarn_slice_kept_scans_total"),
		afterEviction: sliced && s.counts["tarn_slice_evictions_total"] > 0,
		fromPatches:   fast && !sliced && outcome == node.Patched,
		fromCache:     fast && !sliced && outcome != node.Patched,
	}
}

func (s *subject) readMetrics() {
	families, err := s.metrics.Gather()
	if err != nil {
		s.t.Fatal(err)
	}
	s.counts = map[string]float64{}
	for _, family := range families {
		s.counts[family.GetName()] = family.GetMetric()[0].GetCounter().GetValue()
	}
}

var lastReason = regexp.MustCompile(`with other values: .*because (.*)"`)

// explain returns why a request is not answered from slices.
func (s *subject) explain(r request) string {
	r.sql = "EXPLAIN " + r.sql
	result, _ := s.send(r, false)
	if result.err != nil {
		return fmt.Sprintf("%.30s", result.err)
	} else if match := lastReason.FindStringSubmatch(result.body); match != nil {
		return match[1]
	} else if strings.Contains(result.body, "compiled anew") {
		return "it is compiled anew for some values"
	}
	return "no reason is given"
}
