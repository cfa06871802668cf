package node

import (
	"log/slog"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/sqltext"
)

// maxTextBytes keeps an INSERT of many rows from filling the log, or the record of costs.
const maxTextBytes = 2048

// textOf returns the start of some statements, without their comments.
func textOf(statements ...sqltext.Statement) string {
	var text strings.Builder
	for i, statement := range statements {
		if i > 0 {
			text.WriteString("; ")
		}
		// Every token has a byte, so this many are more than enough.
		text.WriteString(statement.Slice(0, min(statement.Len(), maxTextBytes+1)).String())
		if text.Len() > maxTextBytes {
			return strings.ToValidUTF8(text.String()[:maxTextBytes], "") + "…"
		}
	}
	return text.String()
}

// slowLog logs the statements that take from a length of time up, unless that is zero.
type slowLog struct {
	from   time.Duration
	logger *slog.Logger
}

// note gives a failure's code and not its message, which may quote a parameter's value.
func (l slowLog) note(started time.Time, outcome Outcome, err error, statements ...sqltext.Statement) {
	took := time.Since(started)
	if l.from == 0 || took < l.from {
		return
	}
	name, value := "cache", outcome.String()
	if err != nil {
		name = "sqlstate"
		_, value = fault.Classify(err)
	}
	l.logger.Warn("a statement was slow", "took", took.Round(time.Microsecond), name, value, "sql", textOf(statements...))
}
