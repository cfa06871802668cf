// Package client holds the commands that talk to a tarn server over HTTP. Each is a kong command.
package client

import (
	"errors"
	"fmt"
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
