package parquetmeta

import (
	"fmt"
	"hash/crc32"
	"io"
)

// Field numbers in parquet.thrift.
const (
	chunkMetadata                          = 3
	chunkValues, chunkBytes                = 5, 7
	chunkDataOffset, chunkDictionaryOffset = 9, 11
	pageStoredBytes, pageChecksum          = 3, 4
)

// chunk is the bytes of one column in one row group.
type chunk struct{ start, end int64 }

// VerifyPages reads all of a file whose writer gave its pages checksums, and refuses it if one fails.
func (f *Footer) VerifyPages(file *io.SectionReader) error {
	chunks := f.chunks()
	if len(chunks) == 0 || !hasChecksums(file, chunks[0]) {
		return nil
	}
	buffer := make([]byte, min(file.Size(), 256<<10))
	for _, c := range chunks {
		for at := c.start; at < c.end; {
			p, err := readPageHeader(file, at)
			if err != nil {
				return err
			}
			if p.hasChecksum {
				sum := crc32.NewIEEE()
				if _, err := io.CopyBuffer(sum, io.NewSectionReader(file, p.start, p.end-p.start), buffer); err != nil {
					return fmt.Errorf("read a Parquet page: %w", err)
				}
				if sum.Sum32() != p.checksum {
					return Malformed(fmt.Sprintf("the page at byte %d fails its checksum; write the file again", at))
				}
			}
			at = p.end
		}
	}
	return nil
}

// hasChecksums looks at two pages, since the first may be a dictionary, which some writers leave without.
func hasChecksums(file *io.SectionReader, first chunk) bool {
	p, err := readPageHeader(file, first.start)
	if err == nil && !p.hasChecksum && p.end < first.end {
		p, err = readPageHeader(file, p.end)
	}
	return err == nil && p.hasChecksum
}

// chunks leaves out those without values, to which some writers give no place.
func (f *Footer) chunks() (chunks []chunk) {
	w := &thriftWalk{rest: f.Thrift}
	within := func(list int16, visit func(int16, byte) bool) func(int16, byte) bool {
		return func(id int16, kind byte) bool {
			if id != list || kind != thriftList {
				return false
			}
			w.structs(visit, func() {})
			return true
		}
	}
	w.fields(0, within(fileRowGroups, within(groupColumns, func(id int16, kind byte) bool {
		if id != chunkMetadata || kind != thriftStruct {
			return false
		}
		var numbers [chunkDictionaryOffset + 1]int64
		w.fields(0, func(id int16, kind byte) bool {
			isWanted := kind == thriftInt64 && id >= 0 && int(id) < len(numbers)
			if isWanted {
				numbers[id] = w.signed()
			}
			return isWanted
		})
		start := numbers[chunkDataOffset]
		if dictionary := numbers[chunkDictionaryOffset]; dictionary > 0 && dictionary < start {
			start = dictionary
		}
		if numbers[chunkValues] > 0 {
			chunks = append(chunks, chunk{start, start + numbers[chunkBytes]})
		}
		return true
	})))
	return chunks
}

// page is the bytes that follow a page's header.
type page struct {
	start, end  int64
	checksum    uint32
	hasChecksum bool
}

// maxHeaderBytes leaves room for statistics, which can hold whole values.
const maxHeaderBytes = 16 << 20

// readPageHeader reads more and more, since a header does not say how long it is.
func readPageHeader(file *io.SectionReader, at int64) (page, error) {
	for size := int64(256); at >= 0 && at < file.Size() && size <= maxHeaderBytes; size *= 16 {
		header := make([]byte, min(size, file.Size()-at))
		if _, err := file.ReadAt(header, at); err != nil {
			return page{}, fmt.Errorf("read a Parquet page: %w", err)
		}
		var p page
		w, length := &thriftWalk{rest: header}, int64(-1)
		w.fields(0, func(id int16, kind byte) bool {
			switch {
			case id == pageStoredBytes && kind == thriftInt32:
				length = int64(int32(w.signed()))
			case id == pageChecksum && kind == thriftInt32:
				p.checksum, p.hasChecksum = uint32(w.signed()), true
			default:
				return false
			}
			return true
		})
		p.start = at + int64(len(header)-len(w.rest))
		if p.end = p.start + length; w.err == nil && length >= 0 && p.end <= file.Size() {
			return p, nil
		}
	}
	return page{}, Malformed(fmt.Sprintf("the page at byte %d has no sound header", at))
}
