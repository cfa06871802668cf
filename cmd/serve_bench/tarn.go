package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

func startTarn(ctx context.Context, dir string, opts *options) (*child, error) {
	program, err := findTarn(opts.Tarn)
	if err != nil {
		return nil, fmt.Errorf("find the tarn program: %w; run make build, or pass --tarn PATH or --url", err)
	}
	args := []string{"serve", "--data", filepath.Join(dir, "data")}
	if opts.MemoryGB > 0 {
		args = append(args, "--memory-gb", strconv.FormatFloat(opts.MemoryGB, 'f', -1, 64))
	}
	return startChild(ctx, "tarn", dir, program, append(args, "--addr")...)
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
