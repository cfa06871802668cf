package store

import (
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tarn/internal/base/fault"
	"tarn/tail"
)

// panickingLog panics once its records are stored.
type panickingLog struct{ tail.Log }

func (l panickingLog) Append(records [][]byte) error { panic(l.Log.Append(records)) }

func panicAt(suffix string) func(errorfs.Op) error {
	return func(op errorfs.Op) error {
		if op.Kind == errorfs.OpCreate && strings.Contains(op.Path, suffix) {
			panic("a bug")
		}
		return nil
	}
}

func TestAPanicInACommitHaltsTheStore(t *testing.T) {
	fs, m, halts := vfs.NewMem(), model{}, 0
	config := configOn(fs)
	config.OnHalt = func() { halts++ }
	s, err := Open(config)
	check(t, err)
	m.do(t, s, story[:4]...)
	term := s.Role.term.Load()
	term.log = panickingLog{term.log}
	next, before := write(0, span("keyed", Upsert, 0, 3, 9)), m.String()
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			if err := next.run(s); kindOf(err) != fault.Unavailable {
				t.Errorf("a write gives %v", err)
			}
		})
	}
	writers.Wait()
	if got, err := describe(s); got != before {
		t.Errorf("reads give %v\n%s", err, got)
	}
	if halts != 1 || s.Role.Halted() == nil || s.Tiering.Checkpoint() == nil || s.Close() == nil {
		t.Errorf("after %d halts, the store goes on as if all were well", halts)
	}
	next.apply(m)
	expectOnOpening(t, fs, "after a restart", m.String())
}

func TestAPanicInBackgroundWorkHoldsNoLock(t *testing.T) {
	d, m := newDisk(vfs.NewCrashableMem()), model{}
	s := open(t, d)
	m.do(t, s, story[:6]...)
	for _, next := range []step{checkpoint, compact} {
		d.during(panicAt(".parquet"), func() {
			if err := next.run(s); err == nil || s.Role.Halted() != nil {
				t.Fatalf("%s gives %v, and the store %v", next.name, err, s.Role.Halted())
			}
		})
		m.do(t, s, next, deleteMultiples("plain", 2), checkpoint)
	}
	m.do(t, s, write(0, span("keyed", Upsert, 0, 9, 4)))
	d.during(panicAt("/manifests/"), func() {
		if s.Tiering.Checkpoint() == nil || story[5].run(s) == nil || s.Close() == nil {
			t.Error("the store goes on after a panic in the change of its manifest")
		}
	})
	expectOnOpening(t, d, "after a restart", m.String())
}
