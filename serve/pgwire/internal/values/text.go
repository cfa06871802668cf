package values

import (
	"bytes"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86_400
)

// appendText writes a value as PostgreSQL does with DateStyle ISO and IntervalStyle postgres.
func appendText(dst []byte, t *schema.Type, value []byte, zone *time.Location) []byte {
	switch t.Kind.Family() {
	case schema.BooleanFamily:
		if row.Bool(value) {
			return append(dst, 't')
		}
		return append(dst, 'f')
	case schema.FloatFamily:
		if number := row.Float(value); !math.IsNaN(number) && !math.IsInf(number, 0) {
			return appendFloat(dst, number, 8*len(value))
		}
	case schema.BlobFamily:
		return hex.AppendEncode(append(dst, `\x`...), value)
	case schema.DateFamily:
		if days := row.Int(value); max(days, -days) != row.InfiniteDate {
			return appendMoment(dst, time.Unix(days*secondsPerDay, 0).UTC(), t.Kind)
		}
	case schema.TimestampFamily:
		if t.Kind != schema.TimestampTZ {
			zone = time.UTC
		}
		if micros := microsOf(t.Kind, value); max(micros, -micros) != row.InfiniteTimestamp {
			return appendMoment(dst, time.UnixMicro(micros).In(zone), t.Kind)
		}
	case schema.IntervalFamily:
		return row.AppendIntervalText(dst, value, true)
	}
	return format.AppendPlain(dst, t, value)
}

// microsOf cuts nanoseconds, which PostgreSQL has no room for.
func microsOf(kind schema.Kind, value []byte) int64 {
	ticks := row.Int(value)
	if kind != schema.TimestampNS || max(ticks, -ticks) == row.InfiniteTimestamp {
		return ticks
	}
	return time.Unix(0, ticks).UnixMicro()
}

func appendFloat(dst []byte, number float64, bits int) []byte {
	smallest, tooLarge := 1e-4, 1e15
	if bits == 32 {
		smallest, tooLarge = float64(float32(1e-4)), 1e6
	}
	if size := math.Abs(number); size == 0 || size >= smallest && size < tooLarge {
		return strconv.AppendFloat(dst, number, 'f', -1, bits)
	}
	return strconv.AppendFloat(dst, number, 'e', -1, bits)
}

func appendPadded(dst []byte, number, width int) []byte {
	for limit := 10; width > 1; limit, width = limit*10, width-1 {
		if number < limit {
			dst = append(dst, '0')
		}
	}
	return strconv.AppendInt(dst, int64(number), 10)
}

func appendMoment(dst []byte, moment time.Time, kind schema.Kind) []byte {
	year, month, day := moment.Date()
	dst = append(appendPadded(dst, max(year, 1-year), 4), '-')
	dst = appendPadded(append(appendPadded(dst, int(month), 2), '-'), day, 2)
	if kind != schema.Date {
		dst = moment.AppendFormat(dst, " 15:04:05.999999")
	}
	if _, offset := moment.Zone(); kind == schema.TimestampTZ {
		sign := byte('+')
		if offset < 0 {
			sign, offset = '-', -offset
		}
		if dst = appendPadded(append(dst, sign), offset/3600, 2); offset%3600 != 0 {
			dst = appendPadded(append(dst, ':'), offset/60%60, 2)
		}
		if offset%60 != 0 {
			dst = appendPadded(append(dst, ':'), offset%60, 2)
		}
	}
	if year < 1 {
		dst = append(dst, " BC"...)
	}
	return dst
}

// appendElement quotes an array's element if it needs that.
func appendElement(dst, text []byte) []byte {
	if len(text) > 0 && !bytes.ContainsAny(text, "{},\"\\"+spaces) && !bytes.EqualFold(text, []byte("NULL")) {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}
