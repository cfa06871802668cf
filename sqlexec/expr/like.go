package expr

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

type likeForm struct{ negated, anyCase bool }

var likeForms = map[string]likeForm{
	"~~": {}, "!~~": {negated: true}, "~~*": {anyCase: true}, "!~~*": {true, true},
	"like_escape": {}, "not_like_escape": {negated: true}, "ilike_escape": {anyCase: true},
	"not_ilike_escape": {true, true},
}

// escapes are the characters that may follow ESCAPE. The Postgres protocol gives every pattern a backslash.
const escapes = `\!#$^|/`

// noEscape is a byte that no text has.
const noEscape = 0xff

// like covers LIKE and ILIKE.
func like(t *Term, args []Expression) Expression {
	form, known := likeForms[t.Op]
	if !known {
		return nil
	}
	escape := byte(noEscape)
	if len(args) == 3 {
		given := t.Args[2].Fixed()
		if given == nil || len(given.Bytes) != 1 || strings.IndexByte(escapes, given.Bytes[0]) < 0 {
			return nil
		}
		escape = given.Bytes[0]
	}
	return strictPair(args, func(f *Frame, a, b Value) Value {
		text, pattern := a.Bytes, b.Bytes
		if endsInEscape(pattern, escape) {
			return f.GiveUp()
		}
		if form.anyCase {
			var textRoom, patternRoom [128]byte
			var textKnown, patternKnown bool
			pattern, patternKnown = appendLower(patternRoom[:0], pattern)
			text, textKnown = appendLower(textRoom[:0], text)
			if !patternKnown || !textKnown && (!isASCII(pattern) || bytes.ContainsAny(a.Bytes, lowerInASCII)) {
				return f.GiveUp()
			}
		}
		return Boolean(isLike(text, pattern, escape) != form.negated)
	})
}

// endsInEscape marks a pattern for which DuckDB fails, if the match gets that far.
func endsInEscape(pattern []byte, escape byte) (odd bool) {
	for i := len(pattern) - 1; i >= 0 && pattern[i] == escape; i-- {
		odd = !odd
	}
	return odd
}

// isLike lets only the latest percent sign take more of the text, since an earlier one gains nothing by it.
func isLike(text, pattern []byte, escape byte) bool {
	at, next, retryAt, retryNext := 0, 0, 0, -1
	for at < len(text) {
		switch more := next < len(pattern); {
		case more && pattern[next] == '%':
			if next++; next == len(pattern) {
				return true
			}
			retryAt, retryNext = at, next
		case more && pattern[next] == '_':
			_, size := utf8.DecodeRune(text[at:])
			at, next = at+size, next+1
		case more && pattern[next] == escape && pattern[next+1] == text[at]:
			at, next = at+1, next+2
		case more && pattern[next] != escape && pattern[next] == text[at]:
			at, next = at+1, next+1
		case retryNext < 0:
			return false
		default:
			_, size := utf8.DecodeRune(text[retryAt:])
			retryAt += size
			at, next = retryAt, retryNext
		}
	}
	return len(bytes.TrimLeft(pattern[next:], "%")) == 0
}

func lowerASCII(char byte) byte {
	if 'A' <= char && char <= 'Z' {
		return char + 'a' - 'A'
	}
	return char
}

func isASCII(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// lowerInASCII has the two letters outside ASCII whose lower case is in it.
const lowerInASCII = "\u0130\u212a"

// settledCase has Latin, Greek and Cyrillic, and blocks without case, where releases of Unicode agree.
var settledCase = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x80, Hi: 0x12f, Stride: 1}, {Lo: 0x131, Hi: 0x52f, Stride: 1}, {Lo: 0x590, Hi: 0x109f, Stride: 1},
		{Lo: 0x2000, Hi: 0x20ff, Stride: 1}, {Lo: 0x3000, Hi: 0x9fff, Stride: 1}, {Lo: 0xac00, Hi: 0xd7a3, Stride: 1},
	},
	R32: []unicode.Range32{{Lo: 0x1f000, Hi: 0x1faff, Stride: 1}},
}

// appendLower leaves a character outside settledCase as it is, and then reports false.
func appendLower(dst, text []byte) (_ []byte, known bool) {
	for known = true; len(text) > 0; {
		r, size := utf8.DecodeRune(text)
		switch {
		case size == 1:
			dst = append(dst, lowerASCII(text[0]))
		case unicode.Is(settledCase, r):
			dst = utf8.AppendRune(dst, unicode.ToLower(r))
		default:
			dst, known = append(dst, text[:size]...), false
		}
		text = text[size:]
	}
	return dst, known
}
