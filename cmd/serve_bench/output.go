package main

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"tarn/loadgen/report"
)

// show prints the reports and draws the chart.
func show(out io.Writer, opts *options, reports ...*report.Report) error {
	write := report.WriteText
	if opts.JSON {
		write = report.WriteJSON
	} else if opts.Markdown {
		write = report.WriteMarkdown
	}
	for i, r := range reports {
		if i > 0 {
			fmt.Fprintln(out)
		}
		if err := write(out, r); err != nil {
			return err
		}
	}
	if opts.Chart == "" {
		return nil
	}
	var svg bytes.Buffer
	if err := report.WriteChart(&svg, reports...); err != nil {
		return err
	}
	return os.WriteFile(opts.Chart, svg.Bytes(), 0o644)
}

// showSaved shows earlier runs as one.
func showSaved(out io.Writer, opts *options) error {
	var runs []*report.Report
	for _, path := range opts.From {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		saved, err := report.Read(bytes.NewReader(text))
		if err != nil {
			return fmt.Errorf("read %s: %w", path, err)
		}
		runs = append(runs, saved...)
	}
	return show(out, opts, report.Combine(runs)...)
}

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
