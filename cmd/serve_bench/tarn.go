package main

import (
	"os"
	"os/exec"
	"path/filepath"
)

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
