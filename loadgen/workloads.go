package loadgen

import "context"

// A workload is one row of the report.
type workload struct {
	name         string
	clients      int
	target       float64 // the least ratio to the floor's rate; 0 when the figures are only reported
	besideWriter bool
	newProbe     func(*model) probe
	// scenario, if not nil, measures the workload in place of the usual trial on kv.
	scenario func(*bench, context.Context, workload) (Result, error)
}

// Exact reads beside the writer are also judged against stale ones, when both ran.
const (
	staleDashboard = "dashboard-stale-writer"
	exactDashboard = "dashboard-exact-writer"
	exactOverStale = 0.8
)

var workloads = []workload{
	{name: "lookup-1", clients: 1, target: 0.70, newProbe: newLookupProbe},
	{name: "lookup-8", clients: 8, target: 0.70, newProbe: newLookupProbe},
	{name: "lookup-64", clients: 64, target: 0.70, newProbe: newLookupProbe},
	{name: "lookup-writer", clients: 64, target: 0.45, besideWriter: true, newProbe: newLookupProbe},
	{name: "point-sql", clients: 64, target: 0.60, newProbe: newPointQueryProbe},
	{name: "dashboard", clients: 32, target: 0.85, newProbe: newExactDashboardProbe},
	{name: staleDashboard, clients: 32, target: 0.55, besideWriter: true, newProbe: newStaleDashboardProbe},
	{name: exactDashboard, clients: 32, target: 0.50, besideWriter: true, newProbe: newExactDashboardProbe},
	{name: "new-aggregate", clients: 1, newProbe: newAggregateProbe},
	{name: "append-row", clients: 1, newProbe: newOneRowProbe},
	{name: "lookup-saturated", clients: 64, newProbe: newLookupProbe, scenario: (*bench).saturated},
	{name: "dashboard-saturated", clients: 32, newProbe: newExactDashboardProbe, scenario: (*bench).saturated},
	{name: "board", clients: 200, target: 0.20, scenario: (*bench).board},
	{name: "customers", clients: 64, target: 0.50, scenario: (*bench).customers},
	{name: "customers-mixed", clients: 32, scenario: (*bench).customersMixed},
	{name: "append-maintained", clients: writerConnections, scenario: (*bench).appendMaintained},
	// Last, because its large table would disturb the others.
	{name: "patch-cost", clients: 1, scenario: (*bench).patchCost},
}

// WorkloadNames lists the workloads in the order in which they run.
func WorkloadNames() []string {
	names := make([]string, len(workloads))
	for i, w := range workloads {
		names[i] = w.name
	}
	return names
}

// makeProbes returns one probe for each of n clients.
func makeProbes(n int, newProbe func(*model) probe, m *model) []probe {
	probes := make([]probe, n)
	for i := range probes {
		probes[i] = newProbe(m)
	}
	return probes
}
