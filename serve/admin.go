package serve

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/valyala/fasthttp/pprofhandler"

	"tarn/internal/node"
)

func (x *exchange) onlyAdminGet(action string) error {
	if err := x.role.Require(node.Admin, action); err != nil {
		return err
	}
	return x.onlyGet()
}

func (x *exchange) profile() error {
	if err := x.role.Require(node.Admin, "profiling"); err != nil {
		return err
	}
	pprofhandler.PprofHandler(x.ctx)
	return nil
}

// queries is the administrator's, because the text of other users' queries may hold secrets.
func (x *exchange) queries() error {
	if err := x.onlyAdminGet("the list of queries"); err != nil {
		return err
	}
	body, err := json.Marshal(x.engine.Costs())
	x.sendJSON(body)
	return err
}

// untilShutdown bounds work that has no time limit.
func (x *exchange) untilShutdown() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	go func(shutdown <-chan struct{}) {
		select {
		case <-shutdown:
			cancel()
		case <-ctx.Done():
		}
	}(x.ctx.Done())
	return ctx, cancel
}

// check answers 200 whenever the check has run, whatever it found.
func (x *exchange) check() error {
	if err := x.onlyAdminGet("a check"); err != nil {
		return err
	}
	ctx, cancel := x.untilShutdown()
	defer cancel()
	report, err := node.Check(ctx, x.engine.Store, x.engine.Executor)
	if err != nil {
		return err
	}
	body, err := json.Marshal(report)
	x.setCommit(report.Commit)
	x.sendJSON(body)
	return err
}

// backup breaks the connection if it fails half way, so that the reply never looks complete.
func (x *exchange) backup() error {
	if err := x.onlyAdminGet("a backup"); err != nil {
		return err
	}
	ctx, cancel := x.untilShutdown()
	defer cancel()
	backup, err := x.engine.Store.Backup(ctx)
	if err != nil {
		return err
	}
	x.setCommit(backup.Commit)
	x.ctx.SetContentType("application/x-tar")
	reader, writer := io.Pipe()
	logger := x.server.config.Logger
	go func() {
		defer backup.Close()
		err := backup.WriteTar(writer)
		if err != nil && !errors.Is(err, io.ErrClosedPipe) {
			logger.Error("a backup failed", "cause", err)
		}
		writer.CloseWithError(err)
	}()
	x.stream(reader, -1)
	return nil
}
