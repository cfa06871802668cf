package serve

import (
	"runtime"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"

	"tarn/internal/node"
	"tarn/sqlexec"
	"tarn/sqlexec/patch"
)

func (x *exchange) metrics() error {
	if err := x.onlyGet(); err != nil {
		return err
	}
	x.server.metrics(x.ctx)
	return nil
}

// newMetrics reads the packages' own counters when it is scraped, so a request pays one addition.
func (s *Server) newMetrics(engine *node.Engine) fasthttp.RequestHandler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector(), s.latencies)
	counter := func(name, help string, labels prometheus.Labels, count *atomic.Int64) {
		registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(count.Load()) }))
	}
	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value))
	}
	store := engine.Store
	for outcome := range node.Outcomes {
		counter("tarn_queries_total", "SQL requests, by their Tarn-Cache. Writes and errors count as bypass.", prometheus.Labels{"outcome": outcome.String()}, &engine.Stats.Queries[outcome])
	}
	for outcome := range patch.Outcomes {
		counter("tarn_patches_total", "Times that a maintained answer met changes, by what they did to it.", prometheus.Labels{"outcome": outcome.String()}, &engine.Stats.Upkeep[outcome])
	}
	gauge("tarn_maintained_queries", "Queries that have state for patching.", nil, func() float64 {
		queries, _ := engine.Keeper.Held()
		return float64(queries)
	})
	gauge("tarn_maintained_bytes", "The memory that their state takes.", nil, func() float64 {
		_, bytes := engine.Keeper.Held()
		return float64(bytes)
	})
	counter("tarn_lookups_total", "Keys and prefixes asked for under /lookup.", nil, &engine.Stats.Lookups)
	registry.MustRegister(
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "tarn_row_cache_hits_total", Help: "Reads of the key index that its cache of rows answered."}, func() float64 {
			hits, _ := store.RowCacheCounts()
			return float64(hits)
		}),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "tarn_row_cache_misses_total", Help: "Those that went to its files."}, func() float64 {
			_, misses := store.RowCacheCounts()
			return float64(misses)
		}))
	counter("tarn_rows_in_total", "Rows written by /append and INSERT.", nil, &engine.Stats.RowsIn)
	counter("tarn_sql_executions_total", "Times that a user's query was run in full.", nil, &engine.Executor.Executions)
	counter("tarn_sql_refusals_total", "Statements turned away because the executor's queue was full.", nil, &engine.Executor.Refusals)
	counter("tarn_commits_total", "Commits.", nil, &store.Stats.Commits)
	counter("tarn_log_syncs_total", "Syncs of the log. Concurrent commits share one.", nil, &store.Stats.Syncs)
	counter("tarn_tiering_rounds_total", "Times that the tail was moved into the lake.", nil, &store.Stats.Rounds)
	counter("tarn_compactions_total", "Times that files of the lake were rewritten.", nil, &store.Stats.Compactions)
	counter("tarn_object_requests_total", "Requests to the lake's storage.", nil, &store.Stats.ObjectRequests)
	gauge("tarn_commit", "The newest commit.", nil, func() float64 { return float64(store.Head().Commit) })
	gauge("tarn_leader", "1 if this node takes writes itself.", nil, func() float64 {
		if store.Leads() {
			return 1
		}
		return 0
	})
	gauge("tarn_lag_seconds", "For how long, at most, this node has lacked a write that its cluster has acknowledged.", nil, func() float64 { return store.Lag().Seconds() })
	gauge("tarn_backlog_rows", "Rows that wait in the tail.", nil, func() float64 { return float64(store.Head().TailRows) })
	gauge("tarn_backlog_bytes", "The memory that they take.", nil, func() float64 { return float64(store.Head().TailBytes) })
	gauge("tarn_memory_budget_bytes", "What --memory-gb comes to.", nil, func() float64 { return float64(s.config.MemoryBytes) })
	gauge("tarn_build_info", "The versions that are running.", prometheus.Labels{"version": s.config.Version, "go": runtime.Version(), "duckdb": sqlexec.Version()}, func() float64 { return 1 })
	return fasthttpadaptor.NewFastHTTPHandler(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
}
