package shred

import (
	"math"
	"testing"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/row"
)

func TestCellsAreTheLibrarysValues(t *testing.T) {
	text := []byte("sixteen letters.")
	for _, c := range []struct {
		form  form
		field []byte
		want  parquet.Value
	}{
		{parquet.Boolean, row.AppendBool(nil, true), parquet.BooleanValue(true)},
		{parquet.Boolean, row.AppendBool(nil, false), parquet.BooleanValue(false)},
		{parquet.Int32, row.AppendInt(nil, math.MinInt32), parquet.Int32Value(math.MinInt32)},
		{parquet.Int32, row.AppendInt(nil, math.MaxUint32), parquet.Int32Value(-1)},
		{parquet.Int64, row.AppendInt(nil, math.MinInt64), parquet.Int64Value(math.MinInt64)},
		{parquet.Float, row.AppendFloat(nil, -1.5), parquet.FloatValue(-1.5)},
		{parquet.Double, row.AppendDouble(nil, -1.5), parquet.DoubleValue(-1.5)},
		{parquet.ByteArray, row.AppendBytes(nil, text), parquet.ByteArrayValue(text)},
		{parquet.ByteArray, row.AppendBytes(nil, ""), parquet.ByteArrayValue([]byte{})},
		{parquet.FixedLenByteArray, row.AppendBytes(nil, text), parquet.FixedLenByteArrayValue(text)},
		{parquet.Int64, row.AppendNull(nil), parquet.NullValue()},
	} {
		for _, at := range [][3]int{{0, 1, 0}, {2 * maxNesting, 2*maxNesting + 1, maxLeaves}} {
			n := &node{form: c.form, defined: at[1], firstLeaf: at[2], endLeaf: at[2] + 1}
			s, want := shredder{leaves: make([][]cell, n.endLeaf)}, c.want.Level(at[0], at[1], at[2])
			if c.want.IsNull() {
				want = want.Level(at[0], at[1]-1, at[2])
			}
			s.add(n, row.At(c.field, 0), at[0])
			if got := valuesOf(s.leaves[n.firstLeaf])[0]; !parquet.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
	}
}
