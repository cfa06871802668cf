package loadgen

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Config describes a run.
type Config struct {
	// Server and Floor are the host:port of the tarn server and of a process that runs ServeFloor.
	// A soak needs no floor.
	Server, Floor string
	// Keys is the number of rows to load into the table kv.
	Keys int
	// ReplaceTable allows dropping a table kv that is already there.
	ReplaceTable bool
	// Only names the workloads to run. Empty means all.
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
	// Progress, if not nil, is told the current step and the share of the run that is done.
	Progress func(step string, done float64)
}

// Validate reports a setting that cannot work, without touching the network.
func (c Config) Validate() error {
	switch {
	case c.Keys < minKeys:
		return fmt.Errorf("%d keys are too few for the writer: use at least %d", c.Keys, minKeys)
	case c.Duration <= 0:
		return errors.New("the duration must be above 0")
	case c.Warmup < 0 || c.MaxExtension < 0 || c.Soak < 0:
		return errors.New("the warm-up, the extension and the soak cannot be negative")
	case c.Rate != 0 && (c.Rate < 1 || math.IsNaN(c.Rate) || math.IsInf(c.Rate, 0)):
		return errors.New("a fixed rate must be a number of requests a second, 1 or more")
	}
	names := WorkloadNames()
	for _, name := range c.Only {
		if !slices.Contains(names, name) {
			return fmt.Errorf("unknown workload %q: choose from %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

func (c Config) chosenWorkloads() []workload {
	return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool {
		return len(c.Only) > 0 && !slices.Contains(c.Only, w.name)
	})
}

func (c Config) progress(step string, done float64) {
	if c.Progress != nil {
		c.Progress(step, done)
	}
}
