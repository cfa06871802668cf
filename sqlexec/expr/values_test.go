package expr_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

// source draws the texts of values. Those of a type are valid for it, and those of a spelling need not be.
type source struct{ *rand.Rand }

func newSource() source { return source{rand.New(rand.NewPCG(*seed, 0))} }

// of picks one of the choices that bars divide.
func (s source) of(choices string) string {
	all := strings.Split(choices, "|")
	return all[s.IntN(len(all))]
}

// column draws values of a type, or spellings of one, which are named "text of" it.
func (s source) column(domain string, count int) (typ string, texts []any) {
	typ, spelled := strings.CutPrefix(domain, "text of ")
	for range count {
		switch {
		case s.IntN(15) == 0:
			texts = append(texts, nil)
		case spelled:
			texts = append(texts, s.marred(s.spelling(typ)))
		default:
			texts = append(texts, s.value(typ))
		}
	}
	if spelled {
		return "VARCHAR", texts
	}
	return typ, texts
}

var integerBits = map[string]uint{"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}

func (s source) value(typ string) string {
	var precision, scale int
	if element, isList := strings.CutSuffix(typ, "[]"); isList {
		return "[" + s.several(4, ",", func() string {
			return s.of("NULL|" +
				strings.Repeat("|"+strconv.Quote(s.value(element)), 4)[1:])
		}) + "]"
	} else if signed, unsigned := strings.CutPrefix(typ, "U"); integerBits[signed] > 0 {
		return s.integer(integerBits[signed], unsigned)
	} else if _, err := fmt.Sscanf(typ, "DECIMAL(%d,%d)", &precision, &scale); err == nil {
		return s.of("|-") + "0" + s.digits(s.IntN(precision-scale+1)) + "." + s.digits(scale)
	}
	switch typ {
	case "FLOAT", "DOUBLE":
		return s.float(typ == "DOUBLE")
	case "DATE", "TIMESTAMP", "TIMESTAMPTZ":
		if s.IntN(10) == 0 {
			return s.of("infinity|-infinity|0001-01-01|9999-12-31|10000-01-01|" +
				"0001-12-31 (BC)|294246-01-01|1582-10-10|1500-03-31")
		}
		return s.moment().Format("2006-01-02 15:04:05.999999+00")
	case "INTERVAL":
		if s.IntN(15) == 0 {
			return s.of("2147483647 days|-2147483647 months|9223372036854775807 us|60000 months|-1000000 days")
		}
		return s.of("0|0|1|-1|13|-6") + " months " + s.of("0|0|1|-1|7|-30|200") + " days " +
			s.of("0|0|1|-1|5400000000|-90000000001") + " us"
	case "BOOLEAN":
		return s.of("true|false")
	case "UUID":
		return fmt.Sprintf("%08x-%04X-0000-ffff-%012x", s.Uint32(), s.IntN(1<<16), s.Int64N(1<<48))
	case "JSON":
		return s.of(`{"k":1}|{"k":{"k":"é"}}|[1,2]|null|"k"|1e999|{"k":null}`)
	}
	return s.several(3, "", func() string {
		return s.of(`a|a|a|A|b|%|%|%|_|_|\|é|É|ß|ẞ|İ|i|k|` + "\u212a" + `|Σ|ς|日| `)
	})
}

func (s source) several(most int, between string, each func() string) string {
	parts := make([]string, s.IntN(most+1))
	for i := range parts {
		parts[i] = each()
	}
	return strings.Join(parts, between)
}

func (s source) digits(count int) string {
	digits, choices := make([]byte, count), s.of("0123456789|0123456789|9|05|49")
	for i := range digits {
		digits[i] = choices[s.IntN(len(choices))]
	}
	return string(digits)
}

func (s source) integer(bits uint, unsigned bool) string {
	if !unsigned {
		bits--
	}
	n := big.NewInt(s.Int64N(12))
	switch s.IntN(6) {
	case 0:
		n.Lsh(big.NewInt(1), bits).Sub(n, big.NewInt(1))
	case 1:
		n.Lsh(big.NewInt(1), s.UintN(bits)).Add(n, big.NewInt(s.Int64N(3)-1))
	case 2:
		n.SetUint64(s.Uint64() >> (64 - s.UintN(min(bits, 64)+1)))
	}
	if !unsigned && s.IntN(3) == 0 {
		n.Not(n)
	}
	return n.String()
}

func (s source) float(wide bool) string {
	switch s.IntN(8) {
	case 0:
		return s.of("nan|inf|-inf|-0.0|0|3.4028234e38|1e-40|127.5|-128.4|255.5|-0.3|2147483647.5|9007199254740992")
	case 1:
		if wide {
			return s.of("1.7e308|-1.7e308|5e-324|3.4028235e38|0.49999999999999994|1700000000.0000005|0.0000025")
		}
	case 2, 3:
		return fmt.Sprint(float64(s.IntN(41)-20) / 2)
	case 4:
		return fmt.Sprint(s.IntN(40))
	}
	return fmt.Sprint(s.NormFloat64() * math.Pow10(s.IntN(16)-4))
}

// moment favours the ends of months, and the nights in which clocks change.
func (s source) moment() time.Time {
	at, _ := time.Parse(time.DateOnly, s.of("2024-03-10|2024-11-03|2024-04-06|2024-10-05|"+
		"2024-01-31|2024-02-29|2024-02-10|1970-01-01"))
	switch s.IntN(3) {
	case 0:
		return time.UnixMicro(s.Int64N(4e15) - 2e14).UTC()
	case 1:
		at = at.Add(time.Duration(s.IntN(5)-2) * 500 * time.Microsecond)
	}
	return at.Add(time.Duration(s.IntN(96)-32) * 30 * time.Minute)
}

func (s source) spelling(typ string) string {
	if element, isList := strings.CutSuffix(typ, "[]"); isList {
		return "[" + s.several(3, s.of(",|, | ,"), func() string {
			text := s.spelling(element)
			return s.of(strings.Join([]string{text, text, strconv.Quote(text), strconv.Quote(text), "'" + text + "'",
				"NULL", "null", `"NULL"`}, "|"))
		}) + s.of("]|]| ]")
	}
	switch typ {
	case "moment":
		layout := "2006-01-02"
		if s.IntN(4) > 0 {
			layout += s.of("T| ") + s.of("15:04|15:04:05|15:04:05|15:04:05.000|15:04:05.999999")
			return s.moment().Format(layout) + s.of("|||Z|Z|+00|-08|+05:30|-0330|+15:59|.1234567|.9999999999Z")
		}
		return s.moment().Format(layout)
	case "number":
		return s.of("||-") + s.digits(1+s.IntN(1+s.IntN(1+s.IntN(40)))) + s.of("|||.|e") +
			s.digits(1+s.IntN(1+s.IntN(1+s.IntN(24))))
	case "BOOLEAN":
		return s.of("true|True|TRUE|t|T|yes|y|1|false|False|FALSE|f|F|no|n|0|on|2")
	case "UUID":
		return strings.ReplaceAll(s.value(typ), s.of("-|x"), "")
	case "INTERVAL":
		return strings.TrimSpace(s.several(2, " ", func() string {
			return s.of("1|1|7|-3|90|0|1.5|999999999") + s.of(" | |") +
				s.of("year|years|y|quarter|month|Months|mon|mons|week|w|day|"+
					"DAYS|d|hour|hours|h|hr|hrs|minute|m|min|mins|seconds|s|sec|secs|millisecond|ms|microseconds|us|ds")
		}) + s.of("|| 01:30:00| 23:59:59.1234567| 01:30| ago"))
	}
	return s.of("de|us|a b|" + s.value("VARCHAR") + `|"|x:y=z`)
}

// marred now and then drops, adds or changes a character.
func (s source) marred(text string) string {
	if s.IntN(4) > 0 {
		return text
	}
	chars := []rune(text)
	at := s.IntN(len(chars) + 1)
	return string(chars[:at]) + s.of(`||0|3|6|9| |-|+|.|:|_|e|Z|,|"|'|\|[|]|{`) +
		string(chars[min(at+s.IntN(2), len(chars)):])
}
