package scenario

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tarn/loadgen/peer"
	"tarn/loadgen/report"
	"tarn/loadgen/suite"
	"tarn/loadgen/tenants"
)

// Config describes a run.
type Config struct {
	// Server and Floor are the host:port of the tarn server and of a process that runs peer.ServeFloor.
	// A soak needs no floor. Without a Server, the run starts the program Tarn.
	Server, Floor string
	// Token and TLS, if set, are used to reach Server.
	Token string
	TLS   *tls.Config
	// Tarn is the program to start, and MemoryGB its budget, if not the default.
	Tarn     string
	MemoryGB float64
	// DuckDB is a command that runs duckpeer.Serve, given a file, an address and peer.DuckDBTokenVariable.
	DuckDB []string
	// Dir is an empty directory for the files of the run.
	Dir string
	// Peers names the peers to measure beside tarn.
	Peers []string
	// Log and Lake are NATS servers and a prefix in a bucket, for the workloads that start a cluster.
	Log, Lake string
	// ProfileDir, if set, gets the server's processor profiles.
	ProfileDir string
	// Keys is the number of rows to load into the table kv.
	Keys int
	// Events is the number of rows to load for the group tenants, or 0 for the usual number.
	Events int64
	// EventsDir, if set, keeps those rows between runs.
	EventsDir string
	// Panels names the panels of that group to ask. Empty means all.
	Panels []string
	// SkipClustered leaves out its base with cluster_by.
	SkipClustered bool
	// ReplaceTable allows dropping a table kv that is already there.
	ReplaceTable bool
	// Only names the workloads and groups to run. Empty means those that are not long.
	Only []string
	// Duration is how long each workload is measured, after Warmup.
	Duration, Warmup time.Duration
	// MaxExtension is how much longer a run beside the writer may go on, waiting for tiering
	// rounds or for its queries to be warmed up.
	MaxExtension time.Duration
	// Rate, if not 0, fixes the requests a second. Latency then counts from the planned send time.
	Rate float64
	// Soak, if not 0, replaces the workloads with a run of this length that watches the server's memory.
	Soak time.Duration
	// Suite, if not nil, replaces the workloads and the table kv with a user's tables and queries. It needs no floor.
	Suite *suite.Suite
	// Progress, if not nil, is told the current step and the share of the run that is done.
	Progress func(step string, done float64)

	chosen     []workload // set by Run
	adminToken string     // that of the servers that a trial starts, if they have one
	writerRate float64    // a test's, in place of writerBatchesPerSecond
}

// Validate reports a setting that cannot work, without touching the network.
func (c Config) Validate() error {
	switch {
	case c.Keys < minKeys:
		return fmt.Errorf("%d keys are too few for the writer: use at least %d", c.Keys, minKeys)
	case c.Events != 0 && c.Events < minEvents:
		return fmt.Errorf("%d events are too few for the boards: use at least %d", c.Events, minEvents)
	case c.Duration <= 0:
		return errors.New("the duration must be above 0")
	case c.Warmup < 0 || c.MaxExtension < 0 || c.Soak < 0:
		return errors.New("the warm-up, the extension and the soak cannot be negative")
	case c.Rate != 0 && (c.Rate < 1 || math.IsNaN(c.Rate) || math.IsInf(c.Rate, 0)):
		return errors.New("a fixed rate must be a number of requests a second, 1 or more")
	}
	for _, name := range c.Peers {
		if !slices.Contains(peer.Names, name) {
			return fmt.Errorf("unknown peer %q: choose from %s", name, strings.Join(peer.Names, ", "))
		}
	}
	for _, name := range c.Panels {
		if known := tenants.PanelNames(); !slices.Contains(known, name) {
			return fmt.Errorf("unknown panel %q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	for _, name := range c.Only {
		if !slices.ContainsFunc(workloads, func(w workload) bool { return w.isCalled(name) }) {
			return fmt.Errorf("unknown workload %q: choose from %s", name, strings.Join(DescribeGroups(), "; "))
		}
	}
	for _, w := range workloads {
		if lack := c.lacks(w); lack != "" && slices.Contains(c.Only, w.name) {
			return fmt.Errorf("%s needs %s", w.name, lack)
		}
	}
	return nil
}

// lacks names what a workload needs and this run does not have.
func (c Config) lacks(w workload) string {
	switch {
	case w.has(ownServer) && c.Server != "":
		return "a server that the run starts itself, and not --url"
	case w.has(needsPgbench|needsPostgres) && !c.hasPeer(report.Postgres):
		return "--peers postgres"
	case w.has(needsLog) && c.Log == "":
		return "--log, such as NODES=0 make cluster prints"
	case w.has(needsBucket) && !strings.HasPrefix(c.Lake, "s3://"):
		return "--lake s3://bucket/prefix"
	}
	return ""
}

func (c Config) hasPeer(name string) bool { return slices.Contains(c.Peers, name) }

func (c Config) chosenWorkloads() []workload {
	if c.Suite != nil {
		return []workload{{name: "suite", group: "queries", clients: 1, measure: runSuite}}
	}
	return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool {
		if len(c.Only) == 0 {
			return w.has(long)
		}
		return !slices.ContainsFunc(c.Only, w.isCalled)
	})
}

// needs reports whether a workload with the trait will run.
func (c Config) needs(t traits) bool {
	return slices.ContainsFunc(c.chosen, func(w workload) bool { return w.has(t) && c.lacks(w) == "" })
}

func (c Config) attachDir() string { return filepath.Join(c.Dir, "attached") }

func (c Config) progress(step string, done float64) {
	if c.Progress != nil {
		c.Progress(step, done)
	}
}
