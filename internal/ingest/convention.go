package ingest

import (
	"bytes"
	"fmt"

	"tarn/internal/base/fault"
)

// convention is one of two ways to write a number, or one of two to write a date. Zero is
// neither, and the sum is both.
type convention uint8

const (
	decimalPoint, decimalComma convention = 1, 2
	dayFirst, monthFirst       convention = 1, 2
	either                     convention = 3
)

// speller rewrites the numbers and dates of a CSV file in their standard form.
type speller struct {
	options *TextOptions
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
	// way is zero until something settles it. If a value did, that is the proof.
	way   convention
	proof sighting
	// doubt is the first value that reads two ways, and marks has the marks of all such numbers.
	doubt sighting
	marks convention
}

// note takes in what speller.follows said of a value.
func (h *habit) note(text []byte, line int64, ways convention, ambiguous bool) {
	switch {
	case ambiguous:
		if h.doubt.text == "" {
			h.doubt = sighting{string(text), line}
		}
		if bytes.IndexByte(text, ',') >= 0 {
			h.marks |= decimalComma
		} else {
			h.marks |= decimalPoint
		}
	case h.way == 0 && ways != 0 && ways != either:
		h.way, h.proof = ways, sighting{string(text), line}
	}
}

func (h *habit) inDoubt() bool { return h.way == 0 && h.doubt.text != "" }

// provenMark returns the decimal mark that the column's own values prove.
func (h *habit) provenMark() convention {
	if h.dates || h.proof.text == "" {
		return 0
	}
	return h.way
}

// settle decides a column in which every number with a mark is like 1.234 or 1,234, from the rest
// of the file: the marks that other columns prove, the delimiter, and whether the column is for
// whole numbers. Nothing settles dates.
func (h *habit) settle(whole bool, others convention, delimiter byte) error {
	switch {
	case h.dates, h.marks == either, others == either:
	case others == decimalPoint:
		h.way = decimalPoint
	case others == decimalComma:
		// Coordinates and the like keep their points in files that otherwise have commas.
		if h.marks == decimalComma || whole {
			h.way = decimalComma
		}
	case h.marks == decimalPoint && delimiter != ';', whole && delimiter == ',':
		h.way = decimalPoint
	}
	if h.way == 0 {
		return h.errAmbiguous()
	}
	return nil
}

func (h *habit) errAmbiguous() error {
	if h.dates {
		return fatal{fault.Bad(fault.StateBadText, "%q can have the day or the month first, and no date in the column shows which; give dates=dmy or dates=mdy", h.doubt.text)}
	}
	return fatal{fault.Bad(fault.StateBadText, "%q can have a decimal mark or a thousands separator, and no number in the column shows which; give decimal=point or decimal=comma", h.doubt.text)}
}

// errOtherWay refuses a value that follows only the convention that the column does not have.
func (h *habit) errOtherWay(text []byte) error {
	options := [either]string{1: "decimal=point", 2: "decimal=comma"}
	if h.dates {
		options = [either]string{1: "dates=dmy", 2: "dates=mdy"}
	}
	problem := fmt.Sprintf("%q is written for %s", fault.Excerpt(text), options[either-h.way])
	if h.proof.text == "" {
		return fault.Bad(fault.StateBadText, "%s, not for %s", problem, options[h.way])
	}
	return fatal{fault.Bad(fault.StateBadText, "%s, but %q on line %d for %s; correct one, or give the option that is right",
		problem, fault.Excerpt(h.proof.text), h.proof.line, options[h.way])}
}
