package slice

import (
	"errors"

	"golang.org/x/sys/unix"
)

// BreakDisk makes every read of a chunk that lies on disk fail.
func (s *Set) BreakDisk() (err error) {
	s.disk.mu.RLock()
	defer s.disk.mu.RUnlock()
	for _, data := range s.disk.maps {
		err = errors.Join(err, unix.Mprotect(data, unix.PROT_NONE))
	}
	return err
}
