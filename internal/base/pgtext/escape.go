package pgtext

import (
	"strconv"
	"strings"
)

// Unescape appends text with its backslash escapes resolved.
func Unescape(dst, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' && i+1 < len(text) {
			i++
			if code, length := leadingCode(text[i:], 8, 3); length > 0 {
				c, i = code, i+length-1
			} else if code, length := leadingCode(text[i+1:], 16, 2); length > 0 && text[i] == 'x' {
				c, i = code, i+length
			} else if letter := strings.IndexByte("bfnrtv", text[i]); letter >= 0 {
				c = "\b\f\n\r\t\v"[letter]
			} else {
				c = text[i]
			}
		}
		dst = append(dst, c)
	}
	return dst
}

// leadingCode reads as many digits as it can, up to most.
func leadingCode(text []byte, base, most int) (code byte, length int) {
	digits := "01234567"
	if base == 16 {
		digits = "0123456789abcdefABCDEF"
	}
	for length < min(most, len(text)) && strings.IndexByte(digits, text[length]) >= 0 {
		length++
	}
	if length > 0 {
		number, _ := strconv.ParseUint(string(text[:length]), base, 16)
		code = byte(number)
	}
	return code, length
}
