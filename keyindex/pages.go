package keyindex

import (
	"os"

	"golang.org/x/sys/unix"
)

const hugePageBytes = 2 << 20

// mapMemory returns zeros that take no room until they are written, or nil if there are none to have.
func mapMemory(size int) []byte {
	const flags = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil
	}
	// A random read would otherwise miss the TLB too. A small table stays in small pages.
	if size > hugePageBytes {
		adviseHugePages(memory[hugePageBytes/2:])
	}
	return memory
}

// releasePages gives the system the whole pages of a mapping that lie past an offset.
func releasePages(memory []byte, offset int) {
	page := os.Getpagesize()
	if from := (offset + page - 1) / page * page; from < len(memory) {
		_ = unix.Madvise(memory[from:], unix.MADV_DONTNEED) // They only stay in use.
	}
}

func unmapMemory(memory []byte) {
	if len(memory) > 0 {
		_ = unix.Munmap(memory) // It fails only for what was not mapped.
	}
}
