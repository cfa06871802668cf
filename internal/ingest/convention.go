package ingest

import (
	"bytes"
	"fmt"

	"tarn/internal/base/fault"
)

// speller rewrites the numbers and dates of a CSV file in their standard form.
type speller struct {
	options *settings
	// texts holds the last value's standard form under each convention.
	texts [either][]byte
}

// given returns the convention that the options set for numbers or for dates.
func (s *speller) given(dates bool) convention {
	if dates {
		return s.options.dates
	}
	return s.options.decimal
}

// respell reports whether text follows a convention, and leaves its standard form in s.texts.
func (s *speller) respell(text []byte, dates bool, way convention) (ok bool) {
	if dates {
		s.texts[way], ok = respellMoment(s.texts[way][:0], text, way, s.options.dates != 0)
	} else {
		s.texts[way], ok = respellNumber(s.texts[way][:0], text, way)
	}
	return ok
}

// isStandard reports whether text is digits alone or a date like 2026-01-02, as most values are.
func isStandard(text []byte, dates bool) bool {
	if dates {
		return len(text) == len("2026-01-02") && text[4] == '-' && text[7] == '-' && isDigit(text[0]) && isDigit(text[5])
	}
	rest, found := cutDigits(text)
	return found && len(rest) == 0
}

// follows returns the conventions that text follows, and whether they read it differently.
func (s *speller) follows(text []byte, dates bool) (ways convention, ambiguous bool) {
	for way := convention(1); way < either; way++ {
		if s.respell(text, dates, way) {
			ways |= way
		}
	}
	return ways, ways == either && !bytes.Equal(s.texts[1], s.texts[2])
}

// sighting is a value and its line, for a message.
type sighting struct {
	text string
	line int64
}

// habit is what the values of one column show of its convention.
type habit struct {
	// dates is false for a column of numbers.
	dates bool
	// way is zero until it is decided. If a value decided it, that is the proof.
	way   convention
	proof sighting
	// doubt is the first value that reads two ways, and marks has the marks of all such numbers.
	doubt sighting
	marks convention
}

// note takes in what speller.follows said of a value.
func (e *habit) note(text []byte, line int64, ways convention, ambiguous bool) {
	switch {
	case ambiguous:
		if e.doubt.text == "" {
			e.doubt = sighting{string(text), line}
		}
		if bytes.IndexByte(text, ',') >= 0 {
			e.marks |= decimalComma
		} else {
			e.marks |= decimalPoint
		}
	case e.way == 0 && ways != 0 && ways != either:
		e.way, e.proof = ways, sighting{string(text), line}
	}
}

func (e *habit) inDoubt() bool { return e.way == 0 && e.doubt.text != "" }

// provenMark returns the decimal mark that the column's own values prove.
func (e *habit) provenMark() convention {
	if e.dates || e.proof.text == "" {
		return 0
	}
	return e.way
}

// settle decides a column in which every number with a mark is like 1.234 or 1,234, from the rest
// of the file: the marks that other columns prove, the delimiter, and whether the column is for
// whole numbers. Nothing decides dates.
func (e *habit) settle(whole bool, others convention, delimiter byte) error {
	switch {
	case e.dates, e.marks == either, others == either:
	case others == decimalPoint:
		e.way = decimalPoint
	case others == decimalComma:
		// Coordinates and the like keep their points in files that otherwise have commas.
		if e.marks == decimalComma || whole {
			e.way = decimalComma
		}
	case e.marks == decimalPoint && delimiter != ';', whole && delimiter == ',':
		e.way = decimalPoint
	}
	if e.way == 0 {
		return e.errAmbiguous()
	}
	return nil
}

func (e *habit) errAmbiguous() error {
	problem := "a decimal mark or a thousands separator, and no number"
	if e.dates {
		problem = "the day or the month first, and no date"
	}
	return fatal(fault.Bad(fault.StateBadText, "%q can have %s in the column shows which; give %s or %s",
		e.doubt.text, problem, e.option(1), e.option(2)))
}

// option returns the query parameter that sets a convention.
func (e *habit) option(way convention) string {
	if e.dates {
		return [either]string{1: "dates=dmy", 2: "dates=mdy"}[way]
	}
	return [either]string{1: "decimal=point", 2: "decimal=comma"}[way]
}

// errOtherWay refuses a value that follows only the convention that the column does not have.
func (e *habit) errOtherWay(text []byte) error {
	problem := fmt.Sprintf("%q is written for %s", fault.Excerpt(text), e.option(either-e.way))
	if e.proof.text == "" {
		return fault.Bad(fault.StateBadText, "%s, not for %s", problem, e.option(e.way))
	}
	return fatal(fault.Bad(fault.StateBadText, "%s, but %q on line %d for %s; correct one, or give the option that is right",
		problem, fault.Excerpt(e.proof.text), e.proof.line, e.option(e.way)))
}
