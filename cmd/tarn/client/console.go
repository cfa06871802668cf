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

	"golang.org/x/term"

	"tarn/internal/base/format"
)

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
