package client

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
)

// verbatim is an argument exactly as it was given. In a plain string kong replaces the bytes that
// are not UTF-8, which would silently change a value or a file's name.
type verbatim string

// Decode implements kong.MapperValue.
func (v *verbatim) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("text")
	*v = verbatim(fmt.Sprint(token.Value))
	return err
}

func splitAssignment(flag string, text verbatim) (name, value string, err error) {
	name, value, found := strings.Cut(string(text), "=")
	if !found || name == "" || !utf8.ValidString(string(text)) {
		return "", "", fail(exitRefused, "%s takes name=value in UTF-8, not %q", flag, text)
	}
	return name, value, nil
}
