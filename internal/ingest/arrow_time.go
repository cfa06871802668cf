package ingest

import (
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

const microsPerDay = 86_400_000_000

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
		if isTimestamp(t.Kind) {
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

// toMicros truncates nanoseconds towards zero, as DuckDB does.
func toMicros(ticks int64, unit arrow.TimeUnit) (micros int64, fits bool) {
	switch unit {
	case arrow.Second:
		return ticks * 1e6, ticks >= math.MinInt64/1_000_000 && ticks <= math.MaxInt64/1_000_000
	case arrow.Millisecond:
		return ticks * 1e3, ticks >= math.MinInt64/1000 && ticks <= math.MaxInt64/1000
	case arrow.Microsecond:
		return ticks, true
	}
	return ticks / 1000, true
}

func errTicksOutOfRange(ticks int64, unit any, t *schema.Type) error {
	return errMisfit(fmt.Sprint(ticks, " ", unit), t, outOfRange)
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
		micros, fits := toMicros(ticks, unit)
		if !fits || micros < row.EarliestTimestamp {
			return nil, errTicksOutOfRange(ticks, unit, t)
		}
		return row.AppendInt(dst, micros), nil
	}
}

func clockConverter[T ~int32 | ~int64](values []T, unit arrow.TimeUnit, t *schema.Type) converter {
	return func(dst []byte, index int) ([]byte, error) {
		ticks := int64(values[index])
		micros, fits := toMicros(ticks, unit)
		if !fits || ticks < 0 || micros > microsPerDay {
			return nil, errTicksOutOfRange(ticks, unit, t)
		}
		return row.AppendInt(dst, micros), nil
	}
}

func durationConverter[T ~int64](values []T, unit arrow.TimeUnit, t *schema.Type) converter {
	return func(dst []byte, index int) ([]byte, error) {
		micros, fits := toMicros(int64(values[index]), unit)
		if !fits {
			return nil, errTicksOutOfRange(int64(values[index]), unit, t)
		}
		return row.AppendInterval(dst, 0, 0, micros), nil
	}
}
