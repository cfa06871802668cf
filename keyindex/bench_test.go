package keyindex

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"

	"tarn/internal/base/schema"
)

var benchKeys = flag.Int("keys", 2_500_000, "the keys in the index of a benchmark")

func numberKey(dst []byte, n int) []byte {
	return binary.BigEndian.AppendUint32(append(dst[:0], 0x84), uint32(n))
}

// putEvenKeys loads table 1 with narrow rows.
func putEvenKeys(t testing.TB, index *Index, count int) {
	update, key, stored := index.NewUpdate(1), []byte(nil), make([]byte, 27)
	defer update.Discard()
	update.Expect(40 * count)
	var err error
	for n := 0; n < count && err == nil; n++ {
		key = numberKey(key, 2*n)
		err = update.Put(key, Row{ID: schema.RowID(n + 1), Stored: stored})
	}
	check(t, err)
	check(t, update.Finish())
	update.Through = 1
	check(t, index.Apply(1, update))
}

func configOnDisk(t testing.TB) Config {
	config := configOn(vfs.Default)
	config.TempDir = t.TempDir()
	config.Dir = config.TempDir + "/index"
	return config
}

func processorTime(b *testing.B) time.Duration {
	var usage unix.Rusage
	check(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkMiss reads without the row cache. The blocks have five bytes a key, as 20 million keys do in 2 GB.
func BenchmarkMiss(b *testing.B) {
	config := configOnDisk(b)
	config.CacheBytes = 5 * int64(*benchKeys)
	index, began := openIndex(b, config), processorTime(b)
	putEvenKeys(b, index, *benchKeys)
	perPut := float64(processorTime(b)-began) / float64(*benchKeys)
	view := index.View()
	for odd, name := range []string{"present", "absent"} {
		b.Run(name, func(b *testing.B) {
			random, key, buffer := rand.New(rand.NewPCG(1, 1)), []byte(nil), make([]byte, 0, 64)
			began := processorTime(b)
			for b.Loop() {
				key = numberKey(key, 2*random.IntN(*benchKeys)+odd)
				if found, err := view.Get(buffer, 1, key); err != nil || (found.ID == 0) != (odd == 1) {
					b.Fatal(found, err)
				}
			}
			b.ReportMetric(float64(processorTime(b)-began)/float64(b.N), "cpu-ns/op")
			b.ReportMetric(perPut, "cpu-ns/put")
		})
	}
	check(b, view.Close())
	check(b, index.Close())
}
