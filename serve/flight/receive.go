package flight

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/base/fault"
)

// In Arrow's stream, a message starts with continuation and the length of its header. A length of 0 is the end.
const (
	continuation = 0xffffffff
	prefixBytes  = 8
)

func appendPrefix(dst []byte, headerBytes int) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(dst, continuation), uint32(headerBytes))
}

func bodyLength(header []byte) (length int64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = arrowmeta.Malformed(cause)
		}
	}()
	return ipc.NewMessage(memory.NewBufferBytes(header), memory.NewBufferBytes(nil)).BodyLen(), nil
}

// receiver reads the messages of a DoPut as Arrow's stream, which the node checks as it does any other.
// The stream has its end only if the client has ended it (F3).
type receiver struct {
	call *call
	// count is told of the bytes that arrive, and may refuse them.
	count func(bytes int) error

	// message is the one being read, and head what is left of its prefix and header.
	message *incoming
	head    []byte
	// hasSchema is set from the first Arrow message on. err follows the message.
	hasSchema bool
	err       error
}

// receive takes the next message, or the end.
func (r *receiver) receive() {
	// pyarrow ends even a stream that it abandons, so a client may name the metadata of its last message.
	endMark := r.call.terms["end"]
	isWhole := endMark == "" || r.message != nil && string(r.message.AppMetadata) == endMark
	r.close()
	next := &incoming{}
	r.err = r.call.receive(next, r.count)
	if next.body != nil {
		r.message = next
	}
	switch {
	case errors.Is(r.err, io.EOF) && isWhole:
		r.head = appendPrefix(nil, 0)
	case errors.Is(r.err, io.EOF):
		r.err = fault.Bad(fault.StateBadData, "the stream ended without the metadata %q that tarn-end names, and nothing was written", fault.Excerpt(endMark))
	case r.err == nil:
		r.err = r.open()
	}
	if r.err != nil {
		r.close()
	}
}

func (r *receiver) open() (err error) {
	header, claimed := r.message.DataHeader, int64(0)
	if len(header) > 0 {
		if claimed, err = bodyLength(header); err != nil {
			return err
		}
		r.head, r.hasSchema = append(appendPrefix(nil, len(header)), header...), true
	}
	if claimed != int64(r.message.body.Remaining()) {
		return arrowmeta.Malformed("a message's body is not as long as its header says")
	}
	return nil
}

// awaitSchema reports false if the client has ended its stream without any Arrow data.
func (r *receiver) awaitSchema() (has bool, err error) {
	for !r.hasSchema && r.err == nil {
		r.receive()
	}
	if errors.Is(r.err, io.EOF) {
		return r.hasSchema, nil
	}
	return r.hasSchema, r.err
}

func (r *receiver) Read(buffer []byte) (int, error) {
	for {
		switch {
		case r.err != nil && !errors.Is(r.err, io.EOF):
			return 0, r.err
		case len(r.head) > 0:
			n := copy(buffer, r.head)
			r.head = r.head[n:]
			return n, nil
		case r.err != nil:
			return 0, r.err
		case r.message.body.Remaining() > 0:
			return r.message.body.Read(buffer)
		}
		r.receive()
	}
}

func (r *receiver) close() {
	if r.message != nil {
		_ = r.message.body.Close() // It only frees.
		r.message = nil
	}
}
