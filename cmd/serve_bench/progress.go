package main

import (
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// showProgress draws a bar on out if that is a terminal. A bar that cannot be drawn fails nothing.
func showProgress(out *os.File) (update func(step string, done float64), erase func()) {
	if !term.IsTerminal(int(out.Fd())) {
		return nil, func() {}
	}
	const steps = 1000
	bar := progressbar.NewOptions(steps, progressbar.OptionSetWriter(out),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	update = func(step string, done float64) {
		bar.Describe(step)
		_ = bar.Set(min(int(done*steps), steps-1)) // a full bar takes no more updates
	}
	return update, func() { _ = bar.Finish() }
}
