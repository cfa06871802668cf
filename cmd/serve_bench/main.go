// Command serve_bench measures a tarn server against an empty HTTP handler, and checks every answer.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"tarn/loadgen"
)

func main() {
	if err := dispatch(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "serve_bench:", err)
		os.Exit(1)
	}
}

func dispatch(args []string) error {
	if len(args) == 2 && args[0] == floorCommand {
		return serveFloor(args[1])
	}
	opts, err := parseOptions(args)
	if err != nil {
		return fmt.Errorf("%w (see --help)", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	return run(ctx, opts, os.Stdout)
}

// run prints only after everything is cleaned up, since a closed pipe ends the process at once.
func run(ctx context.Context, opts *options, out io.Writer) error {
	report, err := measure(ctx, opts)
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case errors.Is(err, loadgen.ErrTableExists):
		return fmt.Errorf("%w; pass --replace-table to drop it and all its rows", err)
	case err != nil:
		return err
	case opts.JSON:
		return report.WriteJSON(out)
	default:
		return report.WriteTable(out)
	}
}

// measure starts the processes that the run needs, and ends them after it.
func measure(ctx context.Context, opts *options) (report *loadgen.Report, err error) {
	dir, err := os.MkdirTemp("", "serve_bench-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	config := opts.config()
	if opts.URL == nil {
		var server *child
		if server, err = startTarn(ctx, dir, opts); err != nil {
			return nil, err
		}
		defer func() { err = server.stop(err) }()
		config.Server = server.addr
	}
	if opts.Soak == 0 {
		var floor *child
		if floor, err = startFloor(ctx, dir); err != nil {
			return nil, err
		}
		defer func() { err = floor.stop(err) }()
		config.Floor = floor.addr
	}
	progress, clearProgress := showProgress(os.Stderr)
	defer clearProgress()
	config.Progress = progress
	return loadgen.Run(ctx, config)
}
