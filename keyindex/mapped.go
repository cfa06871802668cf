package keyindex

import (
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// mappedFS serves small random reads of sorted tables from mappings, which spares each a system call.
type mappedFS struct {
	vfs.FS
	// wanted is false while the block cache has room for all files, whose mappings would be a second copy.
	wanted atomic.Bool
	waits  diskWaits
}

func (m *mappedFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := m.FS.Open(name, options...)
	if err != nil || !isTable(name) || file.Fd() == vfs.InvalidFd {
		return file, err
	}
	return &mappedFile{File: file, fs: m}, nil
}

const (
	// jumpsBeforeMapping leaves the files unmapped that are only scanned, or soon compacted away.
	jumpsBeforeMapping = 64
	// A scan that is taken up again steps back by less than jumpBytes, and reads an index block of more.
	jumpBytes = 16 << 10
)

// mappedFile is a file that no longer changes.
type mappedFile struct {
	vfs.File
	fs      *mappedFS
	mapping atomic.Pointer[[]byte]
	// jumps counts the reads that started far from readEnd, where the one before had ended.
	jumps, readEnd atomic.Int64
}

func (f *mappedFile) ReadAt(dst []byte, offset int64) (int, error) {
	// A mapping would wait for the disk once for each page.
	if len(dst) > jumpBytes {
		return f.File.ReadAt(dst, offset)
	}
	end := offset + int64(len(dst))
	mapping := f.mapping.Load()
	if mapping == nil {
		if f.fs.wanted.Load() && f.isJump(offset, end) && f.jumps.Add(1) == jumpsBeforeMapping {
			f.mapWhole()
		}
	} else if offset >= 0 && end <= int64(len(*mapping)) && !f.fs.waits.detour() {
		began := time.Since(processStart)
		copied := copyMapped(dst, (*mapping)[offset:end])
		f.fs.waits.note(time.Since(processStart) - began)
		if copied {
			return len(dst), nil
		}
	}
	return f.File.ReadAt(dst, offset)
}

func (f *mappedFile) isJump(offset, end int64) bool {
	distance := offset - f.readEnd.Swap(end)
	return max(distance, -distance) > jumpBytes
}

var processStart = time.Now()

// mapWhole may fail, and the file is then read as before.
func (f *mappedFile) mapWhole() {
	info, err := f.Stat()
	if err != nil {
		return
	}
	mapping, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return
	}
	_ = unix.Madvise(mapping, unix.MADV_RANDOM) // Without it a fault only reads more than it needs.
	f.mapping.Store(&mapping)
}

// copyMapped reports false if the disk fails or the file has been cut short. An ordinary read then tells which.
func copyMapped(dst, mapped []byte) (copied bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { copied = recover() == nil }()
	copy(dst, mapped)
	return true
}

func (f *mappedFile) Close() error {
	if mapping := f.mapping.Swap(nil); mapping != nil {
		unmapMemory(*mapping)
	}
	return f.File.Close()
}

// diskWaits notices when mapped reads go to the disk. A page fault keeps one of Go's processors from all other
// requests, which a system call does not, so an index that outgrows the page cache is read by system calls.
type diskWaits struct {
	// overrun is by how much recent reads have taken longer than usualRead, in all.
	overrun atomic.Int64
	// detours is how many more reads avoid the mappings.
	detours atomic.Int64
}

const (
	usualRead = 20 * time.Microsecond
	// One read counts for a quarter of maxOverrun at most, since its thread may just have been paused.
	maxOverrun  = 4 * time.Millisecond
	detourReads = 1 << 15
)

func (w *diskWaits) detour() bool { return w.detours.Load() > 0 && w.detours.Add(-1) >= 0 }

func (w *diskWaits) note(took time.Duration) {
	if took <= usualRead && w.overrun.Load() <= 0 {
		return
	}
	if w.overrun.Add(int64(min(took-usualRead, maxOverrun/4))) >= int64(maxOverrun) {
		w.overrun.Store(0)
		w.detours.Store(detourReads)
	}
}
