package lake

import (
	"cmp"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Span is some of the live rows of one file, and at least one. It is immutable.
type Span struct {
	*File
	IDs *roaring64.Bitmap
	// First and Last are the least and the greatest of the IDs.
	First, Last uint64
}

func newSpan(file *File, ids *roaring64.Bitmap) Span {
	return Span{file, ids, ids.Minimum(), ids.Maximum()}
}

func byFirst(a, b Span) int { return cmp.Compare(a.First, b.First) }

// Spans returns the table's rows that are wanted, with a span for each file, in the order of their first IDs.
func (t *Table) Spans(wanted *roaring64.Bitmap) (spans []Span) {
	for _, file := range t.Files {
		if file.Tombstones == 0 && file.live.Intersects(wanted) {
			spans = append(spans, newSpan(file, roaring64.And(file.live, wanted)))
		}
	}
	slices.SortFunc(spans, byFirst)
	return spans
}

// maxSplits bounds how often files are opened again for the sake of order.
const maxSplits = 32

// InOrder splits the spans of files whose IDs interleave, as compaction leaves them, so that all IDs ascend.
// If they interleave as finely as those of concurrent loads do, it returns them as they are.
func InOrder(spans []Span) []Span {
	var ordered []Span
	for rest := slices.Clone(spans); len(rest) > 0; {
		if len(ordered)+len(rest) > len(spans)+maxSplits {
			return spans
		}
		front := rest[0]
		if rest = rest[1:]; len(rest) > 0 && rest[0].First < front.Last {
			back := front.between(rest[0].First, front.Last)
			front = front.between(front.First, rest[0].First)
			place, _ := slices.BinarySearchFunc(rest, back, byFirst)
			rest = slices.Insert(rest, place, back)
		}
		ordered = append(ordered, front)
	}
	return ordered
}

func (s Span) between(first, last uint64) Span { return newSpan(s.File, within(s.IDs, first, last)) }

// within returns the IDs from first up to and including last.
func within(ids *roaring64.Bitmap, first, last uint64) *roaring64.Bitmap {
	kept := ids.Clone()
	kept.RemoveRange(0, first)
	kept.RemoveRange(last+1, max(last, ids.Maximum())+1)
	return kept
}

// Count returns the number of the span's rows.
func (s Span) Count() int64 { return int64(s.IDs.GetCardinality()) }

// Reach counts the file's rows from First to Last, whether or not the span has them.
func (s Span) Reach() int64 { return int64(s.ids.Rank(s.Last)-s.ids.Rank(s.First)) + 1 }

// Skipped returns the positions of the file's rows that the span lacks. If inReach is set, it leaves out
// those before First and after Last.
func (s Span) Skipped(inReach bool) *roaring64.Bitmap {
	skipped := roaring64.AndNot(s.ids, s.IDs)
	if skipped.IsEmpty() {
		return skipped
	}
	if inReach {
		skipped = within(skipped, s.First, s.Last)
	}
	return (&File{content: s.content, live: roaring64.AndNot(s.ids, skipped)}).deletedPositions()
}

// groupSize measures a row group. Its bytes are those of the values, without compression.
type groupSize struct{ rows, bytes int64 }

// groupSizes gives a file whose footer has not been read as one group of the file's size.
func (c *content) groupSizes() []groupSize {
	if measured := c.groups.Load(); measured != nil {
		return *measured
	}
	return []groupSize{{c.Rows, c.Bytes}}
}

// LargeRowBytes estimates the size of the rows that take over rowBytes each. It reads no file, and may be
// too low for one that SpanReader.Front has not seen.
func (t *Table) LargeRowBytes(rowBytes int64) (total int64) {
	for _, file := range t.Files {
		for _, group := range file.groupSizes() {
			if file.Tombstones == 0 && group.bytes > rowBytes*group.rows {
				total += group.bytes * file.liveRows() / file.Rows
			}
		}
	}
	return total
}

// front returns how many of the span's first rows fit in maxRows and maxBytes, and their size.
func (s Span) front(maxRows, maxBytes int64) (rows, bytes int64) {
	var position int64
	for _, group := range s.groupSizes() {
		position += group.rows
		// A row's position is the rank of its ID (L2).
		last, err := s.ids.Select(uint64(position - 1))
		if err != nil {
			last = math.MaxUint64
		}
		rowBytes, wanted := group.bytes/max(group.rows, 1)+1, int64(s.IDs.Rank(last))-rows
		taken := max(0, min(wanted, maxRows-rows, (maxBytes-bytes)/rowBytes))
		if rows, bytes = rows+taken, bytes+taken*rowBytes; taken < wanted {
			break
		}
	}
	return rows, bytes
}
