package main

import (
	"context"
	"net"
	"os"

	"tarn/loadgen"
	"tarn/loadgen/duckpeer"
	"tarn/loadgen/process"
)

// Hidden subcommands give the floor and the DuckDB peer their own processes:
// "serve_bench floor ADDR" and "serve_bench duckdb FILE ADDR".
const (
	floorCommand  = "floor"
	duckDBCommand = "duckdb"
)

func startFloor(ctx context.Context, self, dir string) (floor *process.Child, addr string, err error) {
	if addr, err = process.FreeAddr(); err != nil {
		return nil, "", err
	}
	floor, err = process.Start(ctx, process.Spec{Name: "the floor", Dir: dir, Command: []string{self, floorCommand, addr}, Ready: process.AnswersReady(addr)})
	return floor, addr, err
}

func serveFloor(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return loadgen.ServeFloor(listener)
}

func serveDuckDB(ctx context.Context, file, addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return duckpeer.Serve(ctx, listener, file, os.Getenv(loadgen.DuckDBTokenVariable))
}
