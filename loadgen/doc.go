// Package loadgen measures a tarn server over the network and checks every answer.
//
// A workload is a row in workloads.go and a probe, which makes requests and judges their answers.
// Each workload alternates in short slices with the floor, an empty handler that gets the same
// requests from the same client, so that a noisy machine slows both alike.
//
// Peers take their turns in the same way, each through its own protocol and with a model of its own.
//
// A workload that needs tables or a yardstick of its own is a scenario. Its writes and a sample
// of its answers go into a journal, which replays them against a model after each slice.
//
// Invariants:
//   - L1: A row is a function of its key and its generation, the number of times it was rewritten.
//   - L2: A key has at most one write in flight, so its generations commit in order.
//   - L3: A send is timed before it starts and an acknowledgement after it arrives, so a delay
//     in the client can never make a correct server look stale.
//   - L4: No write is in flight between slices.
package loadgen
