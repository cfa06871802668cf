package flight

import (
	"encoding/binary"
	"io"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"tarn/internal/node"
)

// answerReader cuts an answer in format.Flight into its messages.
type answerReader struct {
	// rest is what is left of one in memory. Otherwise file reads it.
	rest []byte
	file io.Reader
}

func readAnswer(reply *node.Reply) *answerReader {
	switch {
	case reply.Body == nil:
		return &answerReader{rest: reply.Bytes}
	case reply.Body.InMemory():
		return &answerReader{rest: reply.Body.Bytes}
	}
	return &answerReader{file: reply.Reader()}
}

// take returns the next bytes, in memory from pool if they must be read.
func (r *answerReader) take(size int, pool mem.BufferPool) (mem.Buffer, error) {
	if r.file == nil || size == 0 {
		taken := r.rest[:size:size]
		r.rest = r.rest[size:]
		return mem.SliceBuffer(taken), nil
	}
	buffer := pool.Get(size)
	_, err := io.ReadFull(r.file, *buffer)
	return mem.NewBuffer(buffer, pool), err
}

// next returns nil at the end.
func (r *answerReader) next() (*outgoing, error) {
	prefix, err := r.take(prefixBytes, mem.NopBufferPool{})
	if err != nil {
		return nil, err
	}
	header, err := r.take(int(binary.LittleEndian.Uint32(prefix.ReadOnlyData()[4:])), mem.NopBufferPool{})
	if err != nil || header.Len() == 0 {
		return nil, err
	}
	message := &outgoing{header: header.ReadOnlyData()}
	size, err := bodyLength(message.header)
	if err == nil {
		message.body, err = r.take(int(size), &bodies)
	}
	return message, err
}

// schema reads the first message.
func (r *answerReader) schema() (*arrow.Schema, error) {
	first, err := r.next()
	if err != nil {
		return nil, err
	}
	return flight.DeserializeSchema(append(appendPrefix(nil, len(first.header)), first.header...), memory.DefaultAllocator)
}

func serialize(described *arrow.Schema) []byte {
	return flight.SerializeSchema(described, memory.DefaultAllocator)
}

// send streams an answer as it is, but for its schema, which gets the headers as metadata: few clients show headers.
func (c *call) send(stream grpc.ServerStream, reply *node.Reply) error {
	in := readAnswer(reply)
	described, err := in.schema()
	if err != nil {
		return err
	}
	names := []string{"tarn-commit", "tarn-cache", "tarn-age-ms"}
	values := []string{numberText(reply.Commit), reply.Outcome.String(), strconv.FormatInt(reply.Age.Milliseconds(), 10)}
	for i, name := range names {
		c.tell(name, values[i])
	}
	stamped := answerReader{rest: serialize(arrow.NewSchema(described.Fields(), new(arrow.NewMetadata(names, values))))}
	message, err := stamped.next()
	for err == nil && message != nil {
		if err = c.awaitClient(func() error { return stream.SendMsg(message) }); err == nil {
			message, err = in.next()
		}
	}
	return err
}

func numberText[T ~uint64](number T) string { return strconv.FormatUint(uint64(number), 10) }
