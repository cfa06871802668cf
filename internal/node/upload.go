package node

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"tarn/internal/ingest"
	"tarn/internal/ingest/load"
)

// packedGrowth is a high guess at how much larger a compressed or Parquet body is as rows.
const packedGrowth = 32

// packedStarts are the first bytes of gzip, zstd, Parquet, and a multipart body, which may hold any of them.
var packedStarts = []string{"\x1f\x8b", "\x28\xb5", "PAR1", "--"}

// Upload is Append for a body from a client, which is admitted by the memory that it will take.
// length is negative if it is not known.
func (n *Node) Upload(caller *Caller, request *AppendRequest, length int64) (Appended, error) {
	if length >= 0 && length*packedGrowth <= smallLoadBytes {
		return n.Append(caller, request)
	}
	body := &upload{loads: n.loads, source: request.Body, length: length, spool: n.newSpool()}
	defer body.close()
	request.Body = body
	appended, err := n.Append(caller, request)
	if body.refusal != nil {
		return Appended{}, body.refusal
	}
	return appended, err
}

func (n *Node) newSpool() load.Spool {
	return load.Spool{Dir: n.store.TempDir(), MemoryBytes: smallLoadBytes}
}

// upload is a body that is admitted when it is first read, so that a request which is refused for
// another reason does not wait. Until there is room, it goes to a file.
type upload struct {
	loads  loads
	source io.Reader
	length int64
	// spool has what was read before admission, and ended is set if that is all.
	spool load.Spool
	ended bool

	// admitted reads the whole body.
	admitted io.Reader
	refusal  error
	leave    func()
}

func (u *upload) Read(buffer []byte) (int, error) {
	if u.admitted == nil && u.refusal == nil {
		if u.refusal = u.admit(); u.ended {
			u.admitted = u.spool.From(0)
		} else {
			u.admitted = io.MultiReader(u.spool.From(0), u.source)
		}
	}
	if u.refusal != nil {
		return 0, u.refusal
	}
	return u.admitted.Read(buffer)
}

func (u *upload) admit() error {
	growth, err := u.guessGrowth()
	for err == nil && !u.ended {
		size := max(u.length, u.spool.Size) * growth
		// A body of unknown length is taken for large only once it has proved so.
		if u.length >= 0 || size > mediumLoadBytes {
			if size <= smallLoadBytes {
				return nil
			}
			lane, need := u.loads.laneFor(size)
			if u.leave = lane.tryArriving(need); u.leave != nil {
				return nil
			}
		}
		err = u.receive(smallLoadBytes)
	}
	if err == nil {
		// As in Append, a body that has arrived whole is written even if its sender does not wait.
		u.leave, err = u.loads.await(context.Background(), u.arrivedSize(growth))
	}
	return err
}

// inflating has one body measured at a time, since nothing counts the memory of that.
var inflating sync.Mutex

// arrivedSize measures compressed text that the guess would send to wait for bulk loads.
func (u *upload) arrivedSize(growth int64) int64 {
	guess := u.spool.Size * growth
	if guess > mediumLoadBytes && u.spool.Size <= mediumLoadBytes {
		inflating.Lock()
		defer inflating.Unlock()
		if size, known := ingest.InflatedSize(u.spool.From(0), mediumLoadBytes); known {
			return size
		}
	}
	return guess
}

func (u *upload) guessGrowth() (int64, error) {
	var start [4]byte
	err := u.receive(int64(len(start)))
	size, _ := u.spool.From(0).Read(start[:])
	if slices.ContainsFunc(packedStarts, func(packed string) bool { return strings.HasPrefix(string(start[:size]), packed) }) {
		return packedGrowth, err
	}
	return 1, err
}

// receive adds to the spool.
func (u *upload) receive(size int64) error {
	_, err := io.CopyN(&u.spool, u.source, size)
	if u.ended = errors.Is(err, io.EOF); u.ended {
		return nil
	}
	return err
}

func (u *upload) close() {
	if u.leave != nil {
		u.leave()
	}
	// A spooled file that stays goes at the next start.
	_ = u.spool.Close()
}
