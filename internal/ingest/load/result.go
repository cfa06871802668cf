package load

import (
	"cmp"
	"fmt"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/hive"
	"tarn/internal/base/schema"
)

// Warning names something that was loaded as it stands, but is probably not what the sender meant.
type Warning struct {
	// Line is where the row starts. It is zero for a warning about a folder.
	Line   int64  `json:"line,omitempty"`
	Column string `json:"column"`
	Value  string `json:"value"`
	// Option is the parameter and its value, not yet escaped, that leaves the row out or adds the column.
	Option string `json:"option"`
	// Message says all of the above, and why.
	Message string `json:"message"`
	// File names the part of a multipart body.
	File string `json:"file,omitempty"`

	at Place
}

// maxWarnings is about what a person will read. The rest are counted.
const maxWarnings = 20

// Warn adds a warning.
func (r *Result) Warn(w Warning) {
	if len(r.Warnings) == maxWarnings {
		r.MoreWarnings++
		return
	}
	r.Warnings = append(r.Warnings, w)
}

// Suspect is a value that gives its row away.
type Suspect struct {
	File          string
	At            Place
	Column, Value string
}

// Warning puts a problem between the value and omit, which by default names the value's row.
func (s Suspect) Warning(problem, omit string) Warning {
	option := "omit=" + cmp.Or(omit, Omitting(s.File, s.At))
	column, value := fault.Excerpt(s.Column), fault.Excerpt(s.Value)
	message := fmt.Sprintf("line %d: column %q: %q %s; %s leaves the row out",
		s.At.Line, column, value, problem, option)
	return Warning{s.At.Line, column, value, option, message, s.File, s.At}
}

// warnOfFolder does so once for each name.
func (r *Result) warnOfFolder(file string, partition hive.Partition) {
	const option = "partitions=all"
	column, value := fault.Excerpt(partition.Name), fault.Excerpt(partition.Value)
	same := func(w Warning) bool { return w.Option == option && schema.Fold(w.Column) == schema.Fold(column) }
	if len(r.Warnings) == maxWarnings || slices.ContainsFunc(r.Warnings, same) {
		return
	}
	message := fmt.Sprintf(
		"folders such as %q are not loaded, as the table has no column %q; %s gives a new table that column",
		column+"="+value, column, option)
	r.Warn(Warning{Column: column, Value: value, Option: option, Message: message, File: file})
}

// WarnOfText adds warnings of values that made a column text. One row gets one warning.
func (r *Result) WarnOfText(warnings []Warning) {
	ofRows := len(r.Warnings)
	for _, w := range warnings {
		sameRow := func(other Warning) bool { return other.File == w.File && other.at == w.at }
		if index := slices.IndexFunc(r.Warnings[:ofRows], sameRow); index >= 0 {
			r.Warnings[index].Message += fmt.Sprintf("; as it stands, it makes column %q text", w.Column)
		} else {
			r.Warn(w)
		}
	}
}

// Result describes a body that was read.
type Result struct {
	// Rows counts the rows that were emitted.
	Rows int64
	// RejectedRows counts the rows that Options.SkipBad skipped, and Rejected holds the first 100.
	RejectedRows int64
	Rejected     []Rejection
	// Warnings holds the first 20, and MoreWarnings counts the rest.
	Warnings     []Warning
	MoreWarnings int64
}

// Rejection says why a row was skipped.
type Rejection struct {
	// Line is where the row starts in text, and the row's number in Arrow and Parquet.
	Line  int64  `json:"line"`
	Error string `json:"error"`
	// File names the part of a multipart body.
	File string `json:"file,omitempty"`
}
