package flight

import (
	"encoding/binary"
	"io"
	"sync"

	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// codec is gRPC's own, except that it copies no body of a record batch.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(protocodec.Name)} }

// bodyField is data_body in FlightData.
const bodyField = 1000

// outgoing is a FlightData. gRPC frees its body once that is sent.
type outgoing struct {
	header []byte
	body   mem.Buffer
}

// incoming is a FlightData whose body is left in gRPC's buffers, until it is read or closed.
type incoming struct {
	pb.FlightData
	body *mem.Reader
}

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	data, isData := message.(*outgoing)
	if !isData {
		return c.CodecV2.Marshal(message)
	}
	head, err := proto.Marshal(&pb.FlightData{DataHeader: data.header})
	if data.body.Len() > 0 {
		head = protowire.AppendVarint(protowire.AppendTag(head, bodyField, protowire.BytesType), uint64(data.body.Len()))
	}
	return mem.BufferSlice{mem.SliceBuffer(head), data.body}, err
}

func (c codec) Unmarshal(wire mem.BufferSlice, message any) error {
	data, isData := message.(*incoming)
	if !isData {
		return c.CodecV2.Unmarshal(wire, message)
	}
	data.body = wire.Reader()
	if head, found := readUpToBody(data.body); found {
		return proto.Unmarshal(head, &data.FlightData)
	}
	_ = data.body.Close() // It only frees.
	err := c.CodecV2.Unmarshal(wire, &data.FlightData)
	data.body = mem.BufferSlice{mem.SliceBuffer(data.DataBody)}.Reader()
	return err
}

// readUpToBody returns the fields before the body, if that comes last, as every known client has it.
func readUpToBody(in *mem.Reader) (head []byte, found bool) {
	for {
		tag, tagErr := binary.ReadUvarint(in)
		size, sizeErr := binary.ReadUvarint(in)
		field, wireType := protowire.DecodeTag(tag)
		if tagErr != nil || sizeErr != nil || wireType != protowire.BytesType || size > uint64(in.Remaining()) {
			return nil, false
		} else if field == bodyField {
			return head, size == uint64(in.Remaining())
		}
		head = append(binary.AppendUvarint(binary.AppendUvarint(head, tag), size), make([]byte, size)...)
		if _, err := io.ReadFull(in, head[len(head)-int(size):]); err != nil {
			return nil, false
		}
	}
}

// bodyPool lends the buffers for batches that are read from a file. Unlike gRPC's own, it does not clear them.
type bodyPool struct{ sync.Pool }

// pooledBytes has room for a batch of format.Flight, unless its rows are large.
const pooledBytes = 1 << 20

var bodies bodyPool

func (p *bodyPool) Get(length int) *[]byte {
	if length > pooledBytes {
		return new(make([]byte, length))
	}
	buffer, _ := p.Pool.Get().(*[]byte)
	if buffer == nil {
		buffer = new(make([]byte, pooledBytes))
	}
	*buffer = (*buffer)[:length]
	return buffer
}

func (p *bodyPool) Put(buffer *[]byte) {
	if cap(*buffer) == pooledBytes {
		p.Pool.Put(buffer)
	}
}
