package ingest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"tarn/internal/base/arrowmeta"
)

// readArrowFile starts from the footer, because only that is sure to hold the schema and to say
// which messages count. It reads those as a stream, so that both forms pass the same checks.
func readArrowFile(file *io.SectionReader, sink batchSink) error {
	footer, err := readFooter(file, file.Size())
	if err != nil {
		return err
	}
	stream, err := fileAsStream(file, file.Size(), footer)
	if err != nil {
		return err
	}
	return readArrowStream(stream, sink)
}

func readFooter(file io.ReaderAt, size int64) ([]byte, error) {
	var trailer [4 + len(arrowFileMagic)]byte
	end := size - int64(len(trailer))
	if end >= 0 {
		if _, err := file.ReadAt(trailer[:], end); err != nil {
			return nil, fmt.Errorf("read the spooled Arrow file: %w", err)
		}
	}
	length := int64(binary.LittleEndian.Uint32(trailer[:]))
	if string(trailer[4:]) != arrowFileMagic || length > min(end, maxMetadataBytes) {
		return nil, errMalformedArrow("the file has no footer: it was cut short, or its writer was not closed")
	}
	footer := make([]byte, length)
	if _, err := file.ReadAt(footer, end-length); err != nil {
		return nil, fmt.Errorf("read the spooled Arrow file: %w", err)
	}
	return footer, nil
}

func fileAsStream(file io.ReaderAt, size int64, footer []byte) (_ io.Reader, err error) {
	defer catchMalformed(&err)
	const blockWidth = 24
	root := arrowmeta.Root(footer)
	parts := []io.Reader{bytes.NewReader(schemaMessage(root.Child(arrowmeta.FooterSchema)))}
	unclaimed := size
	blocks := slices.Concat(root.Vector(arrowmeta.FooterDictionaries, blockWidth),
		root.Vector(arrowmeta.FooterBatches, blockWidth))
	for block := range slices.Chunk(blocks, blockWidth) {
		start := leadingInt64(block)
		length := int64(binary.LittleEndian.Uint32(block[8:])) + leadingInt64(block[16:])
		if start < 0 || length <= 0 || length > min(size-start, unclaimed) {
			return nil, errMalformedArrow("the footer names a batch that is not in the file")
		}
		unclaimed -= length
		parts = append(parts, io.NewSectionReader(file, start, length))
	}
	endOfStream := make([]byte, 4)
	return io.MultiReader(append(parts, bytes.NewReader(endOfStream))...), nil
}

// schemaMessage frames a footer's schema as a message. Offsets in a flatbuffer are relative, so
// the footer's bytes stay valid behind a Message table that points into them.
func schemaMessage(footerSchema arrowmeta.Table) []byte {
	const headerPos, prefixBytes = 20, 32
	prefix := [prefixBytes]byte{
		16, 0, 0, 0, // The root table is at 16.
		10, 0, 12, 0, 8, 0, 10, 0, 4, 0, 0, 0, // Its vtable: two sizes, then where version, type and header are.
		12, 0, 0, 0, // The root table: how far back its vtable is,
		0, 0, 0, 0, // the offset of the header,
		byte(ipc.MetadataV5), 0, byte(ipc.MessageSchema), // the version and the header's type.
	}
	binary.LittleEndian.PutUint32(prefix[headerPos:], prefixBytes-headerPos+uint32(footerSchema.Pos))
	length := binary.LittleEndian.AppendUint32(nil, uint32(prefixBytes+len(footerSchema.Bytes)))
	return slices.Concat(length, prefix[:], footerSchema.Bytes)
}
