package ingest

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"tarn/internal/base/arrowmeta"
)

func errMalformedArrow(cause any) error {
	return fatal(arrowmeta.Malformed(cause))
}

// catchMalformed, when deferred, turns a panic into an error. arrow-go and flatbuffers report an
// offset that is out of range in no other way.
func catchMalformed(err *error) {
	if cause := recover(); cause != nil {
		*err = errMalformedArrow(cause)
	}
}

func readArrowStream(input io.Reader, sink batchSink) error {
	messages := &messageReader{messages: arrowmeta.Stream{Input: input}}
	bounded := ipc.WithAllocator(&allocator{limit: arrowmeta.MaxBatchBytes, refusal: arrowmeta.ErrBatchTooLarge})
	reader, err := ipc.NewReaderFromMessageReader(messages, bounded, ipc.WithEnsureNativeEndian(true))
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

// messageReader gives arrow-go messages that have been checked.
type messageReader struct {
	messages arrowmeta.Stream
	failure  error
}

// Retain and Release do nothing, because the garbage collector owns the messages.
func (*messageReader) Retain()  {}
func (*messageReader) Release() {}

func (r *messageReader) Message() (*ipc.Message, error) {
	metadata, body, err := r.messages.Next()
	if err == nil {
		return ipc.NewMessage(memory.NewBufferBytes(metadata), memory.NewBufferBytes(body)), nil
	}
	if !errors.Is(err, io.EOF) {
		r.failure = err
	}
	return nil, err
}

// explain classifies an error of arrow-go's reader.
func (r *messageReader) explain(err error) error {
	if r.failure != nil {
		return r.failure
	}
	return errMalformedArrow(err)
}

// allocator guards the buffers that arrow-go sizes from unchecked offsets, as when it joins the parts
// of a dictionary. An allocator can only refuse by a panic, which its user must recover.
type allocator struct {
	// limit bounds each buffer, and if metered is set, all that are in use.
	limit   int
	metered bool
	refusal error
	// used is atomic because arrow-go frees some buffers from finalizers.
	used atomic.Int64
}

// Allocate implements memory.Allocator.
func (a *allocator) Allocate(size int) []byte { return a.Reallocate(size, nil) }

// Reallocate implements memory.Allocator.
func (a *allocator) Reallocate(size int, old []byte) []byte {
	if size > a.limit || a.metered && a.used.Add(int64(size-len(old))) > int64(a.limit) {
		panic(a.refusal)
	}
	data := make([]byte, size)
	copy(data, old)
	return data
}

// Free implements memory.Allocator.
func (a *allocator) Free(data []byte) { a.used.Add(-int64(len(data))) }

// arrowTypes name the format in a Content-Type. A real file is told from a stream by its signature.
var arrowTypes = []string{"application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file"}

// startsAsArrow reports whether a file starts as a stream or a file does.
func startsAsArrow(head []byte) bool {
	_, found := cutAny(head, "\xff\xff\xff\xff", arrowmeta.FileStart)
	return found != ""
}

// resemblesArrow knows that before version 0.15 a stream began with the length of its schema, a multiple of 4.
func resemblesArrow(head []byte) bool {
	return len(head) >= 8 && head[0]%4 == 0 && head[2] == 0 && head[3] == 0 && head[4] != 0
}

// readArrow gives the rows of a stream or a file to an assembler.
func readArrow(f *file, rows *assembler) error { return arrowBatches(f, newBatchReader(f, rows)) }

// inferArrow adds the columns of a stream or a file to a new table.
func inferArrow(f *file, table *inference) error { return arrowBatches(f, newBatchGuess(table)) }

// arrowBatches gives a stream or a file to a sink.
func arrowBatches(f *file, sink batchSink) error {
	if !bytes.HasPrefix(f.head, []byte(arrowmeta.FileStart)) {
		return readArrowStream(f.content, sink)
	}
	return f.readStored(func(stored *io.SectionReader) error {
		stream, err := arrowmeta.FileAsStream(stored)
		if err != nil {
			return err
		}
		return readArrowStream(stream, sink)
	})
}
