package pgwire

import (
	"errors"
	"os"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node"
)

// status is in the order of ReadyForQuery's letters I, T and E. An implicit transaction is idle.
type status uint8

const (
	idle status = iota
	inBlock
	failed
)

const (
	stateInTransaction = "25001"
	stateNoTransaction = "25P01"
	maxSavepoints      = 10_000
)

// transaction is what a session has done since its last commit.
type transaction struct {
	status status
	writes node.Transaction
	gaps   []gap
	bytes  int
	// spools hold the rows of each COPY.
	spools     []*os.File
	savepoints []savepoint
	// before is what ROLLBACK restores, and lasting what COMMIT leaves: no SET LOCAL. They are nil until a SET.
	before, lasting *settings
}

type savepoint struct {
	name              string
	writes            int
	settings, lasting *settings
}

// checkNotFailed lets only the end of a failed transaction through.
func (c *session) checkNotFailed(s sqltext.Statement) error {
	if c.transaction.status != failed || s.Len() == 0 || s.IsAny(0, "COMMIT", "END", "ROLLBACK", "ABORT") {
		return nil
	}
	return fault.Bad("25P02", "current transaction is aborted, commands ignored until end of transaction block")
}

// commitWrites commits what has been written, and leaves the rest of the transaction as it is.
func (c *session) commitWrites() error {
	err := c.settle(true)
	if err == nil {
		c.transaction.writes.Truncate(0)
	}
	return err
}

func (c *session) commit() error {
	if err := c.settle(true); err != nil {
		return err
	}
	if lasting := c.transaction.lasting; lasting != nil {
		c.settings = lasting
	}
	c.forgetTransaction()
	return nil
}

func (c *session) rollBack() {
	if before := c.transaction.before; before != nil {
		c.settings = before
	}
	c.forgetTransaction()
}

func (c *session) forgetTransaction() {
	if len(c.transaction.gaps) > 0 {
		c.out = c.out[:min(len(c.out), c.transaction.gaps[0].at)]
	}
	for _, spool := range c.transaction.spools {
		// The file has no name, and nothing in it is wanted any more.
		_ = spool.Close()
	}
	c.transaction = transaction{}
	c.prepared.dropPortals()
}

func (c *session) begin(s sqltext.Statement) error {
	at := 1
	if s.IsAny(at, "TRANSACTION", "WORK") {
		at++
	} else if s.Is(0, "START") {
		return errSyntax(s, at)
	}
	if c.transaction.status == inBlock {
		c.warn(stateInTransaction, "there is already a transaction in progress")
	}
	if err := c.setModes(s, at, "transaction_", true); err != nil {
		return err
	}
	if c.transaction.status = inBlock; s.Is(0, "START") {
		c.complete("START TRANSACTION", uncounted)
	} else {
		c.complete("BEGIN", uncounted)
	}
	return nil
}

// setModes reads ISOLATION LEVEL, READ ONLY and the like, into the settings whose names have the prefix.
func (c *session) setModes(s sqltext.Statement, at int, prefix string, local bool) (err error) {
	for at < s.Len() && err == nil {
		switch at = s.Skip(at, ","); {
		case s.Is(at, "ISOLATION", "LEVEL", "SERIALIZABLE"):
			at, err = at+3, c.change(prefix+"isolation", "serializable", local)
		case s.Is(at, "ISOLATION", "LEVEL"):
			at, err = at+4, c.change(prefix+"isolation", s.Unquoted(at+2)+" "+s.Unquoted(at+3), local)
		case s.Is(at, "READ", "ONLY"):
			at, err = at+2, c.change(prefix+"read_only", "on", local)
		case s.Is(at, "READ", "WRITE"):
			at, err = at+2, c.change(prefix+"read_only", "off", local)
		case s.Is(s.Skip(at, "NOT"), "DEFERRABLE"):
			at = s.Skip(at, "NOT") + 1
		default:
			err = errSyntax(s, at)
		}
	}
	return err
}

// end runs COMMIT, ROLLBACK and their synonyms.
func (c *session) end(s sqltext.Statement) error {
	at, commits := 1, s.IsAny(0, "COMMIT", "END")
	if s.IsAny(at, "TRANSACTION", "WORK") {
		at++
	}
	if !commits && s.Is(at, "TO") {
		return c.rollBackTo(s, at+1)
	} else if s.Skip(at, "AND", "NO", "CHAIN") < s.Len() {
		return fault.Unsupported("%s is not supported; end the transaction without options", fault.Excerpt(s.String()))
	}
	was, tag := c.transaction.status, "ROLLBACK"
	if !commits || was == failed {
		c.rollBack()
	} else if err := c.commit(); err != nil {
		if errors.As(err, new(errAtCommit)) {
			c.rollBack()
		}
		return err
	} else {
		tag = "COMMIT"
	}
	if was == idle {
		c.warn(stateNoTransaction, "there is no transaction in progress")
	}
	c.complete(tag, uncounted)
	return nil
}

func (c *session) savepointName(s sqltext.Statement, at int) (string, error) {
	if at < s.Len()-1 {
		at = s.Skip(at, "SAVEPOINT")
	}
	if at != s.Len()-1 {
		return "", errSyntax(s, min(at+1, s.Len()))
	} else if c.transaction.status == idle {
		return "", fault.Bad(stateNoTransaction, "savepoints can only be used in transaction blocks")
	}
	return nameAt(s, at), nil
}

// nameAt folds a name unless it is quoted.
func nameAt(s sqltext.Statement, at int) string {
	if s.Kind(at) == sqltext.QuotedName {
		return s.Unquoted(at)
	}
	return schema.Fold(s.Unquoted(at))
}

func (c *session) save(s sqltext.Statement) error {
	t := &c.transaction
	name, err := c.savepointName(s, 1)
	if err != nil {
		return err
	} else if len(t.savepoints) >= maxSavepoints || len(name) > maxValueBytes {
		return fault.Bad(fault.StateLimit, "a transaction can have %d savepoints, with names of up to %d bytes", maxSavepoints, maxValueBytes)
	}
	t.savepoints = append(t.savepoints, savepoint{name, t.writes.Len(), c.settings, t.lasting})
	c.complete("SAVEPOINT", uncounted)
	return nil
}

func (c *session) findSavepoint(s sqltext.Statement, at int) (int, error) {
	name, err := c.savepointName(s, at)
	if err != nil {
		return 0, err
	}
	for i, point := range slices.Backward(c.transaction.savepoints) {
		if point.name == name {
			return i, nil
		}
	}
	return 0, fault.Bad("3B001", "savepoint %q does not exist", fault.Excerpt(name))
}

func (c *session) releaseSavepoint(s sqltext.Statement) error {
	index, err := c.findSavepoint(s, 1)
	if err == nil {
		c.transaction.savepoints = c.transaction.savepoints[:index]
		c.complete("RELEASE", uncounted)
	}
	return err
}

func (c *session) rollBackTo(s sqltext.Statement, at int) error {
	index, err := c.findSavepoint(s, at)
	if err != nil {
		return err
	}
	t := &c.transaction
	point := t.savepoints[index]
	t.writes.Truncate(point.writes)
	t.status, t.savepoints, t.lasting, c.settings = inBlock, t.savepoints[:index+1], point.lasting, point.settings
	c.complete("ROLLBACK", uncounted)
	return nil
}
