package loadgen

// A workload is one row of the report.
type workload struct {
	name         string
	clients      int
	target       float64 // the least ratio to the floor's rate; 0 when the figures are only reported
	besideWriter bool
	newProbe     func(*model) probe
}

var workloads = []workload{
	{name: "lookup-1", clients: 1, target: 0.70, newProbe: newLookupProbe},
	{name: "lookup-8", clients: 8, target: 0.70, newProbe: newLookupProbe},
	{name: "lookup-64", clients: 64, target: 0.70, newProbe: newLookupProbe},
	{name: "lookup-writer", clients: 64, target: 0.45, besideWriter: true, newProbe: newLookupProbe},
	{name: "point-sql", clients: 64, target: 0.60, newProbe: newPointQueryProbe},
	{name: "dashboard", clients: 32, target: 0.85, newProbe: newExactDashboardProbe},
	{name: "dashboard-stale-writer", clients: 32, target: 0.55, besideWriter: true, newProbe: newStaleDashboardProbe},
	{name: "dashboard-exact-writer", clients: 32, besideWriter: true, newProbe: newExactDashboardProbe},
	{name: "new-aggregate", clients: 1, newProbe: newAggregateProbe},
	{name: "append-row", clients: 1, newProbe: newOneRowProbe},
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
