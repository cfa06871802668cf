package main

import (
	"context"
	"net"
	"os"

	"tarn/loadgen"
)

// floorCommand is the hidden subcommand, "serve_bench floor ADDR", that gives the floor its own process.
const floorCommand = "floor"

func startFloor(ctx context.Context, dir string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return startChild(ctx, "the floor", dir, self, floorCommand)
}

func serveFloor(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return loadgen.ServeFloor(listener)
}
