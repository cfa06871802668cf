package serve

import (
	"math"
	"strconv"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
)

func wholeNumber(raw []byte, least uint64) (uint64, error) {
	number, err := strconv.ParseUint(string(raw), 10, 64)
	if err != nil || number < least {
		return 0, fault.Bad(fault.StateBadParameter, "%q is not a whole number from %d up", fault.Excerpt(raw), least)
	}
	return number, nil
}

func milliseconds(raw []byte, least uint64) (time.Duration, error) {
	number, err := wholeNumber(raw, least)
	return time.Duration(min(number, math.MaxInt64/uint64(8*time.Millisecond))) * time.Millisecond, err
}

func commitNumber(raw []byte) (schema.Commit, error) {
	number, err := wholeNumber(raw, 0)
	return schema.Commit(number), err
}

// choice returns the index of a value among the choices.
func choice(raw []byte, choices ...string) (int, error) {
	for i, word := range choices {
		if strings.EqualFold(word, string(raw)) {
			return i, nil
		}
	}
	return 0, fault.Bad(fault.StateBadParameter, "%q is not one of %s", fault.Excerpt(raw), strings.Join(choices, ", "))
}

// either reports whether a value is the second of two.
func either(raw []byte, first, second string) (bool, error) {
	index, err := choice(raw, first, second)
	return index == 1, err
}

func formatNamed(raw []byte) (*format.Format, error) {
	names := format.Names()
	index, err := choice(raw, names...)
	return format.ByName(names[index]), err
}
