package shred

import (
	"math"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// withoutNaNKey names the metadata that lists the leaves of floats that have no NaN. A footer's bounds leave NaN out.
const withoutNaNKey = "tarn.without_nan"

type floatKind uint8

const (
	noFloat floatKind = iota
	singleFloat
	doubleFloat
)

func (l *Layout) floatKinds() []floatKind {
	kinds := make([]floatKind, l.leaves)
	var visit func(nodes []*node)
	visit = func(nodes []*node) {
		for _, n := range nodes {
			if visit(n.children); n.children == nil && n.form == parquet.Float {
				kinds[n.firstLeaf] = singleFloat
			} else if n.children == nil && n.form == parquet.Double {
				kinds[n.firstLeaf] = doubleFloat
			}
		}
	}
	visit(l.columns)
	return kinds
}

// writeLeaf may be called for several leaves at once.
func (w *Writer) writeLeaf(leaf int, cells []cell) error {
	if kind := w.floats[leaf]; kind != noFloat && hasNaN(kind, cells) {
		w.floats[leaf] = noFloat
	}
	_, err := w.parquet.ColumnWriters()[leaf].WriteRowValues(valuesOf(cells))
	return err
}

// hasNaN looks for bits that are above those of infinity, whatever their sign.
func hasNaN(kind floatKind, cells []cell) bool {
	mask, infinity := uint64(math.MaxInt64), math.Float64bits(math.Inf(1))
	if kind == singleFloat {
		mask, infinity = math.MaxInt32, uint64(math.Float32bits(float32(math.Inf(1))))
	}
	for i := range cells {
		if cells[i].bits&mask > infinity {
			return true
		}
	}
	return false
}

func (w *Writer) listWithoutNaN() string {
	var leaves []string
	for leaf, kind := range w.floats {
		if kind != noFloat {
			leaves = append(leaves, strconv.Itoa(leaf))
		}
	}
	return strings.Join(leaves, " ")
}

func readWithoutNaN(file *parquet.File) (leaves []int) {
	list, _ := file.Lookup(withoutNaNKey)
	for text := range strings.FieldsSeq(list) {
		leaf, _ := strconv.Atoi(text) // The file's checksum covers it.
		leaves = append(leaves, leaf)
	}
	return leaves
}

// Statistic sums up a column, or a field of a struct.
type Statistic struct {
	Label string
	// Fields is set for a struct, and the rest for any other.
	Fields []Statistic
	Type   *schema.Type
	Nulls  int64
	// Least and Most are values as a row has them, or nil if they are not known. For a type that is stored as text, they are that.
	Least, Most []byte
	IsText      bool
}

// Statistics sums up the first leaves that are in no list or map, of a file that has been closed.
func (w *Writer) Statistics(leaves int) []Statistic { return w.statisticsOf(w.layout.columns, &leaves) }

func (w *Writer) statisticsOf(nodes []*node, wanted *int) (all []Statistic) {
	for _, n := range nodes {
		if n.typ.Kind == schema.Struct {
			if fields := w.statisticsOf(n.children, wanted); fields != nil {
				all = append(all, Statistic{Label: n.label, Fields: fields})
			}
		} else if n.children == nil && *wanted > 0 {
			*wanted--
			all = append(all, w.statisticOf(n))
		}
	}
	return all
}

func (w *Writer) statisticOf(n *node) Statistic {
	s := Statistic{Label: n.label, Type: n.typ, IsText: n.form == asText}
	typ := n.stored
	isKnown := n.form != parquet.Float && n.form != parquet.Double || w.floats[n.firstLeaf] != noFloat
	var least, most parquet.Value
	for _, group := range w.parquet.File().Metadata().RowGroups {
		chunk := &group.Columns[n.firstLeaf].MetaData
		stats := &chunk.Statistics
		if s.Nulls += stats.NullCount; stats.NullCount == chunk.NumValues {
			continue
		} else if stats.MinValue == nil && !n.isText() || stats.MaxValue == nil {
			isKnown = false
			continue
		}
		if low := typ.Kind().Value(stats.MinValue); least.IsNull() || typ.Compare(low, least) < 0 {
			least = low
		}
		if high := typ.Kind().Value(stats.MaxValue); most.IsNull() || typ.Compare(high, most) > 0 {
			most = high
		}
	}
	if isKnown && !least.IsNull() {
		s.Least, s.Most = n.valueOf(least), n.valueOf(most)
	}
	return s
}

func (n *node) valueOf(stored parquet.Value) []byte {
	if n.isText() {
		return append([]byte{}, stored.ByteArray()...)
	}
	field, _ := n.appendField(nil, stored) // Only text can fail.
	return row.At(field, 0)
}
