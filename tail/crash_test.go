package tail

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tarn/internal/base/schema"
)

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
}

func TestFailedSyncIsNotRetriedAndItsCommitsAreVoid(t *testing.T) {
	memory := vfs.NewCrashableMem()
	var failNext bool
	var failedPath string
	log := expectLog(t, errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isSync(op) && failNext {
			failNext, failedPath = false, op.Path
			return errorfs.ErrInjected
		}
		if isSync(op) && op.Path == failedPath {
			t.Errorf("%s is synced again (T2)", op.Path)
		}
		return nil
	})), nil)
	everything := vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 1))}
	check(t, log.Append(records("kept")))
	failNext = true
	if err := log.Append(records("void", "void too")); !errors.Is(err, errorfs.ErrInjected) {
		t.Fatalf("got %v (T1)", err)
	}
	expectLog(t, memory.CrashClone(everything), records("kept"))
	check(t, log.Append(records("second")))
	expectLog(t, memory.CrashClone(everything), records("kept", "second"))
}

func TestFullDiskAllowsRecoveryAndLaterWrites(t *testing.T) {
	memory, full := vfs.NewMem(), true
	check(t, expectLog(t, memory, nil).Append(records("one")))
	log := expectLog(t, errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if full && op.Kind == errorfs.OpFileWrite {
			return syscall.ENOSPC
		}
		return nil
	})), records("one"))
	if err := log.Append(records("lost")); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v", err)
	}
	full = false
	check(t, log.Append(records("two")))
	expectLog(t, memory, records("one", "two"))
}

func TestWhatRecoveryAppliedIsDurable(t *testing.T) {
	memory, killed := vfs.NewCrashableMem(), false
	log := expectLog(t, errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if killed = killed || op.Kind == errorfs.OpFileSyncData; killed {
			return errorfs.ErrInjected
		}
		return nil
	})), nil)
	if log.Append(records("unsynced")) == nil {
		t.Fatal("Append did not sync (T1)")
	}
	expectLog(t, memory, records("unsynced"))
	expectLog(t, memory.CrashClone(vfs.CrashCloneCfg{}), records("unsynced"))
}

// logModel runs a log on a disk whose operations fail at random, and cuts the power before some.
type logModel struct {
	t      *testing.T
	random *rand.Rand
	disk   *vfs.MemFS
	log    Log
	tiered schema.Commit
	// acknowledged must be replayed. A prefix of one group in doubt may follow it.
	acknowledged [][]byte
	inDoubt      [][][]byte
}

func (m *logModel) crash() *vfs.MemFS {
	return m.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: m.random.IntN(3) * 50, RNG: m.random})
}

// recoverFrom returns the log and the commits that it has beyond the acknowledged ones.
func (m *logModel) recoverFrom(fs vfs.FS) (Log, [][]byte) {
	log, got, err := recoverLog(fs, m.tiered, m.tiered+1)
	check(m.t, err)
	want := m.acknowledged[m.tiered:]
	if len(got.records) < len(want) || !slices.EqualFunc(got.records[:len(want)], want, bytes.Equal) {
		m.t.Fatalf("replayed %.12q, want %.12q (T1)", got.records, want)
	}
	extra := got.records[len(want):]
	if len(extra) > 0 && !slices.ContainsFunc(m.inDoubt, func(group [][]byte) bool {
		return len(extra) <= len(group) && slices.EqualFunc(extra, group[:len(extra)], bytes.Equal)
	}) {
		m.t.Fatalf("replayed %.12q, which was void (T2)", extra)
	}
	return log, extra
}

func (m *logModel) restart() {
	running := false
	log, extra := m.recoverFrom(errorfs.Wrap(m.disk, errorfs.InjectorFunc(func(errorfs.Op) error {
		if running && m.random.IntN(4) == 0 {
			m.recoverFrom(m.crash())
		}
		if running && m.random.IntN(8) == 0 {
			return errorfs.ErrInjected
		}
		return nil
	})))
	m.log, m.acknowledged, m.inDoubt, running = log, append(m.acknowledged, extra...), nil, true
}

func (m *logModel) step(number int) {
	switch m.random.IntN(10) {
	case 0:
		m.disk = m.crash()
		m.restart()
	case 1:
		m.restart()
	case 2:
		_ = m.log.Cut() // A failure must be harmless, which the next recovery checks.
	case 3:
		m.tiered += schema.Commit(m.random.IntN(len(m.acknowledged) - int(m.tiered) + 1))
		_ = m.log.Trim(m.tiered)
	default:
		group := make([][]byte, 1+m.random.IntN(3))
		for i := range group {
			group[i] = fmt.Appendf(nil, "%d.%-*d", number, m.random.IntN(5000), i)
		}
		if m.inDoubt = append(m.inDoubt, group); m.log.Append(group) == nil {
			m.acknowledged, m.inDoubt = append(m.acknowledged, group...), nil
		}
	}
}

func TestFailuresAndPowerLossAtRandom(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			model := &logModel{t: t, random: rand.New(rand.NewPCG(seed, 0)), disk: vfs.NewCrashableMem()}
			model.restart()
			for number := range 100 {
				model.step(number)
			}
			model.recoverFrom(model.crash())
		})
	}
}
