package format

import (
	"math"
	"math/big"
	"strconv"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

var hugeLimit = new(big.Int).Exp(big.NewInt(10), big.NewInt(schema.HugeDigits), nil)

// rangeCheck refuses the values that readers of Arrow or Parquet would take for other values.
type rangeCheck struct {
	Writer
	format  string
	columns []schema.Field
	// nanoIntervals is set where the time of an interval is counted in nanoseconds.
	nanoIntervals bool
}

func (c *rangeCheck) Write(fields []byte) error {
	rest := fields
	for i := range c.columns {
		var value []byte
		value, rest = row.Next(rest)
		if t, unfit := c.firstUnfit(&c.columns[i].Type, value); t != nil {
			return fault.Bad(fault.StateOutOfRange, "column %q: %s cannot hold the %s value %s; cast the column to VARCHAR, or ask for another format",
				c.columns[i].Name, c.format, *t, row.AppendText(nil, t, unfit))
		}
	}
	return c.Writer.Write(fields)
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

// renamed returns columns under their unique names.
func renamed(columns []schema.Field) []schema.Field {
	unique := make([]schema.Field, len(columns))
	for i, name := range uniqueNames(columns) {
		unique[i] = schema.Field{Name: name, Type: withNamedTuples(columns[i].Type)}
	}
	return unique
}

// withNamedTuples calls the fields of a tuple v1, v2 and so on, as Arrow and Parquet have only structs.
func withNamedTuples(t schema.Type) schema.Type {
	fields := make([]schema.Field, len(t.Fields))
	for i, field := range t.Fields {
		if fields[i] = (schema.Field{Name: field.Name, Type: withNamedTuples(field.Type)}); field.Name == "" {
			fields[i].Name = "v" + strconv.Itoa(i+1)
		}
	}
	t.Fields = fields
	return t
}
