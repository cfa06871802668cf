package load

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
)

// spoolMemoryBytes is how much a spool holds before it takes a file.
const spoolMemoryBytes = 1 << 20

// Spool keeps bytes that must be read twice or out of order.
type Spool struct {
	Dir string
	// MemoryBytes, unless it is zero, takes the place of spoolMemoryBytes.
	MemoryBytes int
	memory      []byte
	file        *os.File
	// linked is set where the system cannot remove a file that is open.
	linked bool
	Size   int64
}

func (s *Spool) Write(p []byte) (int, error) {
	if s.file == nil && len(s.memory)+len(p) <= cmp.Or(s.MemoryBytes, spoolMemoryBytes) {
		s.memory = append(s.memory, p...)
	} else if err := s.writeFile(p); err != nil {
		return 0, fmt.Errorf("spool the body: %w", err)
	}
	s.Size += int64(len(p))
	return len(p), nil
}

func (s *Spool) writeFile(p []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.Dir, "body-*"); err != nil {
			return err
		}
		// Without a name, the file does not outlive a crash.
		s.linked = os.Remove(s.file.Name()) != nil
		p, s.memory = append(s.memory, p...), nil
	}
	_, err = s.file.Write(p)
	return err
}

// From returns what has been written so far, from an offset on.
func (s *Spool) From(offset int64) *io.SectionReader {
	if s.file == nil {
		return io.NewSectionReader(bytes.NewReader(s.memory), offset, s.Size-offset)
	}
	return io.NewSectionReader(s.file, offset, s.Size-offset)
}

// Close empties the spool, which can then be used again.
func (s *Spool) Close() (err error) {
	if s.file != nil {
		err = s.file.Close()
		if s.linked {
			err = errors.Join(err, os.Remove(s.file.Name()))
		}
	}
	*s = Spool{Dir: s.Dir, MemoryBytes: s.MemoryBytes}
	return err
}
