package shred

import (
	"slices"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// sizesKey names the metadata that lists the bytes of each row group's values. Dense pages do not show them.
const sizesKey = "tarn.group_bytes"

// Group is a row group of a file.
type Group struct {
	parquet.RowGroup
	// Bytes is about what its values take in memory.
	Bytes int64
	// coded says which leaves have a dictionary. It is nil unless all pages are as a dense Writer would start them.
	coded []bool
	// withoutNaN lists the leaves of floats of which that is known.
	withoutNaN []int
}

// Groups lists a file's row groups.
func Groups(file *parquet.File) []Group {
	list, _ := file.Lookup(sizesKey)
	withoutNaN := readWithoutNaN(file)
	noted, groups := strings.Fields(list), make([]Group, len(file.RowGroups()))
	for i, stored := range file.Metadata().RowGroups {
		group := Group{RowGroup: file.RowGroups()[i], coded: codedLeaves(stored.Columns), withoutNaN: withoutNaN}
		for column := range stored.Columns {
			chunk := &stored.Columns[column].MetaData
			group.Bytes += max(chunk.TotalUncompressedSize, chunk.SizeStatistics.UnencodedByteArrayDataBytes)
		}
		if len(noted) == len(groups) {
			bytes, _ := strconv.ParseInt(noted[i], 10, 64) // The file's checksum covers it.
			group.Bytes = max(group.Bytes, bytes)
		}
		groups[i] = group
	}
	return groups
}

// codedLeaves asks all that the library does before it copies a chunk. Any other it would encode anew, in pieces
// that ignore the ends of rows, which loses elements of lists.
func codedLeaves(chunks []format.ColumnChunk) (coded []bool) {
	for i := range chunks {
		chunk := &chunks[i].MetaData
		hasDictionary := slices.ContainsFunc(chunk.EncodingStats, func(pages format.PageEncodingStats) bool { return pages.PageType == format.DictionaryPage })
		wanted := format.Plain
		if chunk.Type == format.Int32 || chunk.Type == format.Int64 {
			wanted = format.DeltaBinaryPacked
		} else if hasDictionary {
			wanted = format.RLEDictionary
		}
		differs := func(pages format.PageEncodingStats) bool {
			return pages.PageType != format.DictionaryPage && (pages.PageType != format.DataPageV2 || pages.Encoding != wanted)
		}
		hasIndexes := chunks[i].ColumnIndexOffset != 0 && chunks[i].OffsetIndexOffset != 0
		if !hasIndexes || chunk.Codec != format.Snappy || len(chunk.EncodingStats) == 0 || slices.ContainsFunc(chunk.EncodingStats, differs) {
			return nil
		}
		coded = append(coded, hasDictionary)
	}
	return coded
}

// CanJoin reports whether a dense Writer can copy both groups into one file.
func (g Group) CanJoin(other Group) bool { return g.coded != nil && slices.Equal(g.coded, other.coded) }
