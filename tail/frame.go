package tail

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
)

const (
	formatVersion      = 3
	segmentMagic       = "TARNLOG\n"
	segmentHeaderBytes = 48
	frameHeaderBytes   = 37
	// maxFrameBytes splits a large commit, so that a frame fits a message of a replicated log.
	maxFrameBytes = 512 << 10
)

var littleEndian = binary.LittleEndian

func checksum(data []byte) uint32 { return crc32.Checksum(data, durable.Castagnoli) }

type segmentHeader struct {
	database uuid.UUID
	// epoch numbers the segments.
	epoch uint64
	// first is the commit that the segment starts with. It voids that commit and later ones
	// in all earlier segments.
	first schema.Commit
}

func (h segmentHeader) encode() []byte {
	data := littleEndian.AppendUint32([]byte(segmentMagic), formatVersion)
	data = littleEndian.AppendUint64(append(data, h.database[:]...), h.epoch)
	data = littleEndian.AppendUint64(data, uint64(h.first))
	return littleEndian.AppendUint32(data, checksum(data))
}

func decodeSegmentHeader(data []byte) (segmentHeader, error) {
	if len(data) < segmentHeaderBytes || !bytes.HasPrefix(data, []byte(segmentMagic)) ||
		checksum(data[:44]) != littleEndian.Uint32(data[44:]) {
		return segmentHeader{}, damaged("the header fails its checksum")
	}
	if found := littleEndian.Uint32(data[8:]); found > formatVersion {
		return segmentHeader{}, fmt.Errorf("format %d: %w", found, durable.ErrNewerFormat)
	}
	return segmentHeader{uuid.UUID(data[12:28]), littleEndian.Uint64(data[28:]), schema.Commit(littleEndian.Uint64(data[36:]))}, nil
}

type frame struct {
	commit schema.Commit
	// synced is the last commit that was durable when this frame was written.
	synced  schema.Commit
	last    bool
	payload []byte
}

// headerChecksum is seeded with the database's UUID, so that rows cannot pass for a frame.
func (h segmentHeader) headerChecksum(data []byte) uint32 {
	return crc32.Update(littleEndian.Uint32(h.database[:]), durable.Castagnoli, data)
}

func (h segmentHeader) appendFrame(dst []byte, f frame) []byte {
	start := len(dst)
	dst = littleEndian.AppendUint64(dst, h.epoch)
	dst = littleEndian.AppendUint64(dst, uint64(f.commit))
	dst = littleEndian.AppendUint64(dst, uint64(f.synced))
	dst = littleEndian.AppendUint32(dst, uint32(len(f.payload)))
	dst = littleEndian.AppendUint32(dst, checksum(f.payload))
	if f.last {
		dst = append(dst, 1)
	} else {
		dst = append(dst, 0)
	}
	dst = littleEndian.AppendUint32(dst, h.headerChecksum(dst[start:]))
	return append(dst, f.payload...)
}

// decodeFrame reads the frame at the start of data, if a whole and sound one is there.
func (h segmentHeader) decodeFrame(data []byte) (frame, bool) {
	if len(data) < frameHeaderBytes || littleEndian.Uint64(data) != h.epoch ||
		h.headerChecksum(data[:33]) != littleEndian.Uint32(data[33:]) {
		return frame{}, false
	}
	end := frameHeaderBytes + int(littleEndian.Uint32(data[24:]))
	if end > len(data) || checksum(data[frameHeaderBytes:end]) != littleEndian.Uint32(data[28:]) {
		return frame{}, false
	}
	return frame{
		commit:  schema.Commit(littleEndian.Uint64(data[8:])),
		synced:  schema.Commit(littleEndian.Uint64(data[16:])),
		last:    data[32] == 1,
		payload: data[frameHeaderBytes:end],
	}, true
}
