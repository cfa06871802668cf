// Package loadgen measures a tarn server over the network and checks every answer. Its parts,
// of which each imports only those after it:
//   - scenario has the workloads, and runs them.
//   - suite reads a user's folder of tables and queries, and judges answers by DuckDB's.
//   - tenants is a product with many tenants: its tables, their writers, its boards and their judge.
//   - peer starts what tarn is compared with: the floor, Valkey, Postgres and DuckDB.
//   - kv is the table that most workloads use: its model and its probes.
//   - drive has the connections, schedules and turns, and starts servers.
//   - report holds the figures, and shows them.
//
// Invariants:
//   - L1: A row is a function of its key and its generation, the number of times it was rewritten.
//   - L2: A key has at most one write in flight, so its generations commit in order.
//   - L3: A send is timed before it starts and an acknowledgement after it arrives, so a delay
//     in the client can never make a correct server look stale.
//   - L4: No write is in flight between slices.
package loadgen
