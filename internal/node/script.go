package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec"
)

// step is a statement, or the statements between BEGIN and its end.
type step struct {
	// number is the place of its first statement, from 1.
	number     int
	verb       sqltext.Verb
	statements []sqltext.Statement
	rollBack   bool
}

// Run runs a request's statements in order, and returns the result of the last.
func (e *Engine) Run(ctx context.Context, buffer []byte, request *Request) (reply Reply, err error) {
	defer func() { e.Stats.Queries[reply.Outcome].Add(1) }()
	steps, err := readScript(request)
	if err != nil {
		return Reply{}, err
	}
	ctx, cancel := request.limit(ctx)
	defer cancel()
	if err := e.Await(ctx, request); err != nil {
		return Reply{}, err
	}
	own := *request
	for i, step := range steps {
		reply.Release()
		if reply, err = e.runStep(ctx, buffer, &own, step); err != nil {
			if err = withCause(ctx, err); i > 0 {
				err = fmt.Errorf("statement %d failed, and those before it stand: %w", step.number, err)
			}
			return Reply{}, err
		}
		// A later query sees what the request itself has written, whatever its stale_ms.
		own.After = max(own.After, reply.Commit)
	}
	return reply, nil
}

func (r *Request) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.Timeout == 0 {
		return ctx, func() {}
	}
	return withLimit(ctx, r.Timeout, "timeout_ms")
}

// Await waits for the commit that a request's After names.
func (e *Engine) Await(ctx context.Context, request *Request) error {
	ctx, cancel := request.limit(ctx)
	defer cancel()
	return withCause(ctx, e.Store.Await(ctx, request.After))
}

func withCause(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return context.Cause(ctx)
	}
	return err
}

// maxStatements bounds what a transaction holds in memory, and for how long it holds up writers.
const maxStatements = 10_000

// readScript checks every statement's kind and rights before any of them runs.
func readScript(request *Request) ([]step, error) {
	script, err := sqltext.Lex(nil, request.SQL)
	if err != nil {
		return nil, err
	}
	statements := script.Split(";")
	if len(statements) > maxStatements {
		return nil, fault.Bad(fault.StateLimit, "the request has %d statements, and the limit is %d; put many rows in one INSERT, or send them to /append", len(statements), maxStatements)
	}
	var steps []step
	inside := false
	for i, statement := range statements {
		verb, at := statement.Verb()
		if err := checkStatement(request, statement, verb, at, inside); err != nil {
			return nil, err
		}
		switch {
		case verb == sqltext.Commit || verb == sqltext.Rollback:
			steps[len(steps)-1].rollBack, inside = verb == sqltext.Rollback, false
		case inside:
			steps[len(steps)-1].statements = append(steps[len(steps)-1].statements, statement)
		case verb == sqltext.Begin:
			steps, inside = append(steps, step{number: i + 1, verb: verb}), true
		default:
			steps = append(steps, step{number: i + 1, verb: verb, statements: []sqltext.Statement{statement}})
		}
	}
	if inside {
		return nil, fault.Bad(fault.StateBadStatement, "BEGIN has no COMMIT, so nothing was run; a transaction must end in the request that starts it")
	}
	if len(steps) == 0 {
		return nil, fault.Bad(fault.StateSyntax, "the request has no SQL statement")
	}
	return steps, nil
}

func checkStatement(request *Request, statement sqltext.Statement, verb sqltext.Verb, at int, inside bool) error {
	name := strings.ToUpper(string(statement.Token(at)))
	ends := verb == sqltext.Commit || verb == sqltext.Rollback
	switch {
	case verb == sqltext.Query:
		return nil
	case verb == sqltext.Other:
		return fault.Unsupported("%s is not supported: SQL reads and changes tarn's tables and views, and cannot reach files, extensions or settings", name)
	case ends && !inside:
		return fault.Bad(fault.StateBadStatement, "%s has no BEGIN before it in this request", name)
	case inside && !ends && !verb.ChangesRows():
		return fault.Unsupported("%s is not supported between BEGIN and COMMIT, where only queries and writes to rows can go", name)
	case (ends || verb == sqltext.Begin || verb == sqltext.Checkpoint) && statement.Len() > at+1 && (statement.Len() > at+2 || !statement.IsAny(at+1, "TRANSACTION", "WORK")):
		return fault.Unsupported("%s takes no options: %s", name, fault.Excerpt(statement.String()))
	case ends || verb == sqltext.Begin || verb == sqltext.Explain:
		return nil
	case request.ReadOnly:
		return fault.Bad(fault.StateReadOnly, "GET only reads; send %s with POST", name)
	case verb.ChangesRows():
		return request.Role.Require(Writer, name)
	}
	return request.Role.Require(Admin, name)
}

func (e *Engine) runStep(ctx context.Context, buffer []byte, request *Request, s step) (Reply, error) {
	var written sqlexec.Written
	var err error
	started := time.Now()
	switch s.verb {
	case sqltext.Query, sqltext.Explain:
		return e.read(ctx, buffer, request, s.statements[0])
	case sqltext.Checkpoint:
		written.Commit = e.Store.Head().Commit
		err = e.Store.Publish(ctx)
	case sqltext.Create, sqltext.Alter, sqltext.Drop:
		err = e.refreshing(ctx, func() (err error) {
			written, err = e.Executor.Define(ctx, s.statements[0], request.Settings)
			return err
		})
	default:
		return e.write(ctx, request, s)
	}
	e.logIfSlow(started, Bypass, withCause(ctx, err), s.statements...)
	return Reply{Written: &written, Commit: written.Commit}, err
}

func (e *Engine) write(ctx context.Context, request *Request, s step) (reply Reply, err error) {
	writes := slices.ContainsFunc(s.statements, func(statement sqltext.Statement) bool {
		verb, _ := statement.Verb()
		return verb.ChangesRows()
	})
	if !writes {
		return e.readAndDrop(ctx, request, s.statements)
	}
	started := time.Now()
	err = e.refreshing(ctx, func() error {
		body := e.cache.NewBuilder()
		defer body.Discard()
		transaction := sqlexec.Transaction{Statements: s.statements, Settings: request.Settings, RollBack: s.rollBack}
		if s.verb != sqltext.Begin {
			transaction.Returning = sinkInto(body, request.Format)
		}
		written, err := e.Executor.Write(ctx, transaction)
		if err != nil {
			return err
		}
		e.Stats.RowsIn.Add(written.Inserted)
		if reply = (Reply{Written: &written, Commit: written.Commit}); written.Returned {
			reply.Written, reply.Body, reply.Returned = nil, body.Finish(), true
		}
		return nil
	})
	e.logIfSlow(started, Bypass, withCause(ctx, err), s.statements...)
	return reply, err
}

// readAndDrop runs a transaction that only reads. It must not take turns, which hold up writers.
func (e *Engine) readAndDrop(ctx context.Context, request *Request, queries []sqltext.Statement) (Reply, error) {
	for _, query := range queries {
		reply, err := e.read(ctx, nil, request, query)
		if err != nil {
			return Reply{}, err
		}
		reply.Release()
	}
	commit := e.Store.Head().Commit
	return Reply{Written: &sqlexec.Written{Commit: commit}, Commit: commit}, nil
}
