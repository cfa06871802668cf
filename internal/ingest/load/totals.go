package load

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/internal/base/column"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

// maxSums bounds the work for each row of a wide table. Totals show in the first columns too.
const maxSums = 8

// maxNotes is the most rows of notes that may follow a row of totals.
const maxNotes = 10

// totals tells whether the last row of a file, notes aside, sums up the others.
type totals struct {
	rows int64
	// last is the fields of the row at a place, and previous those of the row before it.
	last, previous []byte
	at             Place
	// sums covers the rows before the last.
	sums []columnSum
	// notes has the lines of the notes below the last row, up to one more than maxNotes.
	notes []int64
}

type columnSum struct {
	position int
	float    bool
	sum      float64
	// terms counts the values that are not zero.
	terms int64
}

// number leaves a decimal unscaled, as it is only compared with its own column's sum.
func (s *columnSum) number(value []byte) float64 {
	switch {
	case s.float:
		return row.Float(value)
	case row.FitsInt64(value):
		return float64(row.Int(value))
	}
	high, low := row.Int128(value)
	return float64(high)*0x1p64 + float64(low)
}

func (s *columnSum) add(number float64) {
	if number != 0 {
		s.sum += number
		s.terms++
	}
}

// addSlots adds the first slots of a vector, in which a NULL lies as zero.
func (s *columnSum) addSlots(v *column.Vector, count int) {
	switch v.Type.Kind {
	case schema.Integer:
		addNumbers(s, arrow.GetData[int32](v.Data)[:count])
	case schema.BigInt:
		addNumbers(s, arrow.GetData[int64](v.Data)[:count])
	case schema.Double:
		addNumbers(s, arrow.GetData[float64](v.Data)[:count])
	default:
		var field []byte
		for slot := range count {
			if !v.IsNull(slot) {
				field = v.AppendField(field[:0], slot)
				s.add(s.number(row.At(field, 0)))
			}
		}
	}
}

func addNumbers[T int32 | int64 | float64](s *columnSum, numbers []T) {
	for _, number := range numbers {
		s.add(float64(number))
	}
}

// add copies a row. A file of one row costs no more than that.
// Without summing, a label and a gap still show totals.
func (t *totals) add(table *schema.Table, fields []byte, at Place, summing bool) {
	t.rows++
	if t.rows == 2 {
		t.startSums(table)
	}
	if summing && t.rows > 1 {
		t.sumLast()
	}
	t.previous, t.last, t.at = t.last, t.previous, at
	t.last, t.notes = append(t.last[:0], fields...), t.notes[:0]
}

// addBatch is add for each of two rows or more, of which the last is at a place.
func (t *totals) addBatch(table *schema.Table, batch column.Batch, at Place, summing bool) {
	last := batch.Len() - 1
	t.add(table, batch.AppendRow(nil, 0), at, summing)
	if t.rows == 1 {
		t.startSums(table)
	}
	for i := 0; summing && i < len(t.sums); i++ {
		t.sums[i].addSlots(&batch[t.sums[i].position], last)
	}
	t.rows += int64(last)
	t.previous, t.last = batch.AppendRow(t.previous[:0], last-1), batch.AppendRow(t.last[:0], last)
}

func (t *totals) startSums(table *schema.Table) {
	t.sums = t.sums[:0]
	for position := range table.Columns {
		if kind := table.Columns[position].Type.Kind; parse.IsNumber(kind) && len(t.sums) < maxSums {
			t.sums = append(t.sums, columnSum{position: position, float: parse.IsFloat(kind)})
		}
	}
}

func (t *totals) addNote(line int64) {
	if len(t.notes) <= maxNotes {
		t.notes = append(t.notes, line)
	}
}

func (t *totals) sumLast() {
	var value []byte
	rest, position := t.last, 0
	for i := range t.sums {
		s := &t.sums[i]
		for ; position <= s.position; position++ {
			value, rest = row.Next(rest)
		}
		if value != nil {
			s.add(s.number(value))
		}
	}
}

// find returns the column that shows the last row to be totals. A label alone does not, as a
// firm can be called Total, and neither does one sum, as 1, 2 and 3 have it.
func (t *totals) find(table *schema.Table) (position int, found bool) {
	if t.rows < 2 || len(t.notes) > maxNotes {
		return 0, false
	}
	// A label allows for totals of values that were rounded afterwards.
	const rounded, exact = 2e-3, 1e-6
	last := t.describeLast(table)
	if last.label >= 0 {
		sums, _ := t.matches(rounded, 1)
		return last.label, len(sums) > 0 || last.onlyLabel && last.hasNumber && (last.gap >= 0 || len(t.sums) == 0)
	}
	terms := int64(3)
	if last.gap == 0 {
		terms = 2
	}
	if sums, all := t.matches(exact, terms); all && (len(sums) > 1 || len(sums) == 1 && last.gap >= 0) {
		return sums[0], true
	}
	return 0, false
}

// matches returns the columns in which the last row has the sum of so many terms or more, and
// whether it has no other numbers.
func (t *totals) matches(tolerance float64, terms int64) (positions []int, all bool) {
	all = true
	for i := range t.sums {
		switch s, value := &t.sums[i], row.At(t.last, t.sums[i].position); {
		case value == nil:
		case s.terms >= terms && s.sum != 0 && math.Abs(s.number(value)/s.sum-1) <= tolerance:
			positions = append(positions, s.position)
		default:
			all = false
		}
	}
	return positions, all
}

// lastRowSigns holds what a row shows of being totals. A column that it does not have is -1.
type lastRowSigns struct {
	// label is the first column with a word such as "total", and onlyLabel is set if it has no other.
	label     int
	onlyLabel bool
	// gap is the first column that is empty where the row before is not.
	gap       int
	hasNumber bool
}

func (t *totals) describeLast(table *schema.Table) lastRowSigns {
	signs := lastRowSigns{label: -1, gap: -1}
	last, previous := t.last, t.previous
	for position := range table.Columns {
		var value, above []byte
		value, last = row.Next(last)
		above, previous = row.Next(previous)
		switch kind := table.Columns[position].Type.Kind; {
		case len(value) == 0:
			if len(above) > 0 && signs.gap < 0 {
				signs.gap = position
			}
		case parse.IsNumber(kind), kind == schema.Varchar && IsFigure(value):
			signs.hasNumber = true
		case kind == schema.Varchar && signs.label < 0:
			if has, only := TotalsLabel(value); has {
				signs.label, signs.onlyLabel = position, only
			}
		}
	}
	return signs
}

// IsFigure reports whether text is a number, even one such as $1,200 that loads only as text.
func IsFigure(text []byte) bool {
	if !slices.ContainsFunc(text, parse.IsDigit) {
		return false
	}
	return parse.IsPlainNumber(text) ||
		!bytes.ContainsFunc(text, unicode.IsLetter) && !bytes.ContainsAny(text[1:], "-/:")
}

var totalsWords = strings.Fields(`total totals subtotal sum overall totale totales totaal totalt totaux
	summe gesamt gesamtsumme gesamtergebnis insgesamt summa suma somme soma razem celkem yhteensä toplam
	итого всего 合計 合计 总计 總計 総計 합계`)

// TotalsLabel reports whether text has a word that spreadsheets put before totals, and no other.
func TotalsLabel(text []byte) (has, only bool) {
	const longestLabel = 40
	if len(text) > longestLabel {
		return false, false
	}
	only = true
	for word := range bytes.FieldsFuncSeq(text, func(char rune) bool { return !unicode.IsLetter(char) }) {
		known := slices.ContainsFunc(totalsWords, func(known string) bool { return parse.IsAny(word, known) })
		has, only = has || known, only && (known || parse.IsAny(word, "grand"))
	}
	return has, has && only
}

func (t *totals) warn(table *schema.Table, file string, result *Result) {
	position, found := t.find(table)
	if !found {
		return
	}
	omit := Omitting(file, t.at)
	for _, line := range t.notes {
		omit += "," + Omitting(file, Place{Line: line})
	}
	shown := &table.Columns[position]
	value := row.AppendText(nil, &shown.Type, row.At(t.last, position))
	sign := Suspect{file, t.at, shown.Name, string(value)}
	warning := sign.Warning("is in what looks like a row of totals", omit)
	if len(t.notes) > 0 {
		warning.Message += ", with the notes below it"
	}
	result.Warn(warning)
}
