// Package scenario has the workloads, and runs them. A workload is a line in workloads.go and a function
// that fills in its trial. One on kv needs only a probe. One with tables of its own sets a stage: its writes
// and a sample of its answers go into a journal, which replays them against a model after each slice.
package scenario

import (
	"context"
	"strings"

	"tarn/loadgen/kv"
	"tarn/loadgen/peer"
	"tarn/loadgen/report"
)

// A workload is one row of the report.
type workload struct {
	name, group string
	clients     int
	target      float64 // the least ratio to the floor's rate; 0 when the figures are only reported
	traits      traits
	measure     measure
}

type measure = func(context.Context, *trial) error

type traits int

const (
	writes       traits = 1 << iota // the measured clients write to kv
	besideWriter                    // the writer does
	long                            // it runs only when it, its group or all is asked for
	ownServer                       // it starts or restarts a server, or needs its flags or files
	attaches
	needsPgbench
	needsPostgres
	needsLog
	needsBucket
	hasTenants // it measures a server of its own, which has the tables of package tenants

	onTenants = ownServer | hasTenants
	onCluster = long | ownServer | writes | needsLog
)

func lookups(overValkey float64) measure {
	return onKV(kv.Lookup,
		byRate("Valkey GET", report.Valkey, overValkey, peer.Get),
		byRate("Postgres prepared", report.Postgres, 1.8, peer.Select))
}

var (
	atRest         = byRate("tarn at rest", "", 0.75, kv.Lookup)
	valkeyBatch    = byRate("Valkey MGET", report.Valkey, 1, peer.MultiGet)
	postgresUpsert = byRate("Postgres upsert", report.Postgres, 1, peer.Upsert)
	postgresUpdate = byRate("Postgres UPDATE", report.Postgres, 0.8, peer.Update)
	duckAggregate  = rival{"DuckDB", report.AtMost(1.2, "the time over DuckDB's").With(report.DuckDB), kv.PeerAggregate}
)

const staleDashboard = "dashboard-stale-writer"

// workloads run in this order. Those that are compared with a freshly loaded peer come before
// the first write.
var workloads = []workload{
	{"lookup-1", "lookups", 1, 0.9, 0, lookups(1)},
	{"lookup-8", "lookups", 8, 0.9, 0, lookups(0.9)},
	{"lookup-64", "lookups", 64, 0.9, 0, weighedLookups},
	{"lookup-p99-1", "lookups", 1, 0, 0, lookupsAtHalfRate(2)},
	{"lookup-p99-8", "lookups", 8, 0, 0, lookupsAtHalfRate(2)},
	{"lookup-p99-64", "lookups", 64, 0, 0, lookupsAtHalfRate(1.5)},
	{"lookup-batch", "lookups", 8, 0, 0, onKV(kv.Batch, valkeyBatch)},
	{"point-sql", "lookups", 64, 0.85, 0, onKV(kv.PointQuery)},
	{"new-aggregate", "queries", 1, 0, 0, onKV(kv.Aggregate, duckAggregate)},
	{"lookup-writer", "lookups", 64, 0.45, besideWriter, onKV(kv.Lookup, atRest)},
	{"lookup-saturated", "lookups", 64, 0, 0, saturated(kv.Lookup)},

	{"append-row", "writes", 1, 0, writes, onKV(kv.Upsert(1), postgresUpsert)},
	{"append-row-8", "writes", 8, 0, writes, onKV(kv.Upsert(1), postgresUpsert)},
	{"insert-row", "writes", 1, 0, writes, onKV(kv.Insert, postgresUpsert)},
	{"insert-row-8", "writes", 8, 0, writes, onKV(kv.Insert, postgresUpsert)},
	{"update-row", "writes", 1, 0, writes, onKV(kv.Update, postgresUpdate)},
	{"update-row-8", "writes", 8, 0, writes, onKV(kv.Update, postgresUpdate)},

	{"dashboard", "dashboards", 32, 0.95, 0, onKV(kv.ExactDashboard)},
	{staleDashboard, "dashboards", 32, 0.55, besideWriter, onKV(kv.StaleDashboard)},
	{"dashboard-exact-writer", "dashboards", 32, 0.50, besideWriter, exactAgainstStale},
	{"dashboard-saturated", "dashboards", 32, 0, 0, saturated(kv.ExactDashboard)},
	{"live", "dashboards", 1, 0, 0, live},
	{"board", "dashboards", 200, 0.20, 0, board},
	{"customers", "dashboards", 64, 0.50, 0, customers},
	{"customers-mixed", "dashboards", 32, 0, 0, customersMixed},
	{"append-maintained", "dashboards", writerConnections, 0, 0, appendMaintained},
	// From here on, large tables would disturb the workloads above.
	{"patch-cost", "dashboards", 1, 0, 0, patchCost},

	{"second-key", "views", 64, 0, 0, secondKey},
	{"view-lookup", "views", 64, 0, besideWriter, viewLookups},
	{"append-views", "views", writerConnections, 0, 0, appendBesideViews},
	{"view-cost", "views", 1, 0, 0, viewCost},
	{"nexmark", "views", ingestProducers, 0, long, nexmark},

	{"varied", "tenants", boardClients, 0, onTenants, varied},
	{"sliding", "tenants", boardClients, 0, onTenants, sliding},
	{"one-text", "tenants", boardClients, 0, onTenants, oneText},
	{"unaided", "tenants", boardClients, 0, onTenants, unaided},
	{"varied-cold", "tenants", boardClients, 0, onTenants, variedCold},
	{"endpoints", "tenants", boardClients, 0, onTenants, endpoints},
	{"live-boards", "tenants", 0, 0, onTenants | long, liveBoards},
	{"varied-large", "tenants", boardClients, 0, onTenants | long, variedLarge},

	{"start", "loads", 1, 0, ownServer, startEmpty},
	{"first-aggregate", "loads", 1, 0, long | ownServer, firstAggregate},
	{"stop", "loads", 0, 0, long | ownServer, stopWhileCopying},
	{"disk", "loads", 0, 0, long | ownServer, diskOverParquet},
	{"bulk-load", "loads", 1, 0, 0, bulkLoad(keysInOrder)},
	{"bulk-load-shuffled", "loads", 1, 0, 0, bulkLoad(shuffledKeys)},
	{"load-csv", "loads", 1, 0, 0, csvFormat.measure},
	{"load-ndjson", "loads", 1, 0, 0, ndjsonFormat.measure},
	{"attach", "loads", 64, 0, long | ownServer | attaches, attached},
	{"iceberg", "loads", 64, 0, long | ownServer | attaches, icebergReads},
	{"iceberg-refresh", "loads", 0, 0, long | ownServer | attaches, icebergRefresh},
	{"pgbench", "queries", 0, 0, long | ownServer | needsPgbench, pgbench},
	{"pgbench-write", "writes", 0, 0, long | ownServer | needsPgbench, pgbenchWrite},
	{"to-sql", "loads", 1, 0, long | ownServer | needsPgbench, toSQL},
	{"tpch", "queries", 1, 0, long, tpch},
	{"ingest", "loads", ingestProducers, 0, long, ingest},

	{"source-lag", "sources", 8, 0, long | ownServer | needsPostgres, sourceLag},
	{"source-copy", "sources", 1, 0, long | ownServer | needsPostgres, sourceCopy},
	{"kafka-catch-up", "sources", 1, 0, long | ownServer, kafkaCatchUp},
	{"flight-in", "sources", 1, 0, long | ownServer, onFlight(flightIn)},
	{"flight-out", "sources", 1, 0, long | ownServer, onFlight(flightOut)},

	{"scale-uniform", scale, 64, 0.7, long, uniformLookups},
	{"scale-zipf", scale, 64, 0.85, long, onKV(kv.ZipfLookup)},
	{"scale-writer", scale, 64, 0, long | besideWriter, onKV(kv.Lookup)},
	{"scale-queries", scale, 1, 0, long, largeQueries},
	{"scale-memory", scale, 0, 0, long | ownServer, peakMemory},
	{"scale-growth", scale, 0, 0, long | ownServer | writes, growth},
	{"many-tables", scale, 0, 0, long | ownServer, manyTables},
	{"many-files", scale, 0, 0, long | ownServer | attaches, manyFiles},
	{"iceberg-files", scale, 0, 0, long | ownServer | attaches, icebergFiles},
	{"cluster", scale, 1, 0, long, clustered},

	{"replica-dir", "nodes", 0, 0, onCluster, replicated},
	{"replica-s3", "nodes", 0, 0, onCluster | needsBucket, replicated},
}

func (w workload) has(anyOf traits) bool { return w.traits&anyOf != 0 }

func (w workload) isCalled(name string) bool {
	return name == w.name || name == w.group || name == "all"
}

// DescribeGroups gives a line for each group, with its workloads. The long ones have a star.
func DescribeGroups() (lines []string) {
	for _, group := range report.Groups {
		var names []string
		for _, w := range workloads {
			if w.group == group && w.has(long) {
				names = append(names, w.name+"*")
			} else if w.group == group {
				names = append(names, w.name)
			}
		}
		lines = append(lines, group+": "+strings.Join(names, ", "))
	}
	return lines
}
