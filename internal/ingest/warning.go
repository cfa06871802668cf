package ingest

import (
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

	at place
}

// maxWarnings is about what a person will read. The rest are counted.
const maxWarnings = 20

func (r *Result) warn(w Warning) {
	if len(r.Warnings) == maxWarnings {
		r.MoreWarnings++
		return
	}
	r.Warnings = append(r.Warnings, w)
}

// suspect is a value that gives its row away.
type suspect struct {
	file          string
	at            place
	column, value string
}

// warning puts a problem between the value and the option that leaves its row out.
func (s suspect) warning(problem string) Warning {
	return s.warningWith(problem, "omit="+omitting(s.file, s.at))
}

func (s suspect) warningWith(problem, option string) Warning {
	column, value := fault.Excerpt(s.column), fault.Excerpt(s.value)
	message := fmt.Sprintf("line %d: column %q: %q %s; %s leaves the row out", s.at.line, column, value, problem, option)
	return Warning{Line: s.at.line, Column: column, Value: value, Option: option, Message: message, File: s.file, at: s.at}
}

// warnOfFolder does so once for each name.
func (r *Result) warnOfFolder(file string, partition hive.Partition) {
	const option = "partitions=all"
	column, value := fault.Excerpt(partition.Name), fault.Excerpt(partition.Value)
	same := func(w Warning) bool { return w.Option == option && schema.Fold(w.Column) == schema.Fold(column) }
	if len(r.Warnings) == maxWarnings || slices.ContainsFunc(r.Warnings, same) {
		return
	}
	message := fmt.Sprintf("folders such as %q are not loaded, as the table has no column %q; %s gives a new table that column",
		column+"="+value, column, option)
	r.warn(Warning{Column: column, Value: value, Option: option, Message: message, File: file})
}

// AddWarnings adds the values that made a column text to the result of reading the body.
func (i *Inferred) AddWarnings(result *Result) {
	ofRows := len(result.Warnings)
	for _, w := range i.warnings {
		sameRow := func(other Warning) bool { return other.File == w.File && other.at == w.at }
		if index := slices.IndexFunc(result.Warnings[:ofRows], sameRow); index >= 0 {
			result.Warnings[index].Message += fmt.Sprintf("; as it stands, it makes column %q text", w.Column)
		} else {
			result.warn(w)
		}
	}
}
