package lake

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"tarn/internal/base/durable"
	"tarn/lake/delta"
)

// An object of IDs starts with bitmapFileVersion, or with this if the bitmap is followed by the file's statistics and
// their checksum.
const idsWithStats = 2

func (c *content) encodeIDs() ([]byte, error) {
	data, err := delta.AppendBitmap([]byte{idsWithStats}, c.ids)
	return binary.BigEndian.AppendUint32(append(data, c.stats...), crc32.Checksum([]byte(c.stats), durable.Castagnoli)), err
}

func (c *content) decodeIDs(data []byte) (err error) {
	const lengthBytes, checksumBytes = 4, 4
	// A later version would have raised the format of the manifest or the log that names it.
	if len(data) < 1+lengthBytes+checksumBytes || data[0] != bitmapFileVersion && data[0] != idsWithStats {
		return errors.New("it does not start with its version")
	}
	bitmap := data[1:]
	if data[0] == idsWithStats {
		end, last := lengthBytes+int(binary.BigEndian.Uint32(bitmap))+checksumBytes, len(bitmap)-checksumBytes
		if end >= last || crc32.Checksum(bitmap[end:last], durable.Castagnoli) != binary.BigEndian.Uint32(bitmap[last:]) {
			return errors.New("its statistics fail their checksum")
		}
		bitmap, c.stats = bitmap[:end], string(bitmap[end:last])
	}
	if c.ids, err = delta.DecodeBitmap(bitmap); err == nil && int64(c.ids.GetCardinality()) != c.Rows {
		return errors.New("it has the IDs of another file")
	}
	return err
}

// OpenFile returns a file that a log record names, with all its rows live.
func (l *Lake) OpenFile(info FileInfo) (*File, error) {
	data, err := l.get(info.Name+".ids", 0, wholeObject)
	if err != nil {
		return nil, err
	}
	opened := &content{FileInfo: info}
	if err := opened.decodeIDs(data); err != nil {
		return nil, l.damaged(info.Name+".ids", err.Error())
	}
	l.noteWritten(opened)
	return &File{content: opened, live: opened.ids}, nil
}
