// Package tail holds the commits that are not in the lake yet: a log on disk, and its rows in
// memory, by key and in commit order.
//
// Invariants:
//   - T1: Append returns nil only after its records are synced.
//   - T2: A sync that failed is never tried again. The next write starts a segment that voids
//     the frames that were not acknowledged.
//   - T3: Recovery drops only a torn end. A bad frame that a later frame or segment declares
//     synced is damage, and stops recovery.
//   - T4: A View never changes, and reading it takes no lock that a writer holds.
package tail
