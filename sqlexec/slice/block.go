package slice

import (
	"context"
	"math/bits"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/internal/base/column"
	"tarn/internal/base/schema"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// block is rows on their way into slices.
type block struct {
	ids []int64
	// values is by the fields' IDs.
	values [maxFields][]int64
}

// selection says what a batch has for some fields: the columns at positions, then the hashes of the fields that
// have a shortcut, and last the row IDs.
type selection struct {
	fields    []*Field
	positions []int
	shortcuts map[*Field]shortcut
}

func newSelection(fields []*Field, shortcuts map[*Field]shortcut) *selection {
	s := &selection{fields: fields, shortcuts: shortcuts}
	for _, f := range fields {
		if shortcuts[f] == nil {
			s.positions = append(s.positions, f.positions...)
		}
	}
	slices.Sort(s.positions)
	s.positions = slices.Compact(s.positions)
	return s
}

// selectIn returns a selection for the batches of a query, which is for the session's transaction only.
func (j *load) selectIn(ctx context.Context, session *instance.Session,
	fields Fields) (_ *selection, query string, err error) {
	t, shortcuts := j.table, map[*Field]shortcut{}
	var columns, hashes []string
	for _, f := range t.fieldsIn(fields & j.fewTexts) {
		if shortcuts[f], err = t.findShortcut(ctx, session, f); err != nil {
			return nil, "", err
		} else if j.sharedGrowth() > j.room {
			return nil, "", ErrNoRoom
		} else if shortcuts[f] != nil {
			hashes = append(hashes, "hash("+t.columnOf(f)+")")
		}
	}
	s := newSelection(t.fieldsIn(fields), shortcuts)
	for _, position := range s.positions {
		columns = append(columns, schema.Quote(t.Definition.Columns[position].Name))
	}
	list := strings.Join(slices.Concat(columns, hashes, []string{schema.RowIDColumn}), ", ")
	return s, "SELECT " + list + " FROM " + replica.Rows(t.Definition), nil
}

func (t *Table) columnOf(f *Field) string {
	return schema.Quote(t.Definition.Columns[f.positions[0]].Name)
}

func (b *block) encode(batch column.Batch, from *selection) error {
	b.ids = append(b.ids[:0], arrow.GetData[int64](batch[len(batch)-1].Data)...)
	var vectors []*column.Vector
	hashes := batch[len(from.positions):]
	for _, f := range from.fields {
		if cap(b.values[f.ID]) < len(b.ids) {
			// Fields that began alike in their pages would push each other out of the cache, row after row.
			const cacheLine = 8
			b.values[f.ID] = make([]int64, (1+f.ID)*cacheLine+len(b.ids))[(1+f.ID)*cacheLine:]
		}
		b.values[f.ID], vectors = b.values[f.ID][:len(b.ids)], vectors[:0]
		if shortcut := from.shortcuts[f]; shortcut != nil {
			if err := shortcut.encode(b.values[f.ID], arrow.GetData[uint64](hashes[0].Data)); err != nil {
				return err
			}
			hashes = hashes[1:]
			continue
		}
		for _, position := range f.positions {
			vectors = append(vectors, &batch[slices.Index(from.positions, position)])
		}
		f.encode(b.values[f.ID], vectors)
	}
	return nil
}

// appendRow appends a row as slice.pending has it.
func (b *block) appendRow(dst []int64, row int, fields Fields) []int64 {
	start, rest := len(dst), uint64(fields)
	width := 1 + bits.OnesCount64(rest)
	dst = slices.Grow(dst, width)[:start+width]
	dst[start] = b.ids[row]
	for i, values := 0, dst[start+1:]; i < len(values); i, rest = i+1, rest&(rest-1) {
		values[i] = b.values[bits.TrailingZeros64(rest)%maxFields][row]
	}
	return dst
}
