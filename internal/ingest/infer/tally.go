package infer

import (
	"fmt"
	"regexp"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/load"
)

const (
	// maxOddValues is the most values that count as odd. A column of text is examined no further.
	maxOddValues = 100
	// maxOddNamed is how many of a column's odd values get a warning.
	maxOddNamed = 5
)

// talliedClasses divides the values that are not nested.
var talliedClasses = [...]Class{Numbers, dates, timestamps, zonedTimestamps, clocks, Booleans, Texts}

// typedClasses are those that make a column of some type other than text.
var typedClasses = []struct {
	classes Class
	noun    string
}{
	{Numbers, "numbers"},
	{dates | timestamps, "dates or timestamps without an offset"},
	{dates | zonedTimestamps, "dates or timestamps with an offset"},
	{clocks, "times of day"},
	{Booleans, "booleans"},
}

// Tally counts a column's values by class, to find the few that make it text.
type Tally struct {
	counts [len(talliedClasses)]int64
	// first has the first few values of each class.
	first []talliedValue
	// Closed is set once the column is text for a better reason than a few values.
	Closed bool
}

type talliedValue struct {
	load.Suspect
	class Class
}

// Count takes a value, and reports whether it should be kept.
func (t *Tally) Count(sort Class) (keep bool) {
	for i, classes := range talliedClasses {
		if sort&classes != 0 {
			t.counts[i]++
			t.Closed = t.Closed || classes == Texts && t.counts[i] > maxOddValues
			return t.counts[i] <= maxOddNamed
		}
	}
	return false
}

// Keep remembers a value for a warning.
func (t *Tally) Keep(sort Class, file string, at load.Place, value []byte) {
	t.first = append(t.first, talliedValue{load.Suspect{File: file, At: at, Value: fault.Excerpt(value)}, sort})
}

// Merge adds another file's tally.
func (t *Tally) Merge(other *Tally) {
	for i, classes := range talliedClasses {
		room := maxOddNamed - t.counts[i]
		for _, value := range other.first {
			if value.class&classes != 0 && room > 0 {
				t.first, room = append(t.first, value), room-1
			}
		}
		t.counts[i] += other.counts[i]
	}
	t.Closed = t.Closed || other.Closed
}

// Split returns the entry of typedClasses that has the most values, and how many are in and out of it.
func (t *Tally) Split() (best int, usual, odd int64) {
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
func (t *Tally) warnings(column string) (warnings []load.Warning) {
	best, usual, odd := t.Split()
	few := odd == 1 && usual >= 2 || odd <= maxOddNamed && usual >= 3*odd || odd <= maxOddValues && usual >= 20*odd
	if t.Closed || !few {
		return nil
	}
	problem := fmt.Sprintf("makes the column text, though %d of its %d values are %s",
		usual, usual+odd, typedClasses[best].noun)
	for _, value := range t.first {
		if value.class&typedClasses[best].classes != 0 || len(warnings) == maxOddNamed {
			continue
		}
		value.Column = column
		warning := value.Warning(problem, "")
		// The option null is for CSV, whose rows have no number.
		if value.At.Row == 0 && placeholder.MatchString(value.Value) {
			warning.Message += fmt.Sprintf(", and null=%s reads the value as NULL", value.Value)
		}
		warnings = append(warnings, warning)
	}
	return warnings
}
