package row

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/internal/base/schema"
)

const (
	microsPerSecond = 1_000_000
	secondsPerDay   = 86_400
	// MicrosPerDay is also the greatest TIME.
	MicrosPerDay = secondsPerDay * microsPerSecond
)

// The positive infinities of DATE (in days) and of the timestamps. Their negations are the
// negative ones. These are DuckDB's values.
const (
	InfiniteDate      = math.MaxInt32
	InfiniteTimestamp = math.MaxInt64
)

// EarliestTimestamp is the least finite timestamp that DuckDB can take apart, in microseconds.
const EarliestTimestamp = -9223372022400000000

func appendInfinity(dst []byte, sign int64) []byte {
	if sign < 0 {
		dst = append(dst, '-')
	}
	return append(dst, "infinity"...)
}

func appendDateText(dst []byte, days int64) []byte {
	if days == InfiniteDate || days == -InfiniteDate {
		return appendInfinity(dst, days)
	}
	year, month, day := time.Unix(days*secondsPerDay, 0).UTC().Date()
	if year < 0 {
		dst, year = append(dst, '-'), -year
	}
	dst = appendTwoDigits(appendTwoDigits(dst, uint64(year/100)), uint64(year%100))
	dst = appendTwoDigits(append(dst, '-'), uint64(month))
	return appendTwoDigits(append(dst, '-'), uint64(day))
}

var ticksPerSecond = [...]int64{arrow.Second: 1, arrow.Millisecond: 1e3, arrow.Microsecond: 1e6, arrow.Nanosecond: 1e9}

func appendTimestampText(dst []byte, ticks int64, kind schema.Kind) []byte {
	if ticks == InfiniteTimestamp || ticks == -InfiniteTimestamp {
		return appendInfinity(dst, ticks)
	}
	described := kind.Traits().Arrow.(*arrow.TimestampType)
	perSecond := ticksPerSecond[described.Unit]
	perDay := perSecond * secondsPerDay
	days, ofDay := ticks/perDay, ticks%perDay
	if ofDay < 0 {
		days, ofDay = days-1, ofDay+perDay
	}
	dst = appendClock(append(appendDateText(dst, days), 'T'), uint64(ofDay), uint64(perSecond))
	if described.TimeZone != "" {
		dst = append(dst, 'Z')
	}
	return dst
}

func appendClock(dst []byte, ticks, perSecond uint64) []byte {
	seconds, fraction := ticks/perSecond, ticks%perSecond
	dst = appendTwoDigits(dst, seconds/3600)
	dst = appendTwoDigits(append(dst, ':'), seconds/60%60)
	dst = appendTwoDigits(append(dst, ':'), seconds%60)
	if fraction != 0 {
		dst = append(dst, '.')
	}
	for unit := perSecond / 10; fraction != 0; unit /= 10 {
		dst = append(dst, byte('0'+fraction/unit))
		fraction %= unit
	}
	return dst
}

// appendTwoDigits pads to two digits; a larger number keeps all of its own.
func appendTwoDigits(dst []byte, value uint64) []byte {
	if value > 99 {
		return strconv.AppendUint(dst, value, 10)
	}
	return append(dst, byte('0'+value/10), byte('0'+value%10))
}

var (
	errNotADate      = errors.New("write it as 2026-01-02")
	errNotATime      = errors.New("write it as 03:04:05.5")
	errNotATimestamp = errors.New("write it as 2026-01-02T03:04:05.5, with an optional offset")
	errTooFine       = errors.New("it is finer than a microsecond")
)

// cursor reads a text from the left. After a mismatch it stays failed.
type cursor struct {
	rest    string
	failed  bool
	tooFine bool
}

func (c *cursor) skip(prefix string) bool {
	var found bool
	c.rest, found = strings.CutPrefix(c.rest, prefix)
	return found
}

func (c *cursor) expect(prefix string) { c.failed = !c.skip(prefix) || c.failed }

func (c *cursor) atDigit() bool { return c.rest != "" && c.rest[0] >= '0' && c.rest[0] <= '9' }

func (c *cursor) done() bool { return !c.failed && c.rest == "" }

func (c *cursor) sign() int64 {
	if c.skip("-") {
		return -1
	}
	c.skip("+")
	return 1
}

func (c *cursor) number(fewestDigits, mostDigits int, limit int64) int64 {
	var value int64
	count := 0
	for ; count < mostDigits && c.atDigit(); count++ {
		value = value*10 + int64(c.rest[0]-'0')
		c.rest = c.rest[1:]
	}
	c.failed = c.failed || count < fewestDigits || value > limit
	return value
}

// fraction reads an optional point and its digits, as millionths.
func (c *cursor) fraction() int64 {
	if !c.skip(".") {
		return 0
	}
	c.failed = c.failed || !c.atDigit()
	var micros int64
	for unit := int64(microsPerSecond / 10); c.atDigit(); unit /= 10 {
		digit := c.number(1, 1, 9)
		micros += digit * unit
		c.tooFine = c.tooFine || unit == 0 && digit != 0
	}
	return micros
}

// date reads 2026-01-02 or 2026/01/02: with the year first, the order is not in doubt.
func (c *cursor) date() (days int64) {
	year := c.sign() * c.number(4, 7, math.MaxInt64)
	separator := "-"
	if strings.HasPrefix(c.rest, "/") {
		separator = "/"
	}
	c.expect(separator)
	month := c.number(1, 2, 12)
	c.expect(separator)
	day := c.number(1, 2, 31)
	date := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	c.failed = c.failed || month == 0 || date.Day() != int(day)
	return date.Unix() / secondsPerDay
}

// afterHour reads :MM[:SS[.ffffff]] as microseconds.
func (c *cursor) afterHour() int64 {
	c.expect(":")
	micros := c.number(2, 2, 59) * 60 * microsPerSecond
	if c.skip(":") {
		micros += c.number(2, 2, 59)*microsPerSecond + c.fraction()
	}
	return micros
}

func (c *cursor) clock() (micros int64) {
	micros = c.number(1, 2, 24)*3600*microsPerSecond + c.afterHour()
	c.failed = c.failed || micros > MicrosPerDay
	return micros
}

func (c *cursor) offset() (seconds int64) {
	c.skip(" ")
	if c.rest == "" || c.skip("Z") || c.skip("z") || c.skip("UTC") {
		return 0
	}
	c.failed = c.failed || c.atDigit()
	sign := c.sign()
	seconds = c.number(2, 2, 23) * 3600
	if c.skip(":") || c.atDigit() {
		seconds += c.number(2, 2, 59) * 60
	}
	if c.skip(":") {
		seconds += c.number(2, 2, 59)
	}
	return sign * seconds
}

func parseTime(dst []byte, text string) ([]byte, error) {
	c := cursor{rest: text}
	micros := c.clock()
	switch {
	case !c.done():
		return nil, errNotATime
	case c.tooFine:
		return nil, errTooFine
	}
	return AppendInt(dst, micros), nil
}

// parseMoment reads a DATE or a timestamp. A time without an offset is in UTC.
func parseMoment(dst []byte, kind schema.Kind, text string) ([]byte, error) {
	c := cursor{rest: text}
	if sign := c.sign(); strings.EqualFold(c.rest, "infinity") {
		if kind == schema.Date {
			return AppendInt(dst, sign*InfiniteDate), nil
		}
		return AppendInt(dst, sign*InfiniteTimestamp), nil
	}
	c.rest = text
	days := c.date()
	var micros, offset int64
	if c.skip("T") || c.skip(" ") || c.skip("t") {
		micros, offset = c.clock(), c.offset()
	}
	if kind == schema.Date {
		switch {
		case !c.done():
			return nil, errNotADate
		case micros != 0 || c.tooFine:
			return nil, errors.New("it has a time of day")
		case max(days, -days) >= InfiniteDate:
			return nil, errOutOfRange
		}
		return AppendInt(dst, days), nil
	}
	if !c.done() {
		return nil, errNotATimestamp
	}
	if c.tooFine {
		return nil, errTooFine
	}
	seconds := days*secondsPerDay + micros/microsPerSecond - offset
	total := seconds*microsPerSecond + micros%microsPerSecond
	if max(seconds, -seconds) > InfiniteTimestamp/microsPerSecond || total == InfiniteTimestamp ||
		(total < 0) != (seconds < 0) || total < EarliestTimestamp {
		return nil, errOutOfRange
	}
	return AppendInt(dst, total), nil
}
