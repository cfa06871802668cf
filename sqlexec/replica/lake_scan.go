package replica

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/instance"
)

// lakeScan is a query of spans of the lake's files, in their order: a table's columns, and then the row ID.
type lakeScan struct {
	copied *tableCopy
	spans  []lake.Span
	runs   []*run
}

// run is spans of one layout that are read together.
type run struct {
	spans []lake.Span
	// cut is set if its one span is found by the range of its IDs, which spares DuckDB the other row groups.
	cut bool
	// bits has a 1 for each row that is skipped, and starts has each file's first bit, or nil if it skips none.
	bits   []byte
	starts []*int
}

// maxRuns is the number from which runs are no longer ended for the sake of speed, since each takes time to plan.
const maxRuns = 80

func newLakeScan(copied *tableCopy, spans []lake.Span) *lakeScan {
	scan, open := &lakeScan{copied: copied, spans: spans}, (*run)(nil)
	isPartial := func(span lake.Span) bool { return span.Count() < span.Rows }
	// Files that are wanted whole need no filter, and get runs of their own before and after all the others.
	firstPartial, lastPartial := slices.IndexFunc(spans, isPartial), -1
	for i, span := range spans {
		if isPartial(span) {
			lastPartial = i
		}
	}
	for i, span := range spans {
		cut := len(scan.runs) < maxRuns && isPartial(span) && span.Reach() <= span.Rows*7/8
		if open == nil || open.cut || cut || open.spans[0].Layout != span.Layout ||
			i == firstPartial || i == lastPartial+1 || int64(8*len(open.bits))+span.Rows > maxBranchBits {
			open = &run{cut: cut}
			scan.runs = append(scan.runs, open)
		}
		open.add(span)
	}
	return scan
}

func (r *run) add(span lake.Span) {
	r.spans, r.starts = append(r.spans, span), append(r.starts, nil)
	if span.Count() == span.Rows {
		return
	}
	if skipped := span.Skipped(r.cut); !skipped.IsEmpty() {
		start := 8 * len(r.bits)
		r.starts[len(r.starts)-1], r.bits = &start, append(r.bits, make([]byte, (span.Rows+7)/8)...)
		setBits(r.bits[start/8:], skipped, 0)
	}
}

// setBits sets the bit of each number less first, in the order of DuckDB's BIT.
func setBits(bits []byte, numbers *roaring64.Bitmap, first uint64) {
	batch, each := make([]uint64, 1024), numbers.ManyIterator()
	for n := each.NextMany(batch); n > 0; n = each.NextMany(batch) {
		for _, number := range batch[:n] {
			bits[(number-first)/8] |= 0x80 >> ((number - first) % 8)
		}
	}
}

// queries spells one for each run. DuckDB moves no filter that can fail below a select list, so such a filter
// meets no dead row. A footer's statistics leave out NaN, so those of floats must not be trusted.
func (scan *lakeScan) queries(paths map[string]string) (queries []string) {
	for _, r := range scan.runs {
		files := make([]string, len(r.spans))
		for i, span := range r.spans {
			files[i] = paths[span.Name]
		}
		source := "read_parquet(" + instance.ListLiteral("VARCHAR", files) +
			", hive_partitioning = false, can_have_nan = true) AS stored(" + aliasesOf(scan.copied.table, r.spans[0].Layout) + ")"
		var conditions []string
		if r.cut {
			conditions = append(conditions, fmt.Sprintf("%s BETWEEN %d AND %d", rowID, r.spans[0].First, r.spans[0].Last))
		}
		if r.bits != nil {
			const form = "get_bit(from_base64('%s')::BIT, (%s[file_index::BIGINT + 1] + file_row_number)::INTEGER) " +
				"IS DISTINCT FROM 1"
			bits, starts := base64.StdEncoding.EncodeToString(r.bits), instance.ListLiteral("BIGINT", r.starts)
			conditions = append(conditions, fmt.Sprintf(form, bits, starts))
		}
		if conditions != nil {
			source = "(FROM " + source + " WHERE " + strings.Join(conditions, " AND ") + ")"
		}
		columns := lakeColumns(scan.copied.table, r.spans[0].Layout)
		queries = append(queries, fmt.Sprintf("SELECT %s, %s FROM %s", columns, rowID, source))
	}
	return queries
}

func unionAll(table *schema.Table, queries []string) string {
	if len(queries) == 0 {
		return noRows(table)
	}
	return strings.Join(queries, " UNION ALL ")
}

// withLakeFiles lends use the paths of the scans' files. It returns ErrRetry if one of the tables turns out to need
// its copy. DuckDB checks no checksum, so the files are verified first.
func (r *Replica) withLakeFiles(ctx context.Context, scans []*lakeScan, use func(map[string]string) error) error {
	var spans []lake.Span
	for _, scan := range scans {
		spans = append(spans, scan.spans...)
	}
	paths, release, err := r.spans.Pin(ctx, spans)
	if err != nil {
		return err
	}
	defer release()
	var cause *duck.Error
	if err = use(paths); !errors.As(err, &cause) {
		return err
	}
	for _, scan := range scans {
		if strings.Contains(cause.Message, fmt.Sprintf(unreadable, scan.copied.table.ID)) {
			scan.copied.needsCopy.Store(true)
			return instance.ErrRetry
		}
	}
	for _, span := range spans {
		if path := paths[span.Name]; strings.Contains(cause.Message, path) {
			if damage := r.spans.Verify([]lake.Span{span}); damage != nil {
				return damage
			}
			cause.Message = strings.ReplaceAll(cause.Message, path, "a file of the lake")
		}
	}
	return err
}
