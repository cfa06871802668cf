// Package scan answers queries from slices. It runs the scans of a relation.Plan a batch of rows at a time,
// with every value an int64 as package slice has it, and leaves the rest of the plan to package relation.
//
// A few operators have loops of their own. Any other is worked out by package expr, or by DuckDB, and then
// once for each distinct value where that can be done.
//
// Invariants:
//   - V1: A run sees all its tables, joined ones too, at one snapshot.
//   - V2: Where package expr would give up on a row that the scan reaches, so does the scan.
//   - V3: Kept groups equal those of a fresh scan. They are moved from one view to another by the rows that differ.
//   - V4: A summary of a chunk gives the groups what its rows would.
package scan
