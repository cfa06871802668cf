// Package client holds the commands that talk to a tarn server over HTTP. Each is a kong command.
package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
	"golang.org/x/term"

	"tarn/internal/base/format"
)

// The exit codes. docs/cli.md lists them.
const (
	exitFailed      = 1
	exitRefused     = 2
	exitKeyNotFound = 3
	exitNoServer    = 4
	exitNotAllowed  = 5
	exitTryLater    = 6
)

// failure is an error with its exit code.
type failure struct {
	code int
	error
}

func (f *failure) Unwrap() error { return f.error }

func fail(code int, format string, args ...any) error {
	return &failure{code, fmt.Errorf(format, args...)}
}

// ExitCode returns the status with which the program should exit after a command returned err.
func ExitCode(err error) int {
	var known *failure
	switch {
	case err == nil:
		return 0
	case errors.As(err, &known):
		return known.code
	}
	return exitFailed
}

// console is a command's standard streams.
type console struct {
	in       io.Reader
	out, err io.Writer
	// These say which streams a person is at.
	inTerminal, outTerminal, errTerminal bool
}

func systemConsole() *console {
	isTerminal := func(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
	return &console{os.Stdin, os.Stdout, os.Stderr, isTerminal(os.Stdin), isTerminal(os.Stdout), isTerminal(os.Stderr)}
}

// interruptible runs work with a context that Ctrl-C cancels, where it would end the program.
func interruptible(work func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := work(ctx); err == nil || ctx.Err() == nil {
		return err
	}
	return errors.New("interrupted; a write that was under way may still commit")
}

// note tells the user something beside the command's output.
func (c *console) note(format string, args ...any) { fmt.Fprintf(c.err, format+"\n", args...) }

// chooseFormat checks a format that the user asked for, or gives the default.
func (c *console) chooseFormat(name string) (string, error) {
	switch {
	case name == "" && c.outTerminal:
		return "table", nil
	case name == "":
		return "ndjson", nil
	case format.ByName(name) == nil:
		return "", fail(exitRefused, "there is no format %q; choose one of %s", name, strings.Join(format.Names(), ", "))
	case c.outTerminal && (name == "arrow" || name == "parquet"):
		return "", fail(exitRefused, "%s is binary; send it to a file with > answer.%[1]s", name)
	}
	return name, nil
}

// counted gives "1 row" or "1,234 rows".
func counted(count int64, noun string) string {
	digits := []byte(strconv.FormatInt(count, 10))
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = slices.Insert(digits, i, ',')
	}
	if count != 1 {
		noun += "s"
	}
	return string(digits) + " " + noun
}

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
