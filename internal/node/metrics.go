package node

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"tarn/sqlexec/patch"
)

// counts is what a node has done. Metrics reads it when it is scraped, so a request pays one addition.
type counts struct {
	queries         [Outcomes]atomic.Int64
	lookups, rowsIn atomic.Int64
}

// Metrics returns the collectors of the node and its parts.
func (n *Node) Metrics() (all []prometheus.Collector) {
	var labels prometheus.Labels
	counter := func(name, help string, value func() int64) {
		options := prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}
		all = append(all, prometheus.NewCounterFunc(options, func() float64 { return float64(value()) }))
	}
	gauge := func(name, help string, value func() float64) {
		all = append(all, prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value))
	}
	data, keeper := n.store, n.queries.keeper
	counter("tarn_lookups_total", "Keys and prefixes asked for under /lookup.", n.counts.lookups.Load)
	counter("tarn_row_cache_hits_total", "Reads of the key index that its cache of rows answered.", func() int64 {
		hits, _ := data.RowCacheCounts()
		return hits
	})
	counter("tarn_row_cache_misses_total", "Those that went to its files.", func() int64 {
		_, misses := data.RowCacheCounts()
		return misses
	})
	counter("tarn_rows_in_total", "Rows written by /append and INSERT.", n.counts.rowsIn.Load)
	counter("tarn_sql_executions_total", "Times that a user's query was run in full.", n.executor.Executions.Load)
	counter("tarn_sql_refusals_total", "Statements turned away because the executor's queue was full.", n.executor.Refusals.Load)
	counter("tarn_commits_total", "Commits.", data.Stats.Commits.Load)
	counter("tarn_log_syncs_total", "Syncs of the log. Concurrent commits share one.", data.Stats.Syncs.Load)
	counter("tarn_tiering_rounds_total", "Times that the tail was moved into the lake.", data.Stats.Rounds.Load)
	counter("tarn_compactions_total", "Times that files of the lake were rewritten.", data.Stats.Compactions.Load)
	counter("tarn_view_catch_ups_total", "Times that a materialized view could not follow its sources in memory, as after a bulk write.", n.executor.Views.Drops.Load)
	counter("tarn_object_requests_total", "Requests to the lake's storage.", data.Stats.ObjectRequests.Load)
	for outcome := range Outcomes {
		labels = prometheus.Labels{"outcome": outcome.String()}
		counter("tarn_queries_total", "SQL requests, by their Tarn-Cache. Writes and errors count as bypass.", n.counts.queries[outcome].Load)
	}
	for outcome := range patch.Outcomes {
		labels = prometheus.Labels{"outcome": outcome.String()}
		counter("tarn_patches_total", "Times that a maintained answer met changes, by what they did to it.", keeper.Outcomes[outcome].Load)
	}
	gauge("tarn_maintained_queries", "Queries that have state for patching.", func() float64 {
		queries, _ := keeper.Held()
		return float64(queries)
	})
	gauge("tarn_maintained_bytes", "The memory that their state takes.", func() float64 {
		_, bytes := keeper.Held()
		return float64(bytes)
	})
	labels = nil
	counter("tarn_slice_answers_total", "Answers that were made from slices.", keeper.SliceAnswers)
	counter("tarn_slice_kept_scans_total", "Scans of slices that read only the rows that differed.", keeper.KeptScans)
	counter("tarn_slice_loads_total", "Scans by the executor that filled slices.", n.slices.Loads.Load)
	counter("tarn_slice_evictions_total", "Slices that gave way for lack of memory.", n.slices.Evictions.Load)
	gauge("tarn_slices", "Slices in memory, counted every second.", func() float64 {
		slices, _ := n.slices.Held()
		return float64(slices)
	})
	gauge("tarn_slice_bytes", "The memory that they take, with their dictionaries.", func() float64 {
		_, bytes := n.slices.Held()
		return float64(bytes)
	})
	gauge("tarn_slice_disk_bytes", "The size of those that memory had no room for.", func() float64 {
		return float64(n.slices.DiskBytes())
	})
	gauge("tarn_reply_bytes", "The memory of the large answers that are being made or sent.", func() float64 {
		return float64(n.keys.bodies.Reserved())
	})
	gauge("tarn_load_bytes", "The memory that running loads have reserved.", func() float64 {
		return float64(n.loads.reserved())
	})
	gauge("tarn_loads_waiting", "Loads that have arrived and wait for memory.", func() float64 {
		return float64(n.loads.waiting())
	})
	gauge("tarn_views_failed", "Materialized views whose readers get an error.", func() (failed float64) {
		head := data.Head()
		for _, view := range head.Catalog.Materialized {
			if head.Failure(head.Table(view.ID)) != nil {
				failed++
			}
		}
		return failed
	})
	gauge("tarn_commit", "The newest commit.", func() float64 { return float64(data.Head().Commit) })
	gauge("tarn_leader", "1 if this node takes writes itself.", func() float64 {
		if n.gate.leads() {
			return 1
		}
		return 0
	})
	gauge("tarn_lag_seconds", "For how long, at most, this node has lacked a write that its cluster has acknowledged.",
		func() float64 { return n.gate.lag().Seconds() })
	gauge("tarn_backlog_rows", "Rows that wait in the tail.", func() float64 { return float64(data.Head().TailRows) })
	gauge("tarn_backlog_bytes", "The memory that they take.", func() float64 { return float64(data.Head().TailBytes) })
	return append(all, n.endpoints, n.sources)
}
