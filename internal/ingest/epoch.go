package ingest

import (
	"math/big"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// epochUnit is what a number counts since 1970, in UTC.
type epochUnit struct {
	ticks arrow.TimeUnit
	noun  string
	// decimals is how many decimal places of the unit make a microsecond.
	decimals int
}

var epochUnits = map[string]*epochUnit{
	"s":  {arrow.Second, "seconds", 6},
	"ms": {arrow.Millisecond, "milliseconds", 3},
	"us": {arrow.Microsecond, "microseconds", 0},
	"ns": {arrow.Nanosecond, "nanoseconds", -3},
}

// epoch is one item of the option epoch. Without a column, it holds for the dates and timestamps
// that no other item names.
type epoch struct {
	column string
	unit   *epochUnit
}

const epochAdvice = "for a count since 1970, give epoch=s, ms, us or ns"

func parseEpochs(items []string) (epochs []epoch, valid bool) {
	for _, item := range items {
		column, word := cutLabel(item)
		if epochUnits[word] == nil || namesEpoch(epochs, column) {
			return nil, false
		}
		epochs = append(epochs, epoch{column, epochUnits[word]})
	}
	return epochs, items != nil
}

func namesEpoch(epochs []epoch, column string) bool {
	return slices.ContainsFunc(epochs, func(e epoch) bool { return schema.Fold(e.column) == schema.Fold(column) })
}

// bindEpochs finds the columns that take counts. Readers see these as text, so that the numbers
// of every format arrive alike, and set makes times of them.
func (b *binder) bindEpochs() error {
	if len(b.options.epochs) == 0 {
		return nil
	}
	b.units, b.columns = make([]*epochUnit, len(b.columns)+1), slices.Clone(b.columns)
	var general *epochUnit
	for _, e := range b.options.epochs {
		switch position, _ := b.lookupLoosely(e.column); {
		case e.column == "":
			general = e.unit
		case position == dropped || !isMoment(b.column(position).Type.Kind):
			return fault.Bad(fault.StateBadParameter, "epoch: table %q has no date or timestamp column %q",
				b.table.Name, fault.Excerpt(e.column))
		default:
			b.units[position] = e.unit
		}
	}
	for position := range b.columns {
		if b.units[position] == nil && isMoment(b.columns[position].Type.Kind) {
			b.units[position] = general
		}
		if b.units[position] != nil {
			b.columns[position].Type = schema.Type{Kind: schema.Varchar}
		}
	}
	return nil
}

func (b *binder) takesCounts(position int) bool { return b.units != nil && b.units[position] != nil }

// textToTime replaces the field that extends a.values.
func (a *assembler) textToTime(position int, extended []byte) ([]byte, error) {
	text, _ := row.Next(extended[len(a.values):])
	if text == nil {
		return extended, nil
	}
	a.count = append(a.count[:0], text...)
	return a.units[position].parse(extended[:len(a.values)], &a.table.Columns[position].Type, a.count)
}

// The years 1 to 9999, in microseconds. A count outside them most likely has another unit.
const firstEpochMicros, endEpochMicros = -62_135_596_800_000_000, 253_402_300_800_000_000

// parse appends the date or timestamp for a count, or for any other text that spells one.
func (u *epochUnit) parse(dst []byte, t *schema.Type, text []byte) ([]byte, error) {
	var micros int64
	var fits bool
	if ticks, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		micros, fits = toMicros(ticks, u.ticks)
	} else if isPlainNumber(text) {
		micros, fits = u.fractionToMicros(text)
	} else {
		return row.ParseText(dst, t, text)
	}
	switch {
	case !fits || micros < firstEpochMicros || micros >= endEpochMicros:
		return nil, errMisfit(string(text), t, "as "+u.noun+" since 1970 it is outside the years 1 to 9999; check the unit")
	case t.Kind != schema.Date:
		return row.AppendInt(dst, micros), nil
	case micros%microsPerDay != 0:
		return nil, errMisfit(string(text), t, "as "+u.noun+" since 1970 it has a time of day")
	}
	return row.AppendInt(dst, micros/microsPerDay), nil
}

// fractionToMicros works in decimal, since a float would change the last digits.
func (u *epochUnit) fractionToMicros(text []byte) (micros int64, fits bool) {
	const spareDigits, perMicro = 18, 1e18
	exact := schema.Type{Kind: schema.Decimal, Precision: maxPrecision, Scale: uint8(u.decimals + spareDigits)}
	field, err := row.ParseText(nil, &exact, text)
	if err != nil {
		return 0, false
	}
	count := row.Big(row.At(field, 0))
	count.Quo(count, big.NewInt(perMicro))
	return count.Int64(), count.IsInt64()
}
