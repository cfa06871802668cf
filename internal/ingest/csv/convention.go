package csv

import (
	"bytes"
	"fmt"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// speller rewrites the numbers and dates of a CSV file in their standard form.
type speller struct {
	options *load.Options
	// texts holds the last value's standard form under each convention.
	texts [parse.Either][]byte
}

// given returns the convention that the options set for numbers or for dates.
func (s *speller) given(dates bool) parse.Convention {
	if dates {
		return s.options.Dates
	}
	return s.options.Decimal
}

// respell reports whether text follows a convention, and leaves its standard form in s.texts.
func (s *speller) respell(text []byte, dates bool, way parse.Convention) (ok bool) {
	if dates {
		s.texts[way], ok = parse.Moment(s.texts[way][:0], text, way, s.options.Dates != 0)
	} else {
		s.texts[way], ok = parse.Number(s.texts[way][:0], text, way)
	}
	return ok
}

// isStandard reports whether text is digits alone or a date like 2026-01-02, as most values are.
func isStandard(text []byte, dates bool) bool {
	if dates {
		return len(text) == len("2026-01-02") && text[4] == '-' && text[7] == '-' &&
			parse.IsDigit(text[0]) && parse.IsDigit(text[5])
	}
	rest, found := parse.CutDigits(text)
	return found && len(rest) == 0
}

// follows returns the conventions that text follows, and whether they read it differently.
func (s *speller) follows(text []byte, dates bool) (ways parse.Convention, ambiguous bool) {
	for way := parse.Convention(1); way < parse.Either; way++ {
		if s.respell(text, dates, way) {
			ways |= way
		}
	}
	return ways, ways == parse.Either && !bytes.Equal(s.texts[1], s.texts[2])
}

// example is a value and its line, for a message.
type example struct {
	text string
	line int64
}

// evidence is what the values of one column show of its convention.
type evidence struct {
	// dates is false for a column of numbers.
	dates bool
	// way is zero until it is decided. If a value decided it, that is the proof.
	way   parse.Convention
	proof example
	// ambiguous is the first value that reads two ways, and marks has the marks of all such numbers.
	ambiguous example
	marks     parse.Convention
}

// note takes in what speller.follows said of a value.
func (e *evidence) note(text []byte, line int64, ways parse.Convention, ambiguous bool) {
	switch {
	case ambiguous:
		if e.ambiguous.text == "" {
			e.ambiguous = example{string(text), line}
		}
		if bytes.IndexByte(text, ',') >= 0 {
			e.marks |= parse.DecimalComma
		} else {
			e.marks |= parse.DecimalPoint
		}
	case e.way == 0 && ways != 0 && ways != parse.Either:
		e.way, e.proof = ways, example{string(text), line}
	}
}

func (e *evidence) undecided() bool { return e.way == 0 && e.ambiguous.text != "" }

// provenMark returns the decimal mark that the column's own values prove.
func (e *evidence) provenMark() parse.Convention {
	if e.dates || e.proof.text == "" {
		return 0
	}
	return e.way
}

// decide decides a column in which every number with a mark is like 1.234 or 1,234, from the rest
// of the file: the marks that other columns prove, the delimiter, and whether the column is for
// whole numbers. Nothing decides dates.
func (e *evidence) decide(whole bool, others parse.Convention, delimiter byte) error {
	switch {
	case e.dates, e.marks == parse.Either, others == parse.Either:
	case others == parse.DecimalPoint:
		e.way = parse.DecimalPoint
	case others == parse.DecimalComma:
		// Coordinates and the like keep their points in files that otherwise have commas.
		if e.marks == parse.DecimalComma || whole {
			e.way = parse.DecimalComma
		}
	case e.marks == parse.DecimalPoint && delimiter != ';', whole && delimiter == ',':
		e.way = parse.DecimalPoint
	}
	if e.way == 0 {
		return e.errAmbiguous()
	}
	return nil
}

func (e *evidence) errAmbiguous() error {
	problem := "a decimal mark or a thousands separator, and no number"
	if e.dates {
		problem = "the day or the month first, and no date"
	}
	return parse.Fatal(fault.Bad(fault.StateBadText, "%q can have %s in the column shows which; give %s or %s",
		e.ambiguous.text, problem, e.option(1), e.option(2)))
}

// option returns the query parameter that sets a convention.
func (e *evidence) option(way parse.Convention) string {
	if e.dates {
		return [parse.Either]string{1: "dates=dmy", 2: "dates=mdy"}[way]
	}
	return [parse.Either]string{1: "decimal=point", 2: "decimal=comma"}[way]
}

// errOtherWay refuses a value that follows only the convention that the column does not have.
func (e *evidence) errOtherWay(text []byte) error {
	problem := fmt.Sprintf("%q is written for %s", fault.Excerpt(text), e.option(parse.Either-e.way))
	if e.proof.text == "" {
		return fault.Bad(fault.StateBadText, "%s, not for %s", problem, e.option(e.way))
	}
	return parse.Fatal(fault.Bad(fault.StateBadText,
		"%s, but %q on line %d for %s; correct one, or give the option that is right",
		problem, fault.Excerpt(e.proof.text), e.proof.line, e.option(e.way)))
}
