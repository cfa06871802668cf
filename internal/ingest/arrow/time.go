package arrow

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

// timeConverter returns nil unless values holds dates, times, timestamps, durations or intervals.
func timeConverter(values arrow.Array, natural, t *schema.Type) converter {
	var convert converter
	switch values := values.(type) {
	case *array.Date32:
		convert = dateConverter(values.Values(), t)
	case *array.Date64:
		// It should hold whole days, but some writers leave a time of day in it.
		timestamp := &schema.Type{Kind: schema.Timestamp}
		convert = timestampConverter(values.Values(), arrow.Millisecond, t)
		if parse.IsTimestamp(t.Kind) {
			return convert
		}
		convert = cast(convert, timestamp, natural)
	case *array.Timestamp:
		convert = timestampConverter(values.Values(), timeUnit(values), t)
	case *array.Time32:
		convert = clockConverter(values.Values(), timeUnit(values), t)
	case *array.Time64:
		convert = clockConverter(values.Values(), timeUnit(values), t)
	case *array.Duration:
		convert = durationConverter(values.Values(), timeUnit(values), t)
	case *array.MonthInterval:
		convert = func(dst []byte, index int) ([]byte, error) {
			return row.AppendInterval(dst, int32(values.Value(index)), 0, 0), nil
		}
	case *array.DayTimeInterval:
		convert = func(dst []byte, index int) ([]byte, error) {
			value := values.Value(index)
			return row.AppendInterval(dst, 0, value.Days, 1000*int64(value.Milliseconds)), nil
		}
	case *array.MonthDayNanoInterval:
		convert = func(dst []byte, index int) ([]byte, error) {
			value := values.Value(index)
			return row.AppendInterval(dst, value.Months, value.Days, value.Nanoseconds/1000), nil
		}
	default:
		return nil
	}
	return cast(convert, natural, t)
}

func timeUnit(values arrow.Array) arrow.TimeUnit {
	return values.DataType().(arrow.TemporalWithUnit).TimeUnit()
}

func errTicksOutOfRange(ticks int64, unit any, t *schema.Type) error {
	return parse.Misfit(fmt.Sprint(ticks, " ", unit), t, outOfRange)
}

func dateConverter(values []arrow.Date32, t *schema.Type) converter {
	return func(dst []byte, index int) ([]byte, error) {
		days := int64(values[index])
		if days < -row.InfiniteDate {
			return nil, errTicksOutOfRange(days, "days", t)
		}
		return row.AppendInt(dst, days), nil
	}
}

// timestampConverter needs no zone: Arrow counts a zoned timestamp in UTC.
func timestampConverter[T ~int64](values []T, unit arrow.TimeUnit, t *schema.Type) converter {
	return func(dst []byte, index int) ([]byte, error) {
		ticks := int64(values[index])
		if ticks == row.InfiniteTimestamp || ticks == -row.InfiniteTimestamp {
			return row.AppendInt(dst, ticks), nil
		}
		micros, fits := parse.ToMicros(ticks, unit)
		if !fits || micros < row.EarliestTimestamp {
			return nil, errTicksOutOfRange(ticks, unit, t)
		}
		return row.AppendInt(dst, micros), nil
	}
}

func clockConverter[T ~int32 | ~int64](values []T, unit arrow.TimeUnit, t *schema.Type) converter {
	return func(dst []byte, index int) ([]byte, error) {
		ticks := int64(values[index])
		micros, fits := parse.ToMicros(ticks, unit)
		if !fits || ticks < 0 || micros > row.MicrosPerDay {
			return nil, errTicksOutOfRange(ticks, unit, t)
		}
		return row.AppendInt(dst, micros), nil
	}
}

func durationConverter[T ~int64](values []T, unit arrow.TimeUnit, t *schema.Type) converter {
	return func(dst []byte, index int) ([]byte, error) {
		micros, fits := parse.ToMicros(int64(values[index]), unit)
		if !fits {
			return nil, errTicksOutOfRange(int64(values[index]), unit, t)
		}
		return row.AppendInterval(dst, 0, 0, micros), nil
	}
}

// int96Converter reads nanoseconds of the day and a Julian day.
func int96Converter(bytesAt func(int) []byte, t *schema.Type) converter {
	const unixEpochDay, mostDays = 2_440_588, math.MaxInt64/row.MicrosPerDay - 1
	return func(dst []byte, index int) ([]byte, error) {
		value := bytesAt(index)
		nanos := int64(binary.LittleEndian.Uint64(value))
		julianDay := int64(int32(binary.LittleEndian.Uint32(value[8:]))) + nanos/(1000*row.MicrosPerDay)
		days := julianDay - unixEpochDay
		// From the year 287,000 on, Spark's Julian microseconds overflow into a negative day. The
		// same overflow here brings them back.
		micros := days*row.MicrosPerDay + nanos/1000%row.MicrosPerDay
		if days >= mostDays || julianDay < -mostDays || micros < row.EarliestTimestamp {
			return nil, errTicksOutOfRange(days, "days", t)
		}
		return row.AppendInt(dst, micros), nil
	}
}

// packedIntervalConverter reads months, days and milliseconds.
func packedIntervalConverter(bytesAt func(int) []byte) converter {
	return func(dst []byte, index int) ([]byte, error) {
		value, order := bytesAt(index), binary.LittleEndian
		months, days, millis := order.Uint32(value), order.Uint32(value[4:]), order.Uint32(value[8:])
		return row.AppendInterval(dst, int32(months), int32(days), 1000*int64(millis)), nil
	}
}
