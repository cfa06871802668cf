// Command serve_bench measures a tarn server against an empty HTTP handler and its peers, and checks every answer.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"tarn/loadgen/drive"
	"tarn/loadgen/drive/process"
	"tarn/loadgen/peer"
	"tarn/loadgen/peer/duckpeer"
	"tarn/loadgen/report"
	"tarn/loadgen/scenario"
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if len(args) == 3 && args[0] == duckDBCommand {
		return serveDuckDB(ctx, args[1], args[2])
	}
	opts, err := parseOptions(args)
	if err != nil {
		return fmt.Errorf("%w (see --help)", err)
	}
	if len(opts.From) > 0 {
		return showSaved(os.Stdout, opts)
	}
	return run(ctx, opts, os.Stdout)
}

// run prints only after everything is cleaned up, since a closed pipe ends the process at once.
func run(ctx context.Context, opts *options, out io.Writer) error {
	result, err := measure(ctx, opts)
	switch {
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	case errors.Is(err, scenario.ErrTableExists):
		err = fmt.Errorf("%w; pass --replace-table to drop it and all its rows", err)
	}
	if result == nil {
		return err
	}
	return errors.Join(err, show(out, opts, result))
}

// measure gives the run its directory and its floor, and removes them after it.
func measure(ctx context.Context, opts *options) (_ *report.Report, err error) {
	config := opts.config
	if opts.URL == nil {
		if config.Tarn, err = findTarn(opts.Tarn); err != nil {
			return nil, fmt.Errorf("find the tarn program: %w; run make build, or pass --tarn PATH or --url", err)
		}
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	config.DuckDB = []string{self, duckDBCommand}
	if config.Dir, err = os.MkdirTemp("", "serve_bench-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(config.Dir)) }()
	if opts.Soak == 0 && config.Suite == nil {
		var floor *drive.Server
		if floor, err = startFloor(ctx, self, config.Dir); err != nil {
			return nil, err
		}
		config.Floor = floor.Addr
		defer func() { err = floor.Close(err) }()
	}
	progress, clearProgress := showProgress(os.Stderr)
	defer clearProgress()
	config.Progress = progress
	return scenario.Run(ctx, config)
}

// findTarn prefers the program beside this one, which was built from the same source.
func findTarn(chosen string) (string, error) {
	if chosen != "" {
		return exec.LookPath(chosen)
	}
	if self, err := os.Executable(); err == nil {
		if sibling, err := exec.LookPath(filepath.Join(filepath.Dir(self), "tarn")); err == nil {
			return sibling, nil
		}
	}
	return exec.LookPath("tarn")
}

// Hidden subcommands give the floor and the DuckDB peer their own processes:
// "serve_bench floor ADDR" and "serve_bench duckdb FILE ADDR".
const (
	floorCommand  = "floor"
	duckDBCommand = "duckdb"
)

func startFloor(ctx context.Context, self, dir string) (*drive.Server, error) {
	command := func(s *drive.Server) []string { return []string{self, floorCommand, s.Addr} }
	return drive.StartServer(ctx, process.Spec{Name: "the floor", Dir: dir}, "", command)
}

func serveFloor(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return peer.ServeFloor(listener)
}

func serveDuckDB(ctx context.Context, file, addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return duckpeer.Serve(ctx, listener, file, os.Getenv(peer.DuckDBTokenVariable))
}
