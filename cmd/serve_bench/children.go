package main

import (
	"context"
	"net"
	"os"

	"tarn/loadgen/drive"
	"tarn/loadgen/drive/process"
	"tarn/loadgen/peer"
	"tarn/loadgen/peer/duckpeer"
)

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
