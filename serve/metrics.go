package serve

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/procfs"
	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"

	"tarn/internal/node"
)

func serveMetrics(x *exchange) error {
	if err := x.onlyGet(); err != nil {
		return err
	}
	x.server.metrics(x.ctx)
	return nil
}

func (s *Server) newMetrics(n *node.Node, others []prometheus.Collector) fasthttp.RequestHandler {
	budget := prometheus.NewGauge(prometheus.GaugeOpts{Name: "tarn_memory_budget_bytes", Help: "What --memory-gb comes to."})
	budget.Set(float64(s.config.MemoryBytes))
	own := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tarn_memory_bytes", Help: "Resident memory without mapped files, which is what the budget bounds. Linux only.",
	}, ownMemory)
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "tarn_build_info", Help: "The versions that are running.",
		ConstLabels: prometheus.Labels{"version": s.config.Version, "go": runtime.Version(), "duckdb": node.DuckDBVersion()},
	})
	build.Set(1)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	registry.MustRegister(append(n.Metrics(), s.latencies, budget, own, build)...)
	registry.MustRegister(others...)
	return fasthttpadaptor.NewFastHTTPHandler(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
}

// ownMemory is 0 on a system without /proc.
func ownMemory() float64 {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	status, _ := self.NewStatus()
	return float64(status.RssAnon)
}

// outcome is a node.Outcome for SQL that was answered, and otherwise one of these.
type outcome uint8

const (
	succeeded = outcome(node.Outcomes) + iota
	failed
	outcomes
)

func (o outcome) String() string {
	switch o {
	case succeeded:
		return "ok"
	case failed:
		return "error"
	}
	return node.Outcome(o).String()
}

var bucketBounds = [...]time.Duration{
	2500 * time.Nanosecond, 5 * time.Microsecond, 10 * time.Microsecond,
	25 * time.Microsecond, 50 * time.Microsecond, 100 * time.Microsecond,
	250 * time.Microsecond, 500 * time.Microsecond, time.Millisecond,
	2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond,
	250 * time.Millisecond, 500 * time.Millisecond, time.Second,
	2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// histogram costs a fast request two additions, to neighbouring words. Prometheus's own takes
// three and a loop on a float.
type histogram struct {
	nanoseconds atomic.Uint64
	counts      [len(bucketBounds) + 1]atomic.Uint64
}

func (h *histogram) observe(took time.Duration) {
	bucket := 0
	for bucket < len(bucketBounds) && took > bucketBounds[bucket] {
		bucket++
	}
	h.counts[bucket].Add(1)
	h.nanoseconds.Add(uint64(took))
}

// latencies is a prometheus.Collector. It has a row for each of routes, and one for other paths.
type latencies [][outcomes]histogram

var latencyDescription = prometheus.NewDesc("tarn_request_duration_seconds",
	"Time from the arrival of an HTTP request until its reply is ready to send. The outcome is ok, error, or for /sql and /q the Tarn-Cache.",
	[]string{"route", "outcome"}, nil)

func (l latencies) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- latencyDescription }

// Collect leaves out the histograms that are empty, as most pairs of route and outcome cannot occur.
func (l latencies) Collect(metrics chan<- prometheus.Metric) {
	for i := range l {
		name := "other"
		if i < len(routes) {
			name = "/" + routes[i].name
		}
		for outcome := range outcomes {
			h, count := &l[i][outcome], uint64(0)
			buckets := map[float64]uint64{}
			for bucket, bound := range bucketBounds {
				count += h.counts[bucket].Load()
				buckets[bound.Seconds()] = count
			}
			if count += h.counts[len(bucketBounds)].Load(); count > 0 {
				metrics <- prometheus.MustNewConstHistogram(latencyDescription, count, float64(h.nanoseconds.Load())/1e9, buckets, name, outcome.String())
			}
		}
	}
}
