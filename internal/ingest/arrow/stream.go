// Package arrow reads Arrow's IPC formats, and turns record batches from any format into rows.
package arrow

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// MediaTypes name the format in a Content-Type. A real file is told from a stream by its signature.
var MediaTypes = []string{"application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file"}

// HasSignature reports whether a file starts as a stream or a file does.
func HasSignature(head []byte) bool {
	_, found := parse.CutAny(head, "\xff\xff\xff\xff", arrowmeta.FileStart)
	return found != ""
}

// Resembles knows that before version 0.15 a stream began with the length of its schema, a multiple of 4.
func Resembles(head []byte) bool {
	return len(head) >= 8 && head[0]%4 == 0 && head[2] == 0 && head[3] == 0 && head[4] != 0
}

// Read gives the rows of a stream or a file to an assembler.
func Read(f *load.File, rows *load.Assembler) error { return Batches(f, ToRows(f, rows)) }

// Infer adds the columns of a stream or a file to a new table.
func Infer(f *load.File, table *infer.Table) error { return Batches(f, ToColumns(table)) }

// Batches gives a stream or a file to a sink.
func Batches(f *load.File, sink Sink) error {
	if !bytes.HasPrefix(f.Head, []byte(arrowmeta.FileStart)) {
		return readStream(f.Content, sink)
	}
	return f.ReadStored(func(stored *io.SectionReader) error {
		stream, err := arrowmeta.FileAsStream(stored)
		if err != nil {
			return err
		}
		return readStream(stream, sink)
	})
}

func errMalformed(cause any) error {
	return parse.Fatal(arrowmeta.Malformed(cause))
}

// catchMalformed, when deferred, turns a panic into an error. arrow-go and flatbuffers report an
// offset that is out of range in no other way.
func catchMalformed(err *error) {
	if cause := recover(); cause != nil {
		*err = errMalformed(cause)
	}
}

func readStream(input io.Reader, sink Sink) error {
	messages := &messageReader{messages: arrowmeta.Stream{Input: input}}
	bounded := ipc.WithAllocator(&Allocator{Limit: arrowmeta.MaxBatchBytes, Refusal: arrowmeta.ErrBatchTooLarge})
	reader, err := ipc.NewReaderFromMessageReader(messages, bounded, ipc.WithEnsureNativeEndian(true))
	if err != nil {
		return messages.explain(err)
	}
	defer reader.Release()
	if more, err := sink.Open(reader.Schema()); !more {
		return err
	}
	for reader.Next() {
		if err := sink.Read(reader.RecordBatch()); err != nil {
			return err
		}
	}
	if err := reader.Err(); err != nil {
		return messages.explain(err)
	}
	if _, err := io.ReadFull(input, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return errMalformed("more follows the end of the stream; send one stream in a request")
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
	return errMalformed(err)
}

// Allocator bounds the buffers that arrow-go sizes from unchecked offsets, as when it joins the parts
// of a dictionary. An allocator can only refuse by a panic, which its user must recover.
type Allocator struct {
	// Limit bounds each buffer, and if Metered is set, all that are in use.
	Limit   int
	Metered bool
	Refusal error
	// used is atomic because arrow-go frees some buffers from finalizers.
	used atomic.Int64
}

// Allocate implements memory.Allocator.
func (a *Allocator) Allocate(size int) []byte { return a.Reallocate(size, nil) }

// Reallocate implements memory.Allocator.
func (a *Allocator) Reallocate(size int, old []byte) []byte {
	if size > a.Limit || a.Metered && a.used.Add(int64(size-len(old))) > int64(a.Limit) {
		panic(a.Refusal)
	}
	data := make([]byte, size)
	copy(data, old)
	return data
}

// Free implements memory.Allocator.
func (a *Allocator) Free(data []byte) { a.used.Add(-int64(len(data))) }
