package serve

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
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

func (s *Server) newMetrics(n *node.Node) fasthttp.RequestHandler {
	budget := prometheus.NewGauge(prometheus.GaugeOpts{Name: "tarn_memory_budget_bytes", Help: "What --memory-gb comes to."})
	budget.Set(float64(s.config.MemoryBytes))
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "tarn_build_info", Help: "The versions that are running.",
		ConstLabels: prometheus.Labels{"version": s.config.Version, "go": runtime.Version(), "duckdb": node.DuckDBVersion()},
	})
	build.Set(1)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	registry.MustRegister(append(n.Metrics(), s.latencies, budget, build)...)
	return fasthttpadaptor.NewFastHTTPHandler(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
}
