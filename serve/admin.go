package serve

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"tarn/internal/query"
)

func (x *exchange) onlyAdminGet(action string) error {
	if err := x.role.Require(query.Admin, action); err != nil {
		return err
	}
	return x.onlyGet()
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
	report, err := query.Check(ctx, x.engine.Store, x.engine.Executor)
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
