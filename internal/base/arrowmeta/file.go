package arrowmeta

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// FileStart is the signature of the file form, which ends with fileMagic.
const FileStart, fileMagic = "ARROW1\x00\x00", "ARROW1"

func readFooter(file io.ReaderAt, size int64) ([]byte, error) {
	var trailer [4 + len(fileMagic)]byte
	end := size - int64(len(trailer))
	if end >= 0 {
		if _, err := file.ReadAt(trailer[:], end); err != nil {
			return nil, fmt.Errorf("read the spooled Arrow file: %w", err)
		}
	}
	length := int64(binary.LittleEndian.Uint32(trailer[:]))
	if string(trailer[4:]) != fileMagic || length > min(end, maxMetadataBytes) {
		return nil, Malformed("the file has no footer: it was cut short, or its writer was not closed")
	}
	footer := make([]byte, length)
	if _, err := file.ReadAt(footer, end-length); err != nil {
		return nil, fmt.Errorf("read the spooled Arrow file: %w", err)
	}
	return footer, nil
}

// FileAsStream starts from the footer, because only that is sure to hold the schema and to say which
// messages count. It returns those as a stream, so that both forms pass the same checks.
func FileAsStream(file *io.SectionReader) (_ io.Reader, err error) {
	size := file.Size()
	footer, err := readFooter(file, size)
	if err != nil {
		return nil, err
	}
	defer catchMalformed(&err)
	const blockWidth = 24
	root := rootOf(footer)
	parts := []io.Reader{bytes.NewReader(schemaMessage(root.child(footerSchema)))}
	unclaimed := size
	blocks := slices.Concat(root.vector(footerDictionaries, blockWidth),
		root.vector(footerBatches, blockWidth))
	for block := range slices.Chunk(blocks, blockWidth) {
		start := leadingInt64(block)
		length := int64(binary.LittleEndian.Uint32(block[8:])) + leadingInt64(block[16:])
		if start < 0 || length <= 0 || length > min(size-start, unclaimed) {
			return nil, Malformed("the footer names a batch that is not in the file")
		}
		unclaimed -= length
		parts = append(parts, io.NewSectionReader(file, start, length))
	}
	endOfStream := make([]byte, 4)
	return io.MultiReader(append(parts, bytes.NewReader(endOfStream))...), nil
}

// schemaMessage frames a footer's schema as a message. Offsets in a flatbuffer are relative, so
// the footer's bytes stay valid behind a Message table that points into them.
func schemaMessage(schema table) []byte {
	const headerPos, prefixBytes = 20, 32
	prefix := [prefixBytes]byte{
		16, 0, 0, 0, // The root table is at 16.
		10, 0, 12, 0, 8, 0, 10, 0, 4, 0, 0, 0, // Its vtable: two sizes, then where version, type and header are.
		12, 0, 0, 0, // The root table: how far back its vtable is,
		0, 0, 0, 0, // the offset of the header,
		metadataV5, 0, headerSchema, // the version and the header's type.
	}
	binary.LittleEndian.PutUint32(prefix[headerPos:], prefixBytes-headerPos+uint32(schema.Pos))
	length := binary.LittleEndian.AppendUint32(nil, uint32(prefixBytes+len(schema.Bytes)))
	return slices.Concat(length, prefix[:], schema.Bytes)
}
