package client

import (
	"strconv"
	"strings"
	"unicode"

	"tarn/internal/ingest"
)

// loadReply is the answer of /append.
type loadReply struct {
	Rows         int64  `json:"rows"`
	Commit       uint64 `json:"commit"`
	Duplicate    bool   `json:"duplicate"`
	RejectedRows int64  `json:"rejected_rows"`
	// Rejected has errors that name their lines.
	Rejected     []ingest.Rejection `json:"rejected"`
	ReplacedRows int64              `json:"replaced_rows"`
	// Columns are those of a table that the load made.
	Columns      []columnInfo     `json:"columns"`
	Warnings     []ingest.Warning `json:"warnings"`
	MoreWarnings int64            `json:"more_warnings"`
}

// note tells what the count of rows does not.
func (r *loadReply) note(console *console, table string) {
	r.noteColumns(console)
	r.noteRejected(console)
	if r.ReplacedRows > 0 {
		console.note("%s replaced an earlier row of this load that has the same key.", counted(r.ReplacedRows, "row"))
	}
	r.noteWarnings(console, table)
}

func (r *loadReply) noteColumns(console *console) {
	if len(r.Columns) == 0 {
		return
	}
	console.note("The new table has these columns:")
	for _, column := range r.Columns {
		console.note("  %s %s", printable(column.Name), printable(column.Type))
	}
}

// printable keeps a file's text from acting on the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

func inFile(file, message string) string {
	if file == "" {
		return printable(message)
	}
	return printable(file) + ": " + printable(message)
}

func (r *loadReply) noteRejected(console *console) {
	for _, rejected := range r.Rejected {
		console.note("%s", inFile(rejected.File, rejected.Error))
	}
	switch listed := int64(len(r.Rejected)); {
	case r.RejectedRows > listed:
		console.note("Skipped %s; the first %d are above.", counted(r.RejectedRows, "bad row"), listed)
	case listed > 0:
		console.note("Skipped %s.", counted(listed, "bad row"))
	}
}

func (r *loadReply) noteWarnings(console *console, table string) {
	if len(r.Warnings) == 0 {
		return
	}
	for _, warning := range r.Warnings {
		console.note("Warning: %s", inFile(warning.File, warning.Message))
	}
	if r.MoreWarnings > 0 {
		console.note("And %s.", counted(r.MoreWarnings, "more warning"))
	}
	undo := "The rows were loaded all the same"
	if len(r.Columns) > 0 {
		undo = "To start over, drop table " + table
	}
	console.note("%s. Give an option as --option NAME=VALUE.", undo)
}
