package flight

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"tarn/internal/base/fault"
)

var codeOfKind = map[fault.Kind]codes.Code{
	fault.Internal: codes.Internal, fault.Invalid: codes.InvalidArgument,
	fault.Unauthenticated: codes.Unauthenticated, fault.Forbidden: codes.PermissionDenied,
	fault.NotFound: codes.NotFound, fault.Conflict: codes.Aborted,
	fault.TooLarge: codes.ResourceExhausted, fault.Overloaded: codes.ResourceExhausted, fault.DiskFull: codes.ResourceExhausted,
	fault.Unavailable: codes.Unavailable, fault.Timeout: codes.DeadlineExceeded,
}

// codeOfState goes before codeOfKind. A write in doubt is not UNAVAILABLE, which clients and proxies retry.
var codeOfState = map[string]codes.Code{
	fault.StateUndefinedTable: codes.NotFound, fault.StateDuplicateTable: codes.AlreadyExists, fault.StateInDoubt: codes.Unknown,
}

// maxMessageBytes keeps an error, once it is percent-encoded, within the 8 KB of headers that clients take.
const maxMessageBytes = 2000

// statusOf puts the SQLSTATE into the message, which is all that most clients show. An unsupported feature is not
// UNIMPLEMENTED, since drivers take that to mean the whole call, and go on in another way.
func statusOf(err error) *status.Status {
	kind, state := fault.Classify(err)
	code, known := codeOfState[state]
	if errors.Is(err, context.Canceled) {
		code = codes.Canceled
	} else if !known {
		code = codeOfKind[kind]
	}
	message := err.Error()
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes] + "…"
	}
	return status.New(code, strings.ToValidUTF8(message, "\ufffd")+" (SQLSTATE "+state+")")
}

func isInternal(err error) bool {
	kind, _ := fault.Classify(err)
	return kind == fault.Internal
}

func unimplemented(format string, args ...any) error {
	return status.Errorf(codes.Unimplemented, format+" (SQLSTATE "+fault.StateUnsupported+")", args...)
}

const noTransactions = "Flight has no open transactions: use autocommit, in which the statements of one call are one commit, or the Postgres protocol"
