// Package patch keeps a query's answer current from the rows that have changed, without running it.
//
// A Program is compiled from DuckDB's bound plan. Any query gets sieves, which tell that a change
// cannot matter. One made only of a closed set of operators also gets groups of partial aggregates:
// DuckDB computes them once, and Go adds and takes back rows.
//
// Invariants:
//   - P1: A Query moves only along an unbroken chain of change sets, all its tables to one snapshot.
//   - P2: Where package expr gives up, the query is run again.
//   - P3: A Query counts its own memory, and gives up when that passes its limit. Whoever holds it
//     may drop it at any moment.
package patch
