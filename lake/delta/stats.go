package delta

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/shred"
)

// IndexedColumns is how many leaves get statistics, as by default in Delta. More would bloat the log of a wide table.
const IndexedColumns = 32

// StatsOf spells members for the statistics of a file of some rows, each after a comma. It has every bound or none,
// since delta-rs 1.5 tells pyarrow that a column without one matches no filter.
func StatsOf(columns []shred.Statistic, rows int64) string {
	var text []byte
	if !lacksBound(columns, rows) {
		text = appendMember(append(text, ','), "minValues", columns, appendLeast)
		text = appendMember(append(text, ','), "maxValues", columns, appendMost)
	}
	return string(appendMember(append(text, ','), "nullCount", columns, appendNulls))
}

func appendLeast(dst []byte, s *shred.Statistic) []byte { return appendBound(dst, s, s.Least, false) }
func appendMost(dst []byte, s *shred.Statistic) []byte  { return appendBound(dst, s, s.Most, true) }
func appendNulls(dst []byte, s *shred.Statistic) []byte { return strconv.AppendInt(dst, s.Nulls, 10) }

func lacksBound(columns []shred.Statistic, rows int64) bool {
	return slices.ContainsFunc(columns, func(s shred.Statistic) bool {
		if s.Fields != nil {
			return lacksBound(s.Fields, rows)
		}
		return s.Nulls < rows && hasBounds(s.Type.Kind) && (appendLeast(nil, &s) == nil || appendMost(nil, &s) == nil)
	})
}

func hasBounds(kind schema.Kind) bool { return kind != schema.Boolean && kind != schema.Blob }

// StatsUnder fits what StatsOf gave to the table's columns of today. Those that the file lacks are all NULL.
func StatsUnder(stats string, rows int64, columns, stored []schema.Column) string {
	var known struct{ NullCount map[string]json.RawMessage }
	if json.Unmarshal([]byte("{"+strings.TrimPrefix(stats, ",")+"}"), &known) != nil || len(known.NullCount) == 0 {
		return ""
	}
	text := []byte(strings.TrimSuffix(stats, "}"))
	for _, column := range columns[:min(len(columns), IndexedColumns)] {
		name := column.StoredName(0, "")
		if column.Type.Kind.IsNested() || known.NullCount[name] != nil {
			continue
		} else if schema.IsStoredName(stored, name) {
			return ""
		}
		text = strconv.AppendInt(append(format.AppendString(append(text, ','), name), ':'), rows, 10)
	}
	return string(append(text, '}'))
}

// appendMember leaves out the leaves for which value appends nothing.
func appendMember(dst []byte, name string, columns []shred.Statistic, value func([]byte, *shred.Statistic) []byte) []byte {
	dst = append(format.AppendString(dst, name), ":{"...)
	for i := range columns {
		if s := &columns[i]; s.Fields != nil {
			dst = append(appendMember(dst, s.Label, s.Fields, value), ',')
		} else if text := value(nil, s); text != nil {
			dst = append(append(append(format.AppendString(dst, s.Label), ':'), text...), ',')
		}
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}')
}

// appendBound appends nothing for a value that JSON or a reader's calendar lacks.
func appendBound(dst []byte, s *shred.Statistic, value []byte, isUpper bool) []byte {
	t := StandIn(*s.Type)
	switch {
	case value == nil, !hasBounds(t.Kind):
		return dst
	case t.Kind == schema.Varchar:
		return appendTextBound(dst, value, isUpper)
	case t.Kind == schema.Float, t.Kind == schema.Double:
		number := row.Float(value)
		// Some readers put the negative zero below the other.
		switch {
		case math.IsInf(number, 0):
			return dst
		case number == 0 && isUpper:
			number = 0
		case number == 0:
			number = math.Copysign(0, -1)
		}
		return strconv.AppendFloat(dst, number, 'e', -1, 64)
	case t.Kind == schema.Date, t.Kind == schema.Timestamp, t.Kind == schema.TimestampTZ:
		if text := string(row.AppendText(nil, &t, value)); strings.IndexByte(text, '-') == len("2026") && text > "0001" {
			return format.AppendString(dst, text)
		}
		return dst
	}
	return row.AppendText(dst, &t, value)
}

// maxBoundBytes has room for a UUID.
const maxBoundBytes = 48

// appendTextBound cuts a long text short. An upper bound then ends in a later character.
func appendTextBound(dst, text []byte, isUpper bool) []byte {
	if len(text) <= maxBoundBytes {
		return format.AppendString(dst, string(text))
	}
	start := strings.ToValidUTF8(string(text[:maxBoundBytes]), "")
	if !isUpper {
		return format.AppendString(dst, start)
	}
	for characters := []rune(start); len(characters) > 0; characters = characters[:len(characters)-1] {
		if last := &characters[len(characters)-1]; utf8.ValidRune(*last + 1) {
			*last++
			return format.AppendString(dst, string(characters))
		}
	}
	return dst
}
