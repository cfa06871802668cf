package parse

import (
	"bytes"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
)

var (
	monthNames = []string{
		"january", "february", "march", "april", "may", "june",
		"july", "august", "september", "october", "november", "december",
	}
	weekdayNames = []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
)

// nameNumber returns the place, from 1, of the name that word is or starts with three letters or more.
func nameNumber(word []byte, names []string) int {
	for i, name := range names {
		if len(word) >= 3 && len(word) <= len(name) && IsAny(word, name[:len(word)]) {
			return i + 1
		}
	}
	return 0
}

// datePart is a year, a month or a day. It has no digits if it is a month's name.
type datePart struct{ value, digits int }

func (p datePart) isName() bool { return p.digits == 0 }

func wholeNumber(digits []byte) (value int) {
	for _, digit := range digits {
		value = 10*value + int(digit-'0')
	}
	return value
}

func cutDatePart(text []byte) (part datePart, rest []byte, ok bool) {
	if digits, rest := CutRun(text, IsDigit); len(digits) > 0 {
		if len(rest) >= 2 && len(digits) <= 2 && IsAny(rest[:2], "st", "nd", "rd", "th") {
			rest = rest[2:]
		}
		return datePart{wholeNumber(digits), len(digits)}, rest, len(digits) <= 4
	}
	word, rest := CutRun(text, IsLetter)
	month := nameNumber(word, monthNames)
	return datePart{value: month}, rest, month > 0
}

// cutDateParts reads the three parts of a date, in the order of the text.
func cutDateParts(text []byte) (parts [3]datePart, rest []byte, ok bool) {
	if word, rest := CutRun(text, IsLetter); nameNumber(word, weekdayNames) > 0 {
		text = bytes.TrimLeft(rest, "., ")
	}
	var separators [2]string
	for i := range parts {
		if parts[i], text, ok = cutDatePart(text); !ok {
			return parts, nil, false
		}
		if i < len(separators) {
			text, separators[i] = CutAny(text, "-", "/", ". ", ".", ", ", ",", "  ", " ")
		}
	}
	between := separators[0]
	numeric := between == separators[1] && (between == "-" || between == "/" || between == "." || between == ". ")
	return parts, text, numeric || parts[0].isName() || parts[1].isName()
}

// cutDate reads a date. A year of two digits could be the day, so it needs shortYears.
func cutDate(text []byte, order Convention, shortYears bool) (year, month, day int, rest []byte, ok bool) {
	if digits, rest := CutRun(text, IsDigit); len(digits) == len("20260102") {
		return wholeNumber(digits[:4]), wholeNumber(digits[4:6]), wholeNumber(digits[6:]), rest, true
	}
	parts, rest, ok := cutDateParts(text)
	y, m, d := parts[2], parts[1], parts[0]
	switch {
	case parts[0].digits == 4:
		y, d = d, y
	case parts[0].isName(), order == MonthFirst && !parts[1].isName():
		m, d = d, m
	}
	if y.digits == 2 && shortYears {
		// As in POSIX, from 1969 to 2068.
		y = datePart{1969 + (y.value+31)%100, 4}
	}
	ok = ok && y.digits == 4 && m.digits <= 2 && !d.isName() && d.digits <= 2
	return y.value, m.value, d.value, rest, ok
}

// Moment appends a date, and its time if it has one, as row.ParseText takes them.
func Moment(dst, text []byte, order Convention, shortYears bool) ([]byte, bool) {
	year, month, day, rest, ok := cutDate(text, order, shortYears)
	if !ok || month < 1 || month > 12 || day < 1 || day > 31 {
		return dst, false
	}
	dst = appendTwoDigits(appendTwoDigits(dst, year/100), year%100)
	dst = appendTwoDigits(append(dst, '-'), month)
	dst = appendTwoDigits(append(dst, '-'), day)
	if len(rest) == 0 {
		return dst, true
	}
	rest, separator := CutAny(rest, "T", "t", ", ", " at ", " ")
	dst, zone, ok := appendClock(append(dst, 'T'), bytes.TrimLeft(rest, " "))
	if len(zone) >= 3 && IsAny(zone[:3], "UTC", "GMT") {
		if zone = zone[3:]; len(zone) == 0 {
			dst = append(dst, 'Z')
		}
	}
	return append(dst, zone...), ok && separator != ""
}

// Clock is Moment for a time of day alone.
func Clock(dst, text []byte) ([]byte, bool) {
	dst, rest, ok := appendClock(dst, text)
	return dst, ok && len(rest) == 0
}

// appendClock rewrites the time of day at the start of text on the 24-hour clock.
func appendClock(dst, text []byte) (_, rest []byte, ok bool) {
	digits, text := CutRun(text, IsDigit)
	minutes, text := CutRun(text, func(c byte) bool { return IsDigit(c) || c == ':' || c == '.' || c == ',' })
	if len(digits) == 0 || len(digits) > 2 || len(minutes) == 0 || minutes[0] != ':' {
		return dst, nil, false
	}
	hour := wholeNumber(digits)
	text, _ = CutAny(text, " ", "\u00a0", "\u202f")
	half, rest := CutRun(text, func(c byte) bool { return IsLetter(c) || c == '.' })
	if IsAny(half, "am", "pm", "a.m.", "p.m.") {
		if hour > 12 {
			return dst, nil, false
		}
		hour %= 12
		if half[0]|0x20 == 'p' {
			hour += 12
		}
		text = bytes.TrimLeft(rest, " ")
	}
	dst = append(appendTwoDigits(dst, hour), minutes...)
	if comma := bytes.IndexByte(minutes, ','); comma >= 0 {
		dst[len(dst)-len(minutes)+comma] = '.'
	}
	return dst, text, true
}

func appendTwoDigits(dst []byte, value int) []byte {
	return append(dst, byte('0'+value/10), byte('0'+value%10))
}

// ToMicros truncates nanoseconds towards zero, as DuckDB does.
func ToMicros(ticks int64, unit arrow.TimeUnit) (micros int64, fits bool) {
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
