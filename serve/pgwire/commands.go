package pgwire

import (
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// command runs a statement that the node does not see, and returns its tag. COPY FROM sends its own.
type command func(*session, *portal) (tag string, err error)

func commandOf(s sqltext.Statement) command {
	switch {
	case s.Is(0, "SELECT"):
		return nil
	case s.IsAny(0, "BEGIN", "START"):
		return func(c *session, p *portal) (string, error) { return c.transaction.begin(p.Statement) }
	case s.IsAny(0, "COMMIT", "END", "ROLLBACK", "ABORT"):
		return func(c *session, p *portal) (string, error) { return c.transaction.end(p.Statement) }
	case s.Is(0, "SAVEPOINT"):
		return func(c *session, p *portal) (string, error) { return "SAVEPOINT", c.transaction.save(p.Statement) }
	case s.Is(0, "RELEASE"):
		return func(c *session, p *portal) (string, error) { return "RELEASE", c.transaction.release(p.Statement) }
	case s.Is(0, "SET"):
		return func(c *session, p *portal) (string, error) { return "SET", c.settings.set(p.Statement) }
	case s.Is(0, "RESET"):
		return func(c *session, p *portal) (string, error) {
			return "RESET", c.settings.reset(p.Statement, c.transaction.status == inBlock)
		}
	case s.Is(0, "DEALLOCATE"):
		return deallocate
	case s.Is(0, "DISCARD"):
		return discard
	case s.Is(0, "COPY"):
		return copyRows
	case s.IsAny(0, "FETCH", "MOVE"):
		return fetch
	case s.Is(0, "CLOSE"):
		return closeCursor
	case s.Is(0, "PREPARE"):
		return prepare
	case s.IsAny(0, "VACUUM", "ANALYZE", "UNLISTEN"):
		if verb, _ := s.Verb(); verb != sqltext.Erase {
			return doNothing
		}
	case s.IsAny(0, "LISTEN", "NOTIFY", "LOCK", "GRANT", "REVOKE", "DO"):
		return refuse
	}
	return nil
}

// doNothing answers for housekeeping that tarn does by itself, or has no need of.
func doNothing(_ *session, p *portal) (string, error) {
	return strings.ToUpper(string(p.Token(0))), nil
}

func refuse(_ *session, p *portal) (string, error) {
	return "", fault.Unsupported("%s is not supported", strings.ToUpper(string(p.Token(0))))
}

func deallocate(c *session, p *portal) (string, error) {
	s := p.Statement
	at := s.Skip(1, "PREPARE")
	switch {
	case at != s.Len()-1:
		return "", errSyntax(s, at+1)
	case s.Is(at, "ALL"):
		c.prepared.dropNamed()
		return "DEALLOCATE ALL", nil
	case c.prepared.byName[nameAt(s, at)] == nil:
		return "", errNoStatement(nameAt(s, at))
	}
	c.prepared.drop(nameAt(s, at))
	return "DEALLOCATE", nil
}

func discard(c *session, p *portal) (string, error) {
	s := p.Statement
	switch {
	case s.Len() != 2 || !s.IsAny(1, "ALL", "PLANS", "SEQUENCES", "TEMP", "TEMPORARY"):
		return "", errSyntax(s, 1)
	case s.Is(1, "ALL") && c.transaction.status != idle:
		return "", fault.Bad(stateInTransaction, "DISCARD ALL cannot run inside a transaction block")
	case s.Is(1, "ALL"):
		c.prepared.dropNamed()
		c.cursors.closeAll()
		c.settings.resetAll()
	}
	return "DISCARD " + strings.ToUpper(string(s.Token(1))), nil
}

// nameAt folds a name unless it is quoted.
func nameAt(s sqltext.Statement, at int) string {
	if s.Kind(at) == sqltext.QuotedName {
		return s.Unquoted(at)
	}
	return schema.Fold(s.Unquoted(at))
}

// namesIn reads a list of names in brackets. It gives none, and stays at open, if that is not there.
func namesIn(s sqltext.Statement, open int) (names []string, next int) {
	for at := open + 1; s.Is(open, "(") && (s.Kind(at) == sqltext.Word || s.Kind(at) == sqltext.QuotedName); at += 2 {
		if names = append(names, s.Unquoted(at)); s.Is(at+1, ")") {
			return names, at + 2
		} else if !s.Is(at+1, ",") {
			break
		}
	}
	return nil, open
}
