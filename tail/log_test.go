package tail

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
)

const logDir = "/data/log"

var database = uuid.MustParse("00112233-4455-6677-8899-aabbccddeeff")

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// replayed is what recovery applied: consecutive commits from first on.
type replayed struct {
	first   schema.Commit
	records [][]byte
}

func recoverLog(fs vfs.FS, tiered, from schema.Commit) (Log, replayed, error) {
	var got replayed
	log, err := OpenLog(Recovery{FS: fs, Dir: logDir, Database: database, Tiered: tiered, From: from,
		Apply: func(commit schema.Commit, record []byte) error {
			if got.records == nil {
				got.first = commit
			} else if commit != got.first+schema.Commit(len(got.records)) {
				return fmt.Errorf("commit %d is out of turn", commit)
			}
			got.records = append(got.records, record)
			return nil
		}})
	return log, got, err
}

// expectLog opens a log of which nothing is tiered.
func expectLog(t *testing.T, fs vfs.FS, want [][]byte) Log {
	t.Helper()
	log, got, err := recoverLog(fs, 0, 1)
	check(t, err)
	if !slices.EqualFunc(got.records, want, bytes.Equal) {
		t.Fatalf("replayed %.20q, want %.20q", got.records, want)
	}
	return log
}

func records(texts ...string) [][]byte {
	all := make([][]byte, len(texts))
	for i, text := range texts {
		all[i] = []byte(text)
	}
	return all
}

func segmentPath(epoch int) string { return fmt.Sprintf("%s/%020d.log", logDir, epoch) }

func readSegment(t *testing.T, fs vfs.FS, epoch int) []byte {
	t.Helper()
	file, err := fs.Open(segmentPath(epoch))
	check(t, err)
	data, err := io.ReadAll(file)
	check(t, errors.Join(err, file.Close()))
	return data
}

// withSegment returns a copy of fs in which one segment has other contents.
func withSegment(t *testing.T, fs *vfs.MemFS, epoch int, data []byte) vfs.FS {
	t.Helper()
	changed := fs.CrashClone(vfs.CrashCloneCfg{})
	file, err := changed.Create(segmentPath(epoch), vfs.WriteCategoryUnspecified)
	check(t, err)
	_, err = file.Write(slices.Clone(data))
	check(t, errors.Join(err, file.Close()))
	return changed
}

func flipped(data []byte, at int) []byte {
	data = slices.Clone(data)
	data[at] ^= 0x10
	return data
}

func expectDamage(t *testing.T, fs vfs.FS, tiered schema.Commit, what string) {
	t.Helper()
	if _, got, err := recoverLog(fs, tiered, tiered+1); !errors.Is(err, durable.ErrDamaged) {
		t.Fatalf("%s: replayed %q, %v (T3)", what, got.records, err)
	}
}

func TestRecordsOfEverySizeSurvivePowerLoss(t *testing.T) {
	fs := vfs.NewCrashableMem()
	var want [][]byte
	for _, size := range []int{0, 1, maxFrameBytes - 1, maxFrameBytes, maxFrameBytes + 1, 2*writeBytes + 5} {
		log := expectLog(t, fs, want)
		group := [][]byte{bytes.Repeat([]byte("abc"), size)[:size], []byte("next")}
		check(t, log.Append(group))
		want, fs = append(want, group...), fs.CrashClone(vfs.CrashCloneCfg{})
	}
	expectLog(t, fs, want) // T1
}

func TestTornEndIsDroppedForGood(t *testing.T) {
	fs := vfs.NewCrashableMem()
	log := expectLog(t, fs, nil)
	check(t, log.Append(records("one")))
	start := len(readSegment(t, fs, 1))
	check(t, log.Append(records("two", "333")))
	sound := readSegment(t, fs, 1)
	for at := start; at < len(sound); at++ {
		want := records("one", "two")[:1+(at-start)/(frameHeaderBytes+3)]
		zeroed := append(slices.Clone(sound[:at]), make([]byte, 4096)...)
		for _, torn := range [][]byte{sound[:at], flipped(sound, at), zeroed} {
			crashed := withSegment(t, fs, 1, torn)
			check(t, expectLog(t, crashed, want).Append(records("new")))
			expectLog(t, crashed, append(want, []byte("new")))
		}
	}
}

func TestCommitThatLacksItsLastFrameIsDropped(t *testing.T) {
	fs := vfs.NewCrashableMem()
	check(t, expectLog(t, fs, nil).Append([][]byte{make([]byte, maxFrameBytes+1)}))
	expectLog(t, withSegment(t, fs, 1, readSegment(t, fs, 1)[:segmentHeaderBytes+frameHeaderBytes+maxFrameBytes]), nil)
}

func TestDamageToAnAcknowledgedCommitStopsRecovery(t *testing.T) {
	fs := vfs.NewCrashableMem()
	log := expectLog(t, fs, nil)
	check(t, log.Append(records("one", "two")))
	acknowledged := len(readSegment(t, fs, 1))
	check(t, log.Append(records("three")))
	sound := readSegment(t, fs, 1)
	for at := range acknowledged {
		expectDamage(t, withSegment(t, fs, 1, flipped(sound, at)), 0, fmt.Sprint("declared by a frame, byte ", at))
	}
	check(t, log.Close())
	for at := range sound {
		expectDamage(t, withSegment(t, fs, 1, flipped(sound, at)), 0, fmt.Sprint("declared by a segment, byte ", at))
		expectDamage(t, withSegment(t, fs, 1, sound[:at]), 0, fmt.Sprint("cut short at byte ", at))
	}
}

// threeSegments holds commits 1 to 2, 3 to 4 and 5 to 6.
func threeSegments(t *testing.T) (*vfs.MemFS, Log) {
	fs := vfs.NewCrashableMem()
	log := expectLog(t, fs, nil)
	for range 3 {
		check(t, log.Cut())
		check(t, log.Append(records("a", "b")))
	}
	return fs, log
}

func TestTrimKeepsEverythingAfterItsCommit(t *testing.T) {
	for through, first := range []schema.Commit{1, 1, 3, 3, 5, 5, 5} {
		fs, log := threeSegments(t)
		check(t, log.Trim(schema.Commit(through)))
		_, got, err := recoverLog(fs, schema.Commit(through), 1)
		if err != nil || got.first != first || len(got.records) != int(7-first) {
			t.Errorf("trimmed through %d: replayed %d records from %d, %v", through, len(got.records), got.first, err)
		}
	}
}

func TestReplayStartsAtTheCommitWanted(t *testing.T) {
	fs, _ := threeSegments(t)
	if _, got, err := recoverLog(fs, 5, 4); err != nil || got.first != 4 || len(got.records) != 3 {
		t.Errorf("replayed %d records from %d, %v", len(got.records), got.first, err)
	}
}

func TestMissingSegmentIsDamageUnlessItIsTiered(t *testing.T) {
	for epoch := 1; epoch <= 2; epoch++ {
		fs, _ := threeSegments(t)
		check(t, fs.Remove(segmentPath(epoch)))
		expectDamage(t, fs, schema.Commit(2*epoch-1), fmt.Sprint("without segment ", epoch))
		if _, got, err := recoverLog(fs, schema.Commit(2*epoch), 1); err != nil || got.first != schema.Commit(2*epoch+1) {
			t.Errorf("without segment %d: replayed from %d, %v", epoch, got.first, err)
		}
	}
}

func TestLogThatDoesNotFitTheLakeIsRefused(t *testing.T) {
	fs, _ := threeSegments(t)
	expectDamage(t, fs, 7, "behind the lake")
	expectDamage(t, vfs.NewMem(), 1, "no log")
	expectDamage(t, withSegment(t, fs, 4, readSegment(t, fs, 3)), 0, "a copied segment")
	expectDamage(t, withSegment(t, fs, 4, segmentHeader{uuid.New(), 4, 7}.encode()), 0, "another database")
}

func TestNewerFormatIsNotDamage(t *testing.T) {
	fs, _ := threeSegments(t)
	header := segmentHeader{database, 4, 7}.encode()[:44]
	header[8]++
	_, _, err := recoverLog(withSegment(t, fs, 4, littleEndian.AppendUint32(header, checksum(header))), 0, 1)
	if !errors.Is(err, durable.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}
