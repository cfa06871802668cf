package store

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/fault"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func TestWaitingCommitsShareASync(t *testing.T) {
	const writers = 12
	s, m := open(t, vfs.NewMem()), model{}
	m.do(t, s, create("keyed", true, false))
	syncs, commits := s.Stats.Syncs.Load(), s.Stats.Commits.Load()
	var done sync.WaitGroup
	s.headMu.Lock()
	for i := range int64(writers) {
		// The last two are one producer's write and its retry.
		next := write(uint64(i/(writers-2)), span("keyed", Upsert, min(i, writers-2), min(i, writers-2)+1, 1))
		next.apply(m)
		done.Go(func() {
			if err := next.run(s); err != nil {
				t.Error(err)
			}
		})
		eventually(t, "the writer waits", func() bool {
			s.queue.mu.Lock()
			defer s.queue.mu.Unlock()
			return s.queue.led && len(s.queue.waiting) == int(i)
		})
	}
	s.headMu.Unlock()
	done.Wait()
	if syncs, commits = s.Stats.Syncs.Load()-syncs, s.Stats.Commits.Load()-commits; syncs != 2 || commits != writers-1 {
		t.Errorf("%d commits took %d syncs", commits, syncs)
	}
	expect(t, s, "after the group", m.String())
	check(t, s.Close())
}

func TestFullBacklogWaitsAndThenRefuses(t *testing.T) {
	t.Parallel()
	config, m := configOn(vfs.NewMem()), model{}
	config.BacklogRows = 10
	s, err := Open(config)
	check(t, err)
	m.do(t, s, create("keyed", true, false), write(0, span("keyed", Upsert, 0, 10, 1)))
	late := write(0, span("keyed", Upsert, 0, 1, 2))
	if err := late.run(s); kindOf(err) != fault.Overloaded {
		t.Fatalf("a write past the backlog gives %v", err)
	}
	expect(t, s, "after the refusal", m.String())
	<-s.roundWanted
	outcome := make(chan error)
	go func() { outcome <- late.run(s) }()
	<-s.roundWanted
	check(t, errors.Join(s.Tiering.Checkpoint(), <-outcome))
	late.apply(m)
	expect(t, s, "after the wait", m.String())
	check(t, s.Close())
}

func TestDiskUseLevelsOffUnderUpserts(t *testing.T) {
	t.Parallel()
	fs, m := vfs.NewMem(), model{}
	s := open(t, fs)
	m.do(t, s, create("keyed", true, false))
	var peaks [3]int
	for round := range int64(90) {
		first := round * 7 % (keySpace - 10)
		m.do(t, s, write(0, span("keyed", Upsert, first, first+10, round)), checkpoint, compact, checkpoint)
		size := 0
		for _, path := range append(filesUnder(t, fs, dataDir+"/lake"), filesUnder(t, fs, dataDir+"/log")...) {
			size += len(readFile(t, fs, path))
		}
		peaks[round/30] = max(peaks[round/30], size)
	}
	if peaks[2] > peaks[0]*5/4 {
		t.Errorf("the peaks of disk use are %v", peaks)
	}
	expect(t, s, "at the end", m.String())
	check(t, s.Close())
}

func TestReadersSeeWholeCommitsUnderBackgroundWork(t *testing.T) {
	t.Parallel()
	fs, m := vfs.NewMem(), model{}
	config := configOn(fs)
	config.TierEvery, config.BacklogRows = 10*time.Millisecond, 400
	s, err := Open(config)
	check(t, err)
	m.do(t, s, create("left", true, false), create("right", true, false))
	both := func(end, version int64) step {
		return write(0, span("left", Upsert, 0, end, version), span("right", Merge, 0, end, version))
	}
	var writers, readers sync.WaitGroup
	var finished atomic.Bool
	for writer := range int64(3) {
		writers.Go(func() {
			for i := range int64(25) {
				if err := both([]int64{3, 9, 20, 5, 50}[i%5], 100*writer+i).run(s); err != nil {
					t.Error(err)
				}
			}
		})
	}
	readers.Go(func() {
		for ; !finished.Load(); time.Sleep(time.Millisecond) {
			state, err := describe(s)
			left, right, _ := strings.Cut(strings.TrimPrefix(state, "left"), "right")
			if report, checkErr := s.Check(ctx); err != nil || left != right || checkErr != nil || len(report.Findings) > 0 {
				t.Errorf("%v, %v, %v:\n%s", err, checkErr, report, state)
				return
			}
		}
	})
	writers.Wait()
	finished.Store(true)
	readers.Wait()
	m.do(t, s, both(keySpace, 1))
	check(t, s.Close())
	expectOnOpening(t, fs, "at the end", m.String())
}

func TestSecondStoreOnADirectoryIsRefused(t *testing.T) {
	fs := vfs.NewMem()
	s := open(t, fs)
	if _, err := Open(configOn(fs)); err == nil || !strings.Contains(err.Error(), "another tarn") {
		t.Errorf("the second gives %v", err)
	}
	check(t, s.Close())
}
