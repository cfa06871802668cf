package fault

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"
)

func TestClassifySeesThroughWrapping(t *testing.T) {
	for _, c := range []struct {
		err   error
		kind  Kind
		state string
	}{
		{errors.New("unknown"), Internal, StateInternal},
		{Bad(StateSyntax, "near %q", "x"), Invalid, StateSyntax},
		{Unsupported("no"), Invalid, StateUnsupported},
		{New(Overloaded, StateOverloaded, "waited: %w", context.DeadlineExceeded), Overloaded, StateOverloaded},
		{context.DeadlineExceeded, Timeout, StateCanceled},
		{context.Canceled, Unavailable, StateCanceled},
		{&fs.PathError{Op: "write", Err: syscall.EDQUOT}, DiskFull, StateDiskFull},
		{Bad(StateBadData, "spool: %w", syscall.ENOSPC), DiskFull, StateDiskFull},
	} {
		if kind, state := Classify(fmt.Errorf("line 3: %w", c.err)); kind != c.kind || state != c.state {
			t.Errorf("%v is %d, %s; want %d, %s", c.err, kind, state, c.kind, c.state)
		}
	}
}

func TestExcerptEndsBetweenCharacters(t *testing.T) {
	whole := strings.Repeat("a", 80)
	for value, want := range map[string]string{whole: whole, whole + "b": whole + "…", whole[1:] + "日": whole[1:] + "…"} {
		if got := Excerpt(value); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
