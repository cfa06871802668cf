package parse

import "bytes"

// Convention is one of two ways to write a number, or one of two to write a date. Zero is
// neither, and the sum is both.
type Convention uint8

// The conventions for numbers, and those for dates.
const (
	DecimalPoint Convention = 1
	DecimalComma Convention = 2
	DayFirst     Convention = 1
	MonthFirst   Convention = 2
	Either       Convention = 3
)

// Number appends a number as row.ParseText takes it, if text is one under this decimal mark.
func Number(dst, text []byte, mark Convention) ([]byte, bool) {
	point, thousands := ".", ","
	if mark == DecimalComma {
		point, thousands = thousands, point
	}
	text, negative := cutSign(text)
	if negative {
		dst = append(dst, '-')
	}
	start := len(dst)
	dst, text, ok := appendWholePart(dst, text, thousands)
	if rest, found := CutAny(text, point); found != "" {
		var fraction []byte
		fraction, text = CutRun(rest, IsDigit)
		ok = ok && len(dst)-start+len(fraction) > 0
		dst = append(append(dst, '.'), fraction...)
	}
	return append(dst, text...), ok && len(dst) > start && (len(text) == 0 || isExponent(text))
}

// cutSign knows the typographer's minus, and the accountant's 5- and (5).
func cutSign(text []byte) (rest []byte, negative bool) {
	if len(text) > 2 && text[0] == '(' && text[len(text)-1] == ')' {
		return text[1 : len(text)-1], true
	}
	if rest, sign := CutAny(text, "-", "+", "\u2212"); sign != "" {
		return rest, sign != "+"
	}
	return bytes.CutSuffix(text, []byte{'-'})
}

// appendWholePart appends the digits before the decimal mark. Those that are grouped must be so in
// threes, or in the Indian way as 12,34,567.
func appendWholePart(dst, text []byte, thousands string) (_, rest []byte, ok bool) {
	first, text := CutRun(text, IsDigit)
	dst = append(dst, first...)
	_, separator := CutAny(text, thousands, " ", "\u00a0", "\u202f", "\u2009", "'", "\u2019")
	if separator == "" {
		return dst, text, true
	}
	var pairs, triples int
	for {
		rest, found := CutAny(text, separator)
		if found == "" {
			break
		}
		var group []byte
		switch group, text = CutRun(rest, IsDigit); {
		case len(group) == 3:
			triples++
		case len(group) == 2 && triples == 0 && separator == ",":
			pairs++
		default:
			return dst, text, false
		}
		dst = append(dst, group...)
	}
	regular := pairs == 0 && len(first) <= 3 || triples == 1 && len(first) <= 2
	return dst, text, regular && len(first) > 0 && first[0] != '0' && !isExponent(text)
}

func isExponent(text []byte) bool {
	if len(text) == 0 || text[0]|0x20 != 'e' {
		return false
	}
	text, _ = CutAny(text[1:], "+", "-")
	rest, found := CutDigits(text)
	return found && len(rest) == 0
}

// IsPlainNumber reports whether text is a number in its standard form.
func IsPlainNumber(text []byte) bool {
	var buffer [32]byte
	standard, ok := Number(buffer[:0], text, DecimalPoint)
	return ok && bytes.Equal(standard, text)
}
