package dialect

import (
	"tarn/internal/base/fault"
	"tarn/internal/base/sqltext"
)

// isStored reports whether a statement's expressions are kept, to be evaluated later for other sessions.
// That holds for a view and for a column's default, but CREATE TABLE … AS keeps only rows.
func isStored(s sqltext.Statement) bool {
	makesRows := s.Is(0, "CREATE") && s.Is(s.Skip(1, "OR", "REPLACE"), "TABLE") && s.Find(0, "AS") < s.Len()
	return s.IsAny(0, "CREATE", "ALTER") && !makesRows
}

// refuseIfStored is for what is written into the text as a constant, but is not the same for
// every session or for all time.
func (t *translator) refuseIfStored(name string) {
	if t.stored {
		t.fail(fault.Unsupported("%s cannot be in a view or a default, which would keep the value that it has now, "+
			"for this connection; put it in the query or the INSERT", name))
	}
}

// transient marks a function whose value is that of one session, one build or one state of the catalog.
func transient(rewrite function) function {
	return func(c call) string {
		c.refuseIfStored(c.name)
		return rewrite(c)
	}
}
