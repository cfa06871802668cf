package flight

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/base/fault"
)

// gRPC has one limit for the messages of all calls, and holds each whole before anything can count it. That limit
// must allow a record batch, so tarn reads a client's messages itself, and counts them as they arrive.

// wire is the part of gRPC's transport stream that its RecvMsg reads from.
type wire interface {
	ReadMessageHeader(header []byte) error
	Read(bytes int) (mem.BufferSlice, error)
}

const (
	// maxWireBytes is a record batch with its header.
	maxWireBytes = arrowmeta.MaxBatchBytes + 1<<20
	// pieceBytes is how much of a message is read before it is counted.
	pieceBytes = 256 << 10
)

// readMessage tells count the size of each piece, which may refuse it. The error is io.EOF only if the client
// has ended its stream between two messages (F3).
func readMessage(ctx context.Context, message any, limit int64, count func(bytes int) error) error {
	in, isWire := grpc.ServerTransportStreamFromContext(ctx).(wire)
	if !isWire {
		return errors.New("this build's version of gRPC gives no access to a stream's bytes")
	}
	// A byte that says whether the message is compressed, and its size.
	var header [5]byte
	if err := in.ReadMessageHeader(header[:]); err == io.EOF { //nolint:errorlint // A lost connection may wrap it.
		return err
	} else if err != nil {
		return errBrokenOff(err)
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if header[0] != 0 {
		return errBrokenOff("a message is compressed by gRPC")
	} else if size > limit {
		return fault.New(fault.TooLarge, fault.StateLimit, "a message is larger than the limit of %d bytes; send smaller ones", limit)
	}
	var pieces mem.BufferSlice
	defer func() { pieces.Free() }()
	for ; size > 0; size -= pieceBytes {
		piece, err := in.Read(int(min(size, pieceBytes)))
		if err != nil {
			return errBrokenOff(err)
		}
		pieces = append(pieces, piece...)
		if err := count(piece.Len()); err != nil {
			return err
		}
	}
	if err := newCodec().Unmarshal(pieces, message); err != nil {
		return errBrokenOff(err)
	}
	return nil
}

// errBrokenOff does not wrap its cause, which may be io.EOF.
func errBrokenOff(cause any) error {
	return fault.Bad(fault.StateBadData, "the stream broke off, and nothing was written: %v", cause)
}

func (c *call) receive(message any, count func(bytes int) error) error {
	return c.awaitClient(func() error { return readMessage(c.ctx, message, maxWireBytes, count) })
}

// countedStream is for the calls that take one request.
type countedStream struct {
	grpc.ServerStream
	call *call
}

func (s countedStream) RecvMsg(request any) error {
	err := s.call.receive(request, s.call.count)
	if errors.Is(err, io.EOF) {
		return errBrokenOff("it has no request")
	}
	return err
}

// asStreams describes a service's unary methods as streams. They are the same to a client, and leave the reading to tarn.
func asStreams(service grpc.ServiceDesc) *grpc.ServiceDesc {
	service.Streams = slices.Clone(service.Streams)
	for _, method := range service.Methods {
		handle := func(server any, stream grpc.ServerStream) error {
			reply, err := method.Handler(server, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(reply)
		}
		service.Streams = append(service.Streams, grpc.StreamDesc{StreamName: method.MethodName, Handler: handle, ServerStreams: true})
	}
	service.Methods = nil
	return &service
}
