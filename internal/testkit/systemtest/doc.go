// Package systemtest tests the tarn program as a process: histories under kills, faults of the
// disk, backups, upgrades and long runs. The build tag soak adds the long ones.
package systemtest
