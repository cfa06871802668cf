package load

import (
	"math/big"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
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

// Epoch is one item of the option epoch. Without a column, it holds for the dates and timestamps
// that no other item names.
type Epoch struct {
	column string
	unit   *epochUnit
}

// EpochAdvice follows the refusal of a number as a time.
const EpochAdvice = "for a count since 1970, give epoch=s, ms, us or ns"

// ParseEpochs reads the option epoch.
func ParseEpochs(items []string) (epochs []Epoch, valid bool) {
	for _, item := range items {
		column, word := cutLabel(item)
		if epochUnits[word] == nil || NamesEpoch(epochs, column) {
			return nil, false
		}
		epochs = append(epochs, Epoch{column, epochUnits[word]})
	}
	return epochs, items != nil
}

// NamesEpoch reports whether an item names the column.
func NamesEpoch(epochs []Epoch, column string) bool {
	return slices.ContainsFunc(epochs, func(e Epoch) bool { return schema.Fold(e.column) == schema.Fold(column) })
}

// bindEpochs finds the columns that take counts. Readers see these as text, so that the numbers
// of every format arrive alike, and Set makes times of them.
func (b *Binder) bindEpochs() error {
	if len(b.Options.Epochs) == 0 {
		return nil
	}
	b.units, b.columns = make([]*epochUnit, len(b.columns)+1), slices.Clone(b.columns)
	var general *epochUnit
	for _, e := range b.Options.Epochs {
		switch position, _ := b.lookupLoosely(e.column); {
		case e.column == "":
			general = e.unit
		case position == Dropped || !parse.IsMoment(b.Column(position).Type.Kind):
			return fault.Bad(fault.StateBadParameter, "epoch: table %q has no date or timestamp column %q",
				b.Table.Name, fault.Excerpt(e.column))
		default:
			b.units[position] = e.unit
		}
	}
	for position := range b.columns {
		if b.units[position] == nil && parse.IsMoment(b.columns[position].Type.Kind) {
			b.units[position] = general
		}
		if b.units[position] != nil {
			b.columns[position].Type = schema.Type{Kind: schema.Varchar}
		}
	}
	return nil
}

// TakesCounts reports whether a column's numbers are times since 1970.
func (b *Binder) TakesCounts(position int) bool { return b.units != nil && b.units[position] != nil }

// textToTime replaces the field that extends a.Values.
func (a *Assembler) textToTime(position int, extended []byte) ([]byte, error) {
	text, _ := row.Next(extended[len(a.Values):])
	if text == nil {
		return extended, nil
	}
	a.count = append(a.count[:0], text...)
	return a.units[position].parse(extended[:len(a.Values)], &a.Table.Columns[position].Type, a.count)
}

// The years 1 to 9999, in microseconds. A count outside them most likely has another unit.
const firstEpochMicros, endEpochMicros = -62_135_596_800_000_000, 253_402_300_800_000_000

// parse appends the date or timestamp for a count, or for any other text that spells one.
func (u *epochUnit) parse(dst []byte, t *schema.Type, text []byte) ([]byte, error) {
	var micros int64
	var fits bool
	if ticks, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		micros, fits = parse.ToMicros(ticks, u.ticks)
	} else if parse.IsPlainNumber(text) {
		micros, fits = u.fractionToMicros(text)
	} else {
		return row.ParseText(dst, t, text)
	}
	switch {
	case !fits || micros < firstEpochMicros || micros >= endEpochMicros:
		return nil, parse.Misfit(string(text), t, "as "+u.noun+
			" since 1970 it is outside the years 1 to 9999; check the unit")
	case t.Kind != schema.Date:
		return row.AppendInt(dst, micros), nil
	case micros%row.MicrosPerDay != 0:
		return nil, parse.Misfit(string(text), t, "as "+u.noun+" since 1970 it has a time of day")
	}
	return row.AppendInt(dst, micros/row.MicrosPerDay), nil
}

// fractionToMicros works in decimal, since a float would change the last digits.
func (u *epochUnit) fractionToMicros(text []byte) (micros int64, fits bool) {
	const spareDigits, perMicro = 18, 1e18
	exact := schema.Type{Kind: schema.Decimal, Precision: parse.MaxPrecision, Scale: uint8(u.decimals + spareDigits)}
	field, err := row.ParseText(nil, &exact, text)
	if err != nil {
		return 0, false
	}
	count := row.Big(row.At(field, 0))
	count.Quo(count, big.NewInt(perMicro))
	return count.Int64(), count.IsInt64()
}
