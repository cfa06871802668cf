package upkeep

import (
	"testing"
	"time"
)

// serve answers requests in the way that the accounts allow, and returns the time that they take in all.
func (c *costs) serve(requests int, run, scan time.Duration) (total time.Duration) {
	for range requests {
		if c.allow(&c.scanning) {
			c.noteScan(scan)
			total += scan
		} else {
			c.noteRun(run)
			total += run
		}
	}
	return total
}

func TestTheQuickerWayIsTaken(t *testing.T) {
	const requests, ms = 20_000, time.Millisecond
	for _, way := range []struct{ run, scan time.Duration }{
		{20 * ms, ms / 10}, {20 * ms, 5 * ms}, {3000 * ms, 50 * ms},
		{20 * ms, 30 * ms}, {10 * ms, 140 * ms}, {2 * ms, 100 * ms},
	} {
		var c costs
		c.noteRun(way.run)
		best := requests * min(way.run, way.scan)
		if total := c.serve(requests, way.run, way.scan); total > best+best/8 {
			t.Errorf("with runs of %s and scans of %s they take %s, and could in %s", way.run, way.scan, total, best)
		}
	}
}

func TestAWayThatHasStoppedLosingGetsItsTurn(t *testing.T) {
	const run, scan = 20 * time.Millisecond, 100 * time.Microsecond
	var c costs
	c.noteRun(run)
	c.noteScan(time.Hour)
	c.noteScan(time.Hour)
	if c.allow(&c.scanning) {
		t.Error("scans of an hour have no consequence")
	}
	c.serve(debtRuns*retryShare+1, run, scan)
	if total := c.serve(100, run, scan); total != 100*scan {
		t.Errorf("a hundred later requests take %s", total)
	}
}

func TestCompilingForNothingTakesASmallShare(t *testing.T) {
	const requests, run, compile = 10_000, 10 * time.Millisecond, 30 * time.Millisecond
	var c costs
	var spent time.Duration
	for range requests {
		if c.allow(&c.compiling) {
			c.spend(&c.compiling, compile)
			spent += compile
		}
		c.noteRun(run)
	}
	if share := requests * run / retryShare; spent < share || spent > share+2*minDebt {
		t.Errorf("compiling took %s, and its share is %s", spent, share)
	}
}

func TestOneStallDoesNotRuleAWayOut(t *testing.T) {
	var c costs
	c.noteRun(10 * time.Millisecond)
	if c.spend(&c.scanning, time.Minute); !c.allow(&c.scanning) {
		t.Error("one stall has ruled slices out")
	}
	if c.spend(&c.scanning, time.Minute); c.allow(&c.scanning) {
		t.Error("two in a row have not")
	}
}
