package ingest

import (
	"encoding/csv"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// splitList reads one line of CSV, so that quotes let a name have a comma. It returns nil for anything else.
func splitList(value string) []string {
	records, err := csv.NewReader(strings.NewReader(value)).ReadAll()
	if err != nil || len(records) != 1 {
		return nil
	}
	return records[0]
}

var delimiterNames = map[string]byte{"comma": ',', "semicolon": ';', "tab": '\t', `\t`: '\t', "pipe": '|', "space": ' '}

// Options says how to read a body. Its fields are described in package load.
type Options load.Options

// Set takes one query parameter, and reports whether its name is that of an option for reading files.
func (o *Options) Set(name, value string) (known bool, err error) {
	word := strings.ToLower(value)
	var valid bool
	var wanted string
	switch name {
	case "omit":
		o.Omit, valid = load.ParseOmissions(splitList(value))
		wanted = "a list such as 2,row7,last,headers,FILE:5"
	case "epoch":
		o.Epochs, valid = load.ParseEpochs(splitList(value))
		wanted = "s, ms, us or ns, or a list such as created:s,seen:ms that has each column once"
	case "partitions":
		o.Partitions, valid = partitionModes[word]
		wanted = "ignore, known or all"
	case "dates":
		o.Dates, valid = map[string]parse.Convention{"dmy": parse.DayFirst, "mdy": parse.MonthFirst}[word]
		wanted = "dmy or mdy"
	case "decimal":
		o.Decimal, valid = map[string]parse.Convention{"point": parse.DecimalPoint, "comma": parse.DecimalComma}[word]
		wanted = "point or comma"
	case "delimiter":
		o.Delimiter, valid = delimiterNames[word]
		if len(value) == 1 && parse.CanDelimit(value[0]) {
			o.Delimiter, valid = value[0], true
		}
		wanted = "comma, semicolon, tab, pipe, space or one other ASCII sign"
	case "header":
		o.HeaderLine, err = strconv.ParseInt(value, 10, 64)
		valid = err == nil && o.HeaderLine > 0
		if word == "none" {
			o.HeaderLine, valid = load.NoHeader, true
		}
		wanted = "the number of the header's line, or none"
	case "encoding":
		o.Encoding, err = htmlindex.Get(value)
		valid = err == nil && o.Encoding != encoding.Replacement
		wanted = "a name such as utf-8, windows-1250 or shift_jis"
	case "null":
		o.Nulls, valid = append(slices.Clip(o.Nulls), value), true
	case "format":
		o.Debezium, valid, wanted = true, word == "debezium", "debezium; other formats are recognised by their content"
	case "decimals":
		o.Decimals, valid = map[string]load.DecimalForm{"text": load.DecimalsAsText, "base64": load.DecimalsAsBase64}[word]
		wanted = "text or base64"
	case "placeholder":
		o.Placeholder, valid, wanted = value, value != "", "the text of Debezium's unavailable.value.placeholder"
	default:
		return false, nil
	}
	if !valid {
		return true, fault.Bad(fault.StateBadParameter, "%s=%s is not valid: give %s",
			name, fault.Excerpt(value), wanted)
	}
	return true, nil
}

var partitionModes = map[string]load.PartitionMode{
	"ignore": load.NoPartitions, "known": load.KnownPartitions, "all": load.AllPartitions,
}
