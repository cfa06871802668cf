package format

import (
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

var hugeLimit = new(big.Int).Exp(big.NewInt(10), big.NewInt(schema.HugeDigits), nil)

// rangeCheck refuses the values that readers of Arrow or Parquet would take for other values.
type rangeCheck struct {
	format  string
	columns []schema.Field
	// nanoIntervals is set where the time of an interval is counted in nanoseconds.
	nanoIntervals bool
}

func (c *rangeCheck) checkRow(rest []byte) error {
	for i := range c.columns {
		var value []byte
		value, rest = row.Next(rest)
		if t, unfit := c.firstUnfit(&c.columns[i].Type, value); t != nil {
			return fault.Bad(fault.StateOutOfRange, "column %q: %s cannot hold the %s value %s; cast the column to VARCHAR, or ask for another format",
				c.columns[i].Name, c.format, *t, row.AppendText(nil, t, unfit))
		}
	}
	return nil
}

// passes reports whether all of a batch without nested columns fits.
func (c *rangeCheck) passes(batch column.Batch) bool {
	var field []byte
	for i := range batch {
		v := &batch[i]
		switch kind := v.Type.Kind; kind.Family() {
		case schema.SignedFamily, schema.UnsignedFamily:
			if kind.Traits().Width < 16 {
				continue
			}
		case schema.BooleanFamily, schema.FloatFamily, schema.TextFamily, schema.JSONFamily, schema.BlobFamily, schema.DecimalFamily, schema.UUIDFamily:
			continue
		case schema.DateFamily:
			if allWithin[int32](v, row.InfiniteDate-1) {
				continue
			}
		case schema.TimestampFamily:
			if allWithin[int64](v, row.InfiniteTimestamp-1) {
				continue
			}
		}
		for slot := range v.Len {
			if field = v.AppendField(field[:0], slot); !v.IsNull(slot) && !c.fits(v.Type.Kind, row.At(field, 0)) {
				return false
			}
		}
	}
	return true
}

// allWithin may be wrong to say no, since it also looks at what lies under a NULL.
func allWithin[T int32 | int64](v *column.Vector, limit int64) bool {
	for _, value := range arrow.GetData[T](v.Data) {
		if !within(int64(value), limit) {
			return false
		}
	}
	return true
}

func (c *rangeCheck) firstUnfit(t *schema.Type, value []byte) (*schema.Type, []byte) {
	if !t.Kind.IsNested() {
		if value == nil || c.fits(t.Kind, value) {
			return nil, nil
		}
		return t, value
	}
	for i := 0; len(value) > 0; i++ {
		var part []byte
		part, value = row.Next(value)
		if t, unfit := c.firstUnfit(&t.Fields[i%len(t.Fields)].Type, part); t != nil {
			return t, unfit
		}
	}
	return nil, nil
}

func (c *rangeCheck) fits(kind schema.Kind, value []byte) bool {
	switch kind.Family() {
	case schema.SignedFamily, schema.UnsignedFamily:
		return len(value) < 16 || row.Big(value).CmpAbs(hugeLimit) < 0
	case schema.DateFamily:
		return within(row.Int(value), row.InfiniteDate-1)
	case schema.TimestampFamily:
		return within(row.Int(value), row.InfiniteTimestamp-1)
	case schema.TimeFamily:
		return row.Int(value) < row.MicrosPerDay
	case schema.IntervalFamily:
		_, _, micros := row.Interval(value)
		return !c.nanoIntervals || within(micros, math.MaxInt64/column.NanosPerMicro)
	}
	return true
}

func within(value, limit int64) bool { return value >= -limit && value <= limit }
