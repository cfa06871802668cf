package ingest

import (
	"fmt"
	"regexp"

	"tarn/internal/base/fault"
)

const (
	// maxOddValues is the most values that count as odd. A column of text is examined no further.
	maxOddValues = 100
	// maxOddNamed is how many of a column's odd values get a warning.
	maxOddNamed = 5
)

// talliedClasses divides the values that are not nested.
var talliedClasses = [...]class{numbers, dates, timestamps, zonedTimestamps, clocks, booleans, texts}

// typedClasses are those that make a column of some type other than text.
var typedClasses = []struct {
	classes class
	noun    string
}{
	{numbers, "numbers"},
	{dates | timestamps, "dates or timestamps without an offset"},
	{dates | zonedTimestamps, "dates or timestamps with an offset"},
	{clocks, "times of day"},
	{booleans, "booleans"},
}

// tally counts a column's values by class, to find the few that make it text.
type tally struct {
	counts [len(talliedClasses)]int64
	// first has the first few values of each class.
	first []talliedValue
	// closed is set once the column is text for a better reason than a few values.
	closed bool
}

type talliedValue struct {
	suspect
	class class
}

// count takes a value, and reports whether it should be kept.
func (t *tally) count(sort class) (keep bool) {
	for i, classes := range talliedClasses {
		if sort&classes != 0 {
			t.counts[i]++
			t.closed = t.closed || classes == texts && t.counts[i] > maxOddValues
			return t.counts[i] <= maxOddNamed
		}
	}
	return false
}

func (t *tally) keep(sort class, file string, at place, value []byte) {
	t.first = append(t.first, talliedValue{suspect{file: file, at: at, value: fault.Excerpt(value)}, sort})
}

func (t *tally) merge(other *tally) {
	for i, classes := range talliedClasses {
		room := maxOddNamed - t.counts[i]
		for _, value := range other.first {
			if value.class&classes != 0 && room > 0 {
				t.first, room = append(t.first, value), room-1
			}
		}
		t.counts[i] += other.counts[i]
	}
	t.closed = t.closed || other.closed
}

// split returns the entry of typedClasses that has the most values, and how many are in and out of it.
func (t *tally) split() (best int, usual, odd int64) {
	for candidate, typed := range typedClasses {
		var in, out int64
		for i, classes := range talliedClasses {
			if classes&typed.classes != 0 {
				in += t.counts[i]
			} else {
				out += t.counts[i]
			}
		}
		if in > usual || candidate == 0 {
			best, usual, odd = candidate, in, out
		}
	}
	return best, usual, odd
}

// placeholder is a short word that may stand for a missing value. It has nothing that a shell
// would run, as the user may paste it there.
var placeholder = regexp.MustCompile(`^[\pL\p{Pd}./?_]{1,16}$`)

// warnings names the odd values of a column that became text, if they are few.
func (t *tally) warnings(column string) (warnings []Warning) {
	best, usual, odd := t.split()
	few := odd == 1 && usual >= 2 || odd <= maxOddNamed && usual >= 3*odd || odd <= maxOddValues && usual >= 20*odd
	if t.closed || !few {
		return nil
	}
	problem := fmt.Sprintf("makes the column text, though %d of its %d values are %s", usual, usual+odd, typedClasses[best].noun)
	for _, value := range t.first {
		if value.class&typedClasses[best].classes != 0 || len(warnings) == maxOddNamed {
			continue
		}
		value.column = column
		warning := value.warning(problem, "")
		// The option null is for CSV, whose rows have no number.
		if value.at.row == 0 && placeholder.MatchString(value.value) {
			warning.Message += fmt.Sprintf(", and null=%s reads the value as NULL", value.value)
		}
		warnings = append(warnings, warning)
	}
	return warnings
}
