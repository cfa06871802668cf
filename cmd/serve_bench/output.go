package main

import (
	"bytes"
	"fmt"
	"io"
	"os"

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
