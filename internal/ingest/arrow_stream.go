package ingest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"tarn/internal/base/fault"
)

const (
	// maxBatchBytes bounds a record batch, which is held whole, and apart from it all dictionaries.
	maxBatchBytes = 256 << 20
	// maxMetadataBytes is far more than a schema of schema.MaxColumns takes.
	maxMetadataBytes = 16 << 20
	// continuation precedes the length of each message.
	continuation = 0xffffffff
)

var (
	errBatchTooLarge = fault.New(fault.TooLarge, fault.StateLimit,
		"an Arrow record batch or its dictionaries are larger than the limit of %d MiB; write smaller batches", maxBatchBytes>>20)
	errArrowCutShort = fault.Bad(fault.StateBadData,
		"the Arrow stream ends before its end-of-stream marker: it was cut short, or its writer was not closed")
)

func errMalformedArrow(cause any) error {
	return fatal{fault.Bad(fault.StateBadData, "the Arrow data is malformed: %v", cause)}
}

// catchMalformed, when deferred, turns a panic into an error. arrow-go and flatbuffers report an
// offset that is out of range in no other way.
func catchMalformed(err *error) {
	if cause := recover(); cause != nil {
		*err = errMalformedArrow(cause)
	}
}

func readArrowStream(input io.Reader, sink batchSink) error {
	messages := &messageReader{input: input}
	reader, err := ipc.NewReaderFromMessageReader(messages, ipc.WithAllocator(boundedAllocator{}), ipc.WithEnsureNativeEndian(true))
	if err != nil {
		return messages.explain(err)
	}
	defer reader.Release()
	if more, err := sink.open(reader.Schema()); !more {
		return err
	}
	for reader.Next() {
		if err := sink.read(reader.RecordBatch()); err != nil {
			return err
		}
	}
	if err := reader.Err(); err != nil {
		return messages.explain(err)
	}
	if _, err := io.ReadFull(input, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return errMalformedArrow("more follows the end of the stream; send one stream in a request")
	}
	return nil
}

// messageReader stands in for arrow-go's own, which allocates whatever a message claims and takes
// a stream that is cut between two messages for a whole one.
type messageReader struct {
	input   io.Reader
	checker messageChecker
	failure error
}

// Retain and Release do nothing, because the garbage collector owns the messages.
func (*messageReader) Retain()  {}
func (*messageReader) Release() {}

func (r *messageReader) Message() (*ipc.Message, error) {
	message, err := r.next()
	if !errors.Is(err, io.EOF) {
		r.failure = err
	}
	return message, err
}

// explain classifies an error of arrow-go's reader.
func (r *messageReader) explain(err error) error {
	if r.failure != nil {
		return r.failure
	}
	return errMalformedArrow(err)
}

func (r *messageReader) next() (*ipc.Message, error) {
	size, err := r.readUint32()
	if size == continuation {
		size, err = r.readUint32()
	}
	switch {
	case err != nil:
		return nil, err
	case size == 0:
		return nil, io.EOF
	case size > maxMetadataBytes:
		return nil, errMalformedArrow(fmt.Sprintf("a message claims %d bytes of metadata", size))
	}
	metadata, err := r.readBytes(int64(size))
	if err != nil {
		return nil, err
	}
	bodyBytes, err := messageBodyBytes(metadata)
	if err != nil {
		return nil, err
	}
	body, err := r.readBytes(bodyBytes)
	if err != nil {
		return nil, err
	}
	if err := r.checker.check(metadata, body); err != nil {
		return nil, err
	}
	return ipc.NewMessage(memory.NewBufferBytes(metadata), memory.NewBufferBytes(body)), nil
}

func (r *messageReader) readUint32() (uint32, error) {
	data, err := r.readBytes(4)
	if err != nil {
		return 0, err
	}
	return binary.LittleEndian.Uint32(data), nil
}

// readBytes allocates in step with what arrives, so a false size costs little.
func (r *messageReader) readBytes(size int64) ([]byte, error) {
	const firstBytes, growth = 1 << 20, 4
	var data []byte
	for int64(len(data)) < size {
		if len(data) == maxBatchBytes {
			return nil, errBatchTooLarge
		}
		grown := make([]byte, min(size, maxBatchBytes, max(firstBytes, growth*int64(len(data)))))
		_, err := io.ReadFull(r.input, grown[copy(grown, data):])
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, errArrowCutShort
		} else if err != nil {
			return nil, err
		}
		data = grown
	}
	return data, nil
}

// boundedAllocator guards the buffers that arrow-go sizes from unchecked offsets, as when it joins
// the parts of a dictionary. An allocator can only refuse by a panic, which the reader recovers.
type boundedAllocator struct{}

func (a boundedAllocator) Allocate(size int) []byte { return a.Reallocate(size, nil) }

func (boundedAllocator) Reallocate(size int, old []byte) []byte {
	if size > maxBatchBytes {
		panic(errBatchTooLarge)
	}
	data := make([]byte, size)
	copy(data, old)
	return data
}

func (boundedAllocator) Free([]byte) {}
