package connect

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

// These have the numbers that Debezium writes for Postgres's infinite timestamps and dates, with their signs.
// For dates it counts the days to -5877611-06-21 and to the day after.
var (
	infinities   = map[int64]int64{9223372036825200000: 1, -9223372036832400000: -1, math.MaxInt64: 1, math.MinInt64: -1}
	infiniteDays = map[int64]int64{-2147472692: 1, -2147472691: -1}
)

// The years 1 to 9999, in days since 1970. A number outside them most likely counts something else.
const firstDay, endDay = -719_162, 2_932_897

// time reads a date, a time, a timestamp or an interval, as a count, as text or as a struct.
func (p *speller) time(dst []byte, means meaning) ([]byte, error) {
	if p.Peek() == '"' {
		text, err := p.Text()
		return format.AppendString(dst, p.tidy(text, means.kind)), err
	}
	text, err := p.raw()
	if err != nil {
		return nil, err
	}
	if text[0] == '{' {
		p.field, err = appendStructured(p.field[:0], text, means.kind)
	} else if count, notWhole := strconv.ParseInt(string(text), 10, 64); parse.IsTimestamp(means.kind) && means.tick == 0 && infinities[count] == 0 {
		// The option epoch gives the unit, or the assembler asks for it.
		return append(dst, text...), nil
	} else if notWhole != nil {
		err = parse.Misfit(string(text), &schema.Type{Kind: means.kind}, "it is no whole number of 64 bits")
	} else {
		p.field, err = appendCount(p.field[:0], count, means)
	}
	if err != nil {
		return nil, err
	}
	p.text = row.AppendText(p.text[:0], &schema.Type{Kind: means.kind}, row.At(p.field, 0))
	return format.AppendString(dst, p.text), nil
}

// tidy drops the Z that Java gives a date or a time of day, and the digits that are finer than microseconds.
func (p *speller) tidy(text []byte, kind schema.Kind) []byte {
	if kind == schema.Date || kind == schema.Time {
		text = bytes.TrimSuffix(text, []byte("Z"))
	}
	const places = 6
	// Java also puts a sign before a year of five digits.
	whole, fraction, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("+")), []byte("."))
	if p.text = append(p.text[:0], whole...); fraction != nil {
		digits, rest := parse.CutRun(fraction, parse.IsDigit)
		p.text = append(append(append(p.text, '.'), digits[:min(len(digits), places)]...), rest...)
	}
	return p.text
}

// appendCount appends a field of the kind that is meant.
func appendCount(dst []byte, count int64, means meaning) ([]byte, error) {
	refuse := func(reason string) ([]byte, error) {
		return nil, parse.Misfit(strconv.FormatInt(count, 10), &schema.Type{Kind: means.kind}, reason)
	}
	switch {
	case means.kind == schema.Date && infiniteDays[count] != 0:
		return row.AppendInt(dst, infiniteDays[count]*row.InfiniteDate), nil
	case means.kind == schema.Date && (count < firstDay || count >= endDay):
		return refuse("as days since 1970 it is outside the years 1 to 9999")
	case means.kind == schema.Date:
		return row.AppendInt(dst, count), nil
	case parse.IsTimestamp(means.kind) && infinities[count] != 0:
		return row.AppendInt(dst, infinities[count]*row.InfiniteTimestamp), nil
	case means.tick == 0:
		return refuse(parse.AmbiguousUnit + "; have Debezium send schemas, or make the column a BIGINT")
	}
	micros := count / 1000
	if perTick := int64(means.tick / time.Microsecond); perTick > 0 {
		if micros = count * perTick; micros/perTick != count {
			return refuse("it is out of range")
		}
	}
	switch {
	case means.kind == schema.Interval:
		return row.AppendInterval(dst, 0, 0, micros), nil
	case means.kind == schema.Time && (micros < 0 || micros > row.MicrosPerDay):
		return refuse("it is no time of day; make the column an INTERVAL")
	case micros < row.EarliestTimestamp:
		return refuse("it is out of range")
	}
	return row.AppendInt(dst, micros), nil
}

// structured is a value of time.precision.mode=structured.
type structured struct {
	Year, Month, Day, Hour, Minute, Second       int
	Years, Months, Days, Hours, Minutes, Seconds int64
	Nanos, OffsetSeconds                         int
	SpecialValue                                 string
}

func appendStructured(dst, text []byte, kind schema.Kind) ([]byte, error) {
	var v structured
	var names map[string]json.RawMessage
	needs := map[schema.Kind]string{schema.Time: "hour", schema.Interval: "seconds"}[kind]
	sound := json.Unmarshal(text, &v) == nil && json.Unmarshal(text, &names) == nil && (needs == "" || names[needs] != nil)
	moment := time.Date(v.Year, time.Month(v.Month), v.Day, v.Hour, v.Minute, v.Second, v.Nanos, time.FixedZone("", v.OffsetSeconds))
	sign := map[string]string{"POSITIVE_INFINITY": "infinity", "NEGATIVE_INFINITY": "-infinity"}[v.SpecialValue]
	t := &schema.Type{Kind: kind}
	switch {
	case !sound:
	case sign != "":
		return row.ParseText(dst, t, []byte(sign))
	case kind == schema.Interval:
		const units = "%d years %d months %d days %d hours %d minutes %d seconds %d microseconds"
		return row.ParseText(dst, t, fmt.Appendf(nil, units, v.Years, v.Months, v.Days, v.Hours, v.Minutes, v.Seconds, v.Nanos/1000))
	case kind == schema.Time && v.OffsetSeconds != 0:
		return row.ParseText(dst, t, []byte(moment.UTC().Format("15:04:05.000000")))
	case kind == schema.Time:
		return row.ParseText(dst, t, fmt.Appendf(nil, "%02d:%02d:%02d.%06d", v.Hour, v.Minute, v.Second, v.Nanos/1000))
	case moment.Day() == v.Day && int(moment.Month()) == v.Month:
		return row.ParseText(dst, t, []byte(moment.UTC().Format("2006-01-02 15:04:05.000000")))
	}
	return nil, parse.Misfit(fault.Excerpt(text), t, "its parts make no such value")
}
