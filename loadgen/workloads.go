package loadgen

import (
	"context"
	"strings"
)

// A workload is one row of the report.
type workload struct {
	name, group  string
	clients      int
	target       float64 // the least ratio to the floor's rate; 0 when the figures are only reported
	besideWriter bool
	writes       bool // the measured clients write to kv
	weighed      bool // its memory is compared with Valkey's
	newProbe     func(*model) probe
	rivals       []rival
	// scenario, if not nil, measures the workload in place of the usual trial on kv.
	scenario func(*bench, context.Context, workload) (Result, error)

	long                  bool // it runs only when it, its group or all is asked for
	ownServer             bool // it starts or restarts a server, or needs its flags or files
	needsPeer             string
	needsLog, needsBucket bool
}

// A rival does a workload's work on a peer, or on tarn at rest.
type rival struct {
	name string
	Comparison
	newProbe func(*model) probe
}

func byRate(name, peer string, target float64, newProbe func(*model) probe) rival {
	return rival{name, Comparison{What: "the rate over " + name, Peer: peer, Target: target}, newProbe}
}

func lookupRivals(overValkey float64) []rival {
	return []rival{byRate("Valkey GET", Valkey, overValkey, newGetProbe), byRate("Postgres prepared", Postgres, 1.8, newSelectProbe)}
}

var (
	tarnAtRest    = []rival{byRate("tarn at rest", "", 0.75, newLookupProbe)}
	valkeyBatch   = []rival{byRate("Valkey MGET", Valkey, 1, newMultiGetProbe)}
	postgresPut   = []rival{byRate("Postgres upsert", Postgres, 1, newPostgresUpsertProbe)}
	postgresSet   = []rival{byRate("Postgres UPDATE", Postgres, 0.8, newPostgresUpdateProbe)}
	duckAggregate = []rival{{"DuckDB", Comparison{What: "the time over DuckDB's", Peer: DuckDB, Target: 1.2, AtMost: true}, newDuckDBAggregateProbe}}
)

// Exact reads beside the writer are also judged against stale ones, when both ran.
const (
	staleDashboard = "dashboard-stale-writer"
	exactDashboard = "dashboard-exact-writer"
	exactOverStale = 0.8
)

// These workloads need flags of the server.
const (
	attachWorkload    = "attach"
	manyFilesWorkload = "many-files"
	pgbenchWorkload   = "pgbench"
)

const (
	lookupGroup    = "lookups"
	queryGroup     = "queries"
	writeGroup     = "writes"
	dashboardGroup = "dashboards"
	loadGroup      = "loads"
	scaleGroup     = "scale"
	nodeGroup      = "nodes"
	everything     = "all"
)

// workloads run in this order. Those that are compared with a freshly loaded peer come before
// the first write.
var workloads = []workload{
	{name: "lookup-1", group: lookupGroup, clients: 1, target: 0.9, newProbe: newLookupProbe, rivals: lookupRivals(1)},
	{name: "lookup-8", group: lookupGroup, clients: 8, target: 0.9, newProbe: newLookupProbe, rivals: lookupRivals(0.9)},
	{name: "lookup-64", group: lookupGroup, clients: 64, target: 0.9, newProbe: newLookupProbe, rivals: lookupRivals(0.9), weighed: true},
	{name: "lookup-p99-1", group: lookupGroup, clients: 1, newProbe: newLookupProbe, scenario: (*bench).atHalfRate},
	{name: "lookup-p99-8", group: lookupGroup, clients: 8, newProbe: newLookupProbe, scenario: (*bench).atHalfRate},
	{name: "lookup-p99-64", group: lookupGroup, clients: 64, newProbe: newLookupProbe, scenario: (*bench).atHalfRate},
	{name: "lookup-batch", group: lookupGroup, clients: 8, newProbe: newBatchProbe, rivals: valkeyBatch},
	{name: "point-sql", group: lookupGroup, clients: 64, target: 0.85, newProbe: newPointQueryProbe},
	{name: "new-aggregate", group: queryGroup, clients: 1, newProbe: newAggregateProbe, rivals: duckAggregate},
	{name: "lookup-writer", group: lookupGroup, clients: 64, target: 0.45, besideWriter: true, newProbe: newLookupProbe, rivals: tarnAtRest},
	{name: "lookup-saturated", group: lookupGroup, clients: 64, newProbe: newLookupProbe, scenario: (*bench).saturated},

	{name: "append-row", group: writeGroup, clients: 1, writes: true, newProbe: newOneRowProbe, rivals: postgresPut},
	{name: "append-row-8", group: writeGroup, clients: 8, writes: true, newProbe: newOneRowProbe, rivals: postgresPut},
	{name: "insert-row", group: writeGroup, clients: 1, writes: true, newProbe: newInsertProbe, rivals: postgresPut},
	{name: "insert-row-8", group: writeGroup, clients: 8, writes: true, newProbe: newInsertProbe, rivals: postgresPut},
	{name: "update-row", group: writeGroup, clients: 1, writes: true, newProbe: newUpdateProbe, rivals: postgresSet},
	{name: "update-row-8", group: writeGroup, clients: 8, writes: true, newProbe: newUpdateProbe, rivals: postgresSet},

	{name: "dashboard", group: dashboardGroup, clients: 32, target: 0.95, newProbe: newExactDashboardProbe},
	{name: staleDashboard, group: dashboardGroup, clients: 32, target: 0.55, besideWriter: true, newProbe: newStaleDashboardProbe},
	{name: exactDashboard, group: dashboardGroup, clients: 32, target: 0.50, besideWriter: true, newProbe: newExactDashboardProbe},
	{name: "dashboard-saturated", group: dashboardGroup, clients: 32, newProbe: newExactDashboardProbe, scenario: (*bench).saturated},
	{name: "live", group: dashboardGroup, clients: 1, scenario: (*bench).live},
	{name: "board", group: dashboardGroup, clients: 200, target: 0.20, scenario: (*bench).board},
	{name: "customers", group: dashboardGroup, clients: 64, target: 0.50, scenario: (*bench).customers},
	{name: "customers-mixed", group: dashboardGroup, clients: 32, scenario: (*bench).customersMixed},
	{name: "append-maintained", group: dashboardGroup, clients: writerConnections, scenario: (*bench).appendMaintained},
	// From here on, large tables would disturb the workloads above.
	{name: "patch-cost", group: dashboardGroup, clients: 1, scenario: (*bench).patchCost},

	{name: "start", group: loadGroup, clients: 1, ownServer: true, scenario: (*bench).startEmpty},
	{name: "bulk-load", group: loadGroup, clients: 1, scenario: (*bench).bulkLoad},
	{name: attachWorkload, group: loadGroup, clients: 64, long: true, ownServer: true, scenario: (*bench).attached},
	{name: pgbenchWorkload, group: queryGroup, long: true, ownServer: true, needsPeer: Postgres, scenario: (*bench).pgbench},
	{name: "tpch", group: queryGroup, clients: 1, long: true, scenario: (*bench).tpch},
	{name: "ingest", group: loadGroup, clients: ingestProducers, long: true, scenario: (*bench).ingest},

	{name: "scale-uniform", group: scaleGroup, clients: 64, target: 0.6, long: true, newProbe: newLookupProbe},
	{name: "scale-zipf", group: scaleGroup, clients: 64, target: 0.8, long: true, newProbe: newZipfProbe},
	{name: "scale-writer", group: scaleGroup, clients: 64, long: true, besideWriter: true, newProbe: newLookupProbe},
	{name: "scale-queries", group: scaleGroup, clients: 1, long: true, scenario: (*bench).largeQueries},
	{name: "scale-memory", group: scaleGroup, long: true, ownServer: true, scenario: (*bench).peakMemory},
	{name: "scale-growth", group: scaleGroup, long: true, ownServer: true, writes: true, scenario: (*bench).growth},
	{name: "many-tables", group: scaleGroup, long: true, ownServer: true, scenario: (*bench).manyTables},
	{name: manyFilesWorkload, group: scaleGroup, long: true, ownServer: true, scenario: (*bench).manyFiles},
	{name: "cluster", group: scaleGroup, clients: 1, long: true, scenario: (*bench).clustered},

	{name: "replica-dir", group: nodeGroup, long: true, ownServer: true, writes: true, needsLog: true, scenario: (*bench).replicated},
	{name: "replica-s3", group: nodeGroup, long: true, ownServer: true, writes: true, needsLog: true, needsBucket: true, scenario: (*bench).replicated},
}

func (w workload) isCalled(name string) bool {
	return name == w.name || name == w.group || name == everything
}

// Groups lists the groups of workloads in the order of a report.
func Groups() []string {
	return []string{lookupGroup, writeGroup, queryGroup, dashboardGroup, loadGroup, scaleGroup, nodeGroup}
}

// DescribeGroups gives a line for each group, with its workloads. The long ones have a star.
func DescribeGroups() []string {
	lines := Groups()
	for i, group := range lines {
		var names []string
		for _, w := range workloads {
			if w.group == group && w.long {
				names = append(names, w.name+"*")
			} else if w.group == group {
				names = append(names, w.name)
			}
		}
		lines[i] += ": " + strings.Join(names, ", ")
	}
	return lines
}

// makeProbes returns one probe for each of n clients.
func makeProbes(n int, newProbe func(*model) probe, m *model) []probe {
	probes := make([]probe, n)
	for i := range probes {
		probes[i] = newProbe(m)
	}
	return probes
}
