package tail

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
)

// craftSegment turns every four bytes of a script into a frame with sound checksums, which random
// bytes would never have.
func craftSegment(header segmentHeader, script []byte) []byte {
	data := header.encode()
	for step := range slices.Chunk(script[:len(script)/4*4], 4) {
		commit, synced := schema.Commit(step[0]%8), schema.Commit(step[1]%8)
		data = header.appendFrame(data, frame{commit, synced, step[2]%2 == 1, step[3 : 3+step[2]/2%2]})
	}
	return data
}

// FuzzRecovery holds recovery to refusing a log as damaged, or else to a prefix that lasts: the next
// commit follows it, and the next start replays the same.
func FuzzRecovery(f *testing.F) {
	f.Add([]byte{1, 0, 3, 'a', 2, 1, 2, 'b', 2, 1, 3, 'c'}, []byte{3, 2, 3, 'd'}, byte(3), byte(0), uint16(0), []byte{})
	f.Add([]byte{1, 0, 3, 'a'}, []byte{1, 0, 3, 'b', 2, 1, 3, 'c'}, byte(1), byte(1), uint16(140), []byte{0xff})
	f.Fuzz(func(t *testing.T, older, newer []byte, first, tiered byte, at uint16, noise []byte) {
		fs, lake := vfs.NewMem(), schema.Commit(tiered%4)
		check(t, fs.MkdirAll(logDir, 0o750))
		segments := [][]byte{
			craftSegment(segmentHeader{database, 1, 1}, older),
			craftSegment(segmentHeader{database, 2, schema.Commit(first%8 + 1)}, newer),
		}
		spoiled := &segments[at%2]
		cut := min(int(at/2), len(*spoiled))
		*spoiled = slices.Concat((*spoiled)[:cut], noise, (*spoiled)[min(cut+len(noise), len(*spoiled)):])
		for i, data := range segments {
			file, err := fs.Create(segmentPath(i+1), vfs.WriteCategoryUnspecified)
			check(t, err)
			_, err = file.Write(data)
			check(t, errors.Join(err, file.Close()))
		}
		log, before, err := recoverLog(fs, lake, lake+1)
		if errors.Is(err, durable.ErrDamaged) || errors.Is(err, durable.ErrNewerFormat) {
			return
		}
		check(t, err)
		check(t, errors.Join(log.Append(records("next")), log.Close()))
		log, after, err := recoverLog(fs, lake, lake+1)
		check(t, err)
		want := slices.Concat(before.records, records("next"))
		if after.first != lake+1 || !slices.EqualFunc(after.records, want, bytes.Equal) {
			t.Fatalf("the next start replays %q from commit %d, not %q from %d", after.records, after.first, want, lake+1)
		}
		check(t, log.Close())
	})
}
