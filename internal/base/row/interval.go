package row

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// AppendIntervalText writes what DuckDB prints: 1 year 2 months 3 days 04:05:06. PostgreSQL differs in
// that it says "mon" and "-1 days", and gives a plus sign to a positive part that follows a negative one.
func AppendIntervalText(dst, value []byte, asPostgres bool) []byte {
	months, days, micros := Interval(value)
	start, plus, units := len(dst), false, [...]string{" year", " month", " day"}
	if asPostgres {
		units[1] = " mon"
	}
	for i, count := range [...]int32{months / 12, months % 12, days} {
		if count == 0 {
			continue
		}
		if plus && count > 0 {
			dst = append(dst, '+')
		}
		dst = append(strconv.AppendInt(dst, int64(count), 10), units[i]...)
		if count != 1 && (count != -1 || asPostgres) {
			dst = append(dst, 's')
		}
		dst, plus = append(dst, ' '), asPostgres && count < 0
	}
	switch {
	case micros == 0 && len(dst) > start:
		return dst[:len(dst)-1]
	case micros < 0:
		return appendClock(append(dst, '-'), -uint64(micros), microsPerSecond)
	case plus:
		dst = append(dst, '+')
	}
	return appendClock(dst, uint64(micros), microsPerSecond)
}

// intervalUnit is an amount of one of an interval's three independent parts.
type intervalUnit struct {
	part int
	size int64
}

const (
	monthsPart = iota
	daysPart
	microsPart
)

var intervalUnits = map[string]intervalUnit{
	"year": {monthsPart, 12}, "month": {monthsPart, 1}, "mon": {monthsPart, 1},
	"week": {daysPart, 7}, "day": {daysPart, 1},
	"hour": {microsPart, 3600 * microsPerSecond}, "minute": {microsPart, 60 * microsPerSecond},
	"min": {microsPart, 60 * microsPerSecond}, "second": {microsPart, microsPerSecond},
	"sec": {microsPart, microsPerSecond}, "millisecond": {microsPart, 1000}, "microsecond": {microsPart, 1},
}

var (
	isoDateUnits = map[byte]string{'y': "year", 'm': "month", 'w': "week", 'd': "day"}
	isoTimeUnits = map[byte]string{'h': "hour", 'm': "minute", 's': "second"}
)

// parseInterval reads the printed form, counts with units ("90 minutes"), or ISO 8601 ("P1DT2H").
func parseInterval(dst []byte, text string) ([]byte, error) {
	c := cursor{rest: strings.ToLower(text), failed: text == ""}
	var parts [3]big.Int
	add := func(count int64, unit intervalUnit) {
		parts[unit.part].Add(&parts[unit.part], new(big.Int).Mul(big.NewInt(count), big.NewInt(unit.size)))
	}
	var isoUnits map[byte]string
	if c.skip("p") {
		isoUnits = isoDateUnits
		c.failed = c.rest == ""
	}
	for c.rest != "" && !c.failed {
		if isoUnits != nil && c.skip("t") {
			isoUnits = isoTimeUnits
		}
		sign, count := c.sign(), c.number(1, 18, math.MaxInt64)
		if strings.HasPrefix(c.rest, ":") {
			add(sign*count, intervalUnits["hour"])
			add(sign*c.afterHour(), intervalUnits["microsecond"])
			break
		}
		millionths := c.fraction()
		unit, known := intervalUnits[c.unitName(isoUnits)]
		wholeMicros := unit.part == microsPart && millionths*unit.size%microsPerSecond == 0
		c.failed = c.failed || !known || millionths != 0 && !wholeMicros
		add(sign*count, unit)
		add(sign*millionths*unit.size/microsPerSecond, intervalUnits["microsecond"])
	}
	if !c.done() || c.tooFine {
		return nil, errors.New("write it as 1 year 2 months 3 days 04:05:06, or as P1Y2M3DT4H5M6S")
	}
	months, days, micros := &parts[monthsPart], &parts[daysPart], &parts[microsPart]
	if !fitsInt32(months) || !fitsInt32(days) || !micros.IsInt64() {
		return nil, errOutOfRange
	}
	return AppendInterval(dst, int32(months.Int64()), int32(days.Int64()), micros.Int64()), nil
}

func (c *cursor) unitName(isoUnits map[byte]string) (name string) {
	if isoUnits != nil && c.rest != "" {
		name, c.rest = isoUnits[c.rest[0]], c.rest[1:]
		return name
	}
	c.skip(" ")
	name, c.rest, _ = strings.Cut(c.rest, " ")
	return strings.TrimSuffix(name, "s")
}

func fitsInt32(value *big.Int) bool {
	return value.IsInt64() && value.Int64() == int64(int32(value.Int64()))
}
