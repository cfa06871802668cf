package ingest

import (
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"tarn/internal/base/fault"
)

// Set takes one query parameter, and reports whether its name is that of an option for reading files.
func (o *Options) Set(name, value string) (known bool, err error) {
	var valid bool
	var wanted string
	switch name {
	case "omit":
		if items := splitList(value); items != nil {
			o.omit, valid = parseOmissions(items)
		}
		wanted = "a list such as 2,row7,last,headers,FILE:5"
	case "epoch":
		if items := splitList(value); items != nil {
			o.epochs, valid = parseEpochs(items)
		}
		wanted = "s, ms, us or ns, or a list such as created:s,seen:ms that has each column once"
	case "partitions":
		o.partitions, valid = partitionModes[strings.ToLower(value)]
		wanted = "ignore, known or all"
	default:
		return o.Text.Set(name, value)
	}
	if !valid {
		return true, errOption(name, value, wanted)
	}
	return true, nil
}

func errOption(name, value, wanted string) error {
	return fault.Bad(fault.StateBadParameter, "%s=%s is not valid: give %s", name, fault.Excerpt(value), wanted)
}

// splitList reads one line of CSV, so that quotes let a name have a comma. It returns nil for anything else.
func splitList(value string) []string {
	records, err := csv.NewReader(strings.NewReader(value)).ReadAll()
	if err != nil || len(records) != 1 {
		return nil
	}
	return records[0]
}

// cutLabel splits an item such as sales.csv:last. The label is optional.
func cutLabel(item string) (label, word string) {
	colon := strings.LastIndexByte(item, ':')
	return item[:max(colon, 0)], strings.ToLower(strings.TrimSpace(item[colon+1:]))
}

// labelled writes an item for splitList and cutLabel.
func labelled(label, word string) string {
	switch {
	case label == "":
		return word
	case strings.ContainsAny(label, ",\"\r\n"):
		return `"` + strings.ReplaceAll(label, `"`, `""`) + ":" + word + `"`
	}
	return label + ":" + word
}

// TextOptions settles what the text of a CSV or TSV body leaves open. The zero value detects all.
type TextOptions struct {
	delimiter byte
	// headerLine is 0 to find the header, or noHeader.
	headerLine int64
	encoding   encoding.Encoding
	dates      convention
	decimal    convention
	nulls      []string
}

const noHeader = -1

var delimiterNames = map[string]byte{"comma": ',', "semicolon": ';', "tab": '\t', `\t`: '\t', "pipe": '|', "space": ' '}

// Set takes one query parameter, and reports whether its name is that of a text option.
func (o *TextOptions) Set(name, value string) (known bool, err error) {
	word := strings.ToLower(value)
	var valid bool
	var wanted string
	switch name {
	case "dates":
		o.dates, valid = map[string]convention{"dmy": dayFirst, "mdy": monthFirst}[word]
		wanted = "dmy or mdy"
	case "decimal":
		o.decimal, valid = map[string]convention{"point": decimalPoint, "comma": decimalComma}[word]
		wanted = "point or comma"
	case "delimiter":
		if o.delimiter, valid = delimiterNames[word]; len(value) == 1 && canDelimit(value[0]) {
			o.delimiter, valid = value[0], true
		}
		wanted = "comma, semicolon, tab, pipe, space or one other ASCII sign"
	case "header":
		o.headerLine, err = strconv.ParseInt(value, 10, 64)
		if valid = err == nil && o.headerLine > 0; word == "none" {
			o.headerLine, valid = noHeader, true
		}
		wanted = "the number of the header's line, or none"
	case "encoding":
		o.encoding, err = htmlindex.Get(value)
		valid, wanted = err == nil && o.encoding != encoding.Replacement, "a name such as utf-8, windows-1250 or shift_jis"
	case "null":
		o.nulls, valid = append(slices.Clip(o.nulls), value), true
	default:
		return false, nil
	}
	if !valid {
		return true, errOption(name, value, wanted)
	}
	return true, nil
}

func canDelimit(c byte) bool {
	return c != 0 && c < utf8.RuneSelf && c != '"' && c != '\r' && c != '\n' && !isDigit(c) && !isLetter(c)
}
