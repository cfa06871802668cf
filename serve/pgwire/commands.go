package pgwire

import (
	"cmp"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// command runs a statement that the engine does not see.
type command func(*session, sqltext.Statement) error

func commandOf(s sqltext.Statement) command {
	switch {
	case s.Is(0, "SELECT"):
		return nil
	case s.IsAny(0, "BEGIN", "START"):
		return (*session).begin
	case s.IsAny(0, "COMMIT", "END", "ROLLBACK", "ABORT"):
		return (*session).end
	case s.Is(0, "SAVEPOINT"):
		return (*session).save
	case s.Is(0, "RELEASE"):
		return (*session).releaseSavepoint
	case s.Is(0, "SET"):
		return (*session).set
	case s.Is(0, "RESET"):
		return (*session).reset
	case s.Is(0, "DEALLOCATE"):
		return (*session).deallocate
	case s.Is(0, "DISCARD"):
		return (*session).discard
	case s.Is(0, "COPY"):
		return (*session).copyIn
	case s.IsAny(0, "VACUUM", "ANALYZE", "UNLISTEN"), s.Is(0, "CLOSE", "ALL"):
		return (*session).doNothing
	case s.IsAny(0, "DECLARE", "FETCH", "MOVE", "CLOSE", "PREPARE", "EXECUTE", "LISTEN", "NOTIFY", "LOCK", "GRANT", "REVOKE", "DO"):
		return (*session).refuse
	}
	return nil
}

func errSyntax(s sqltext.Statement, at int) error {
	if at >= s.Len() {
		return fault.Bad(fault.StateSyntax, "syntax error at end of input")
	}
	return fault.Bad(fault.StateSyntax, "syntax error at or near %q", fault.Excerpt(s.Token(at)))
}

// doNothing answers for housekeeping that tarn does by itself, or has no need of.
func (c *session) doNothing(s sqltext.Statement) error {
	if s.Is(0, "CLOSE") {
		c.prepared.dropPortals()
		c.complete("CLOSE CURSOR ALL", uncounted)
	} else {
		c.complete(strings.ToUpper(string(s.Token(0))), uncounted)
	}
	return nil
}

func (c *session) refuse(s sqltext.Statement) error {
	name, hint := strings.ToUpper(string(s.Token(0))), ""
	if s.IsAny(0, "DECLARE", "FETCH", "MOVE", "CLOSE", "PREPARE", "EXECUTE") {
		hint = "; use the driver's own prepared statements and fetch size"
	}
	return fault.Unsupported("%s is not supported%s", name, hint)
}

func (c *session) deallocate(s sqltext.Statement) error {
	switch at := s.Skip(1, "PREPARE"); {
	case at != s.Len()-1:
		return errSyntax(s, at+1)
	case s.Is(at, "ALL"):
		c.prepared.dropNamed()
		c.complete("DEALLOCATE ALL", uncounted)
	case c.prepared.statements[nameAt(s, at)] == nil:
		return errNoStatement(nameAt(s, at))
	default:
		c.prepared.dropStatement(nameAt(s, at))
		c.complete("DEALLOCATE", uncounted)
	}
	return nil
}

func (p *prepared) dropNamed() {
	for name := range p.statements {
		if name != "" {
			p.dropStatement(name)
		}
	}
}

func (c *session) discard(s sqltext.Statement) error {
	switch {
	case s.Len() != 2 || !s.IsAny(1, "ALL", "PLANS", "SEQUENCES", "TEMP", "TEMPORARY"):
		return errSyntax(s, 1)
	case s.Is(1, "ALL") && c.transaction.status != idle:
		return fault.Bad(stateInTransaction, "DISCARD ALL cannot run inside a transaction block")
	case s.Is(1, "ALL"):
		c.prepared.dropNamed()
		c.resetAll()
	}
	c.complete("DISCARD "+strings.ToUpper(string(s.Token(1))), uncounted)
	return nil
}

func (c *session) resetAll() {
	t := &c.transaction
	t.before, t.lasting, c.settings = cmp.Or(t.before, c.settings), c.initial, c.initial
}

// settingAt reads the name of a setting, which may have dots.
func settingAt(s sqltext.Statement, at int) (name string, next int) {
	if s.Is(at, "TIME", "ZONE") {
		return "timezone", at + 2
	}
	path, next := s.Name(at)
	return schema.Fold(strings.Join(path, ".")), next
}

func (c *session) reset(s sqltext.Statement) (err error) {
	switch name, next := settingAt(s, 1); {
	case s.Is(1, "SESSION", "AUTHORIZATION"), name == "role":
	case name == "" || next < s.Len():
		return errSyntax(s, next)
	case s.Is(1, "ALL"):
		readOnly := c.readOnlySetting()
		if c.resetAll(); c.transaction.status == inBlock {
			err = c.change("transaction_read_only", readOnly, true)
		}
	default:
		err = c.change(name, c.initial.values[name], false)
	}
	if err == nil {
		c.complete("RESET", uncounted)
	}
	return err
}

func (c *session) set(s sqltext.Statement) (err error) {
	at, local := 1, s.Is(1, "LOCAL")
	if local || s.Is(1, "SESSION") {
		at++
	}
	switch {
	case s.Is(at, "CHARACTERISTICS", "AS", "TRANSACTION"):
		err = c.setModes(s, at+3, "default_transaction_", false)
	case s.Is(at, "TRANSACTION"):
		err = c.setModes(s, at+1, "transaction_", true)
	case s.Is(at, "ROLE", "NONE"), s.Is(at, "AUTHORIZATION", "DEFAULT"):
	case s.IsAny(at, "ROLE", "AUTHORIZATION"):
		err = fault.Unsupported("tarn has no roles: a connection's rights are those of the token that it gave as its password")
	case s.Is(at, "NAMES"):
		err = c.assign("client_encoding", s.From(at+1), local)
	case s.Is(at, "SCHEMA"):
		err = c.assign("search_path", s.From(at+1), local)
	case s.Is(at, "TIME", "ZONE", "INTERVAL"):
		// An interval counts east from Greenwich, as a number does, and a string with a colon west.
		east := strings.NewReplacer("+", "", "-", "+").Replace(s.Unquoted(at + 3))
		if !strings.HasPrefix(east, "+") {
			east = "-" + east
		}
		err = c.change("timezone", "UTC"+east, local)
	case s.Is(at, "TIME", "ZONE"):
		err = c.assign("timezone", s.From(at+2), local)
	default:
		name, next := settingAt(s, at)
		if !s.IsAny(next, "=", "TO") {
			return errSyntax(s, next)
		}
		err = c.assign(name, s.From(next+1), local)
	}
	if err == nil {
		c.complete("SET", uncounted)
	}
	return err
}

// assign gives a setting a list of words, strings and numbers.
func (c *session) assign(name string, list sqltext.Statement, local bool) error {
	if list.Len() == 1 && list.IsAny(0, "DEFAULT", "LOCAL") {
		return c.change(name, c.initial.values[name], local)
	}
	var parts []string
	for _, part := range list.Split(",") {
		switch kind := part.Kind(0); {
		case part.Len() == 2 && part.IsAny(0, "-", "+") && part.Kind(1) == sqltext.Number:
			parts = append(parts, part.Unquoted(0)+part.Unquoted(1))
		case part.Len() > 1 || kind > sqltext.String:
			return errSyntax(part, min(1, part.Len()-1))
		case kind == sqltext.Word:
			parts = append(parts, nameAt(part, 0))
		default:
			parts = append(parts, part.Unquoted(0))
		}
	}
	if parts == nil {
		return errSyntax(list, 0)
	}
	return c.change(name, strings.Join(parts, ", "), local)
}

// change sets a setting, until the transaction ends if local is set.
func (c *session) change(name, value string, local bool) error {
	t := &c.transaction
	changed, err := c.settings.with(c, name, value)
	if err != nil {
		return err
	}
	lasting := cmp.Or(t.lasting, c.settings)
	if !local && !strings.HasPrefix(name, "transaction_") {
		if lasting, err = lasting.with(c, name, value); err != nil {
			return err
		}
	}
	t.before, t.lasting, c.settings = cmp.Or(t.before, c.settings), lasting, changed
	return nil
}
