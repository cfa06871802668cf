package limit

import (
	"bytes"
	"math"
	"regexp"
	"strconv"

	"tarn/sqlexec/duck"
)

// template is what the size of a result of printf or format depends on.
type template struct {
	// fixed is the template's own length.
	fixed float64
	// shown has the index of each value that is written.
	shown []int
	sizes []size
	// next is the index of the value for a place that names none.
	next int
}

// size is a width or a precision.
type size struct {
	// Unless it is fixed, it is the value at from.
	fixed float64
	from  int
	// of is the index of the value whose precision it is, and none for a width.
	of int
}

const none = -1

func (s size) bytes(values []duck.Argument, row int) float64 {
	switch {
	case s.of != none && s.of < len(values) && values[s.of].IsText():
		return 0 // A precision only cuts a string.
	case s.from != none && s.from < len(values):
		return math.Abs(values[s.from].Number(row))
	}
	return s.fixed
}

func templateBytes(read func(text []byte) template) cost {
	return func(a []duck.Argument, rows int) (total float64) {
		var last []byte
		var t template
		values := a[1:]
		for row := range rows {
			if text := a[0].Bytes(row); !bytes.Equal(text, last) {
				last, t = text, read(text)
			}
			total += t.fixed
			for _, index := range t.shown {
				if index < len(values) {
					total += values[index].Size(row)
				}
			}
			for _, s := range t.sizes {
				total += s.bytes(values, row)
			}
		}
		return total
	}
}

// take returns the index of the value that a place names by counting from first, or else of the next one.
func (t *template) take(digits []byte, first int) int {
	if number, err := strconv.Atoi(string(digits)); err == nil && number >= first {
		return number - first
	}
	t.next++
	return t.next - 1
}

// readSize takes a size's digits, or the mark that stands for a value and that value's number.
func (t *template) readSize(groups [][]byte, first int) size {
	if groups[1] != nil {
		return size{from: t.take(groups[2], first), of: none}
	}
	// No digits give 0, and too many give infinity.
	number, _ := strconv.ParseFloat(string(groups[0]), 64)
	return size{fixed: number, from: none, of: none}
}

func (t *template) add(s size) {
	if s.fixed > 0 || s.from != none {
		t.sizes = append(t.sizes, s)
	}
}

// printfPlace has the value's number, and then twice a size: its digits, or its star and the number after that.
var printfPlace = regexp.MustCompile(
	`%%|%(?:(\d+)\$)?[-+ #0,_']*(?:(\d+)|(\*)(?:(\d+)\$)?)?(?:\.(?:(\d+)|(\*)(?:(\d+)\$)?))?`)

func readPrintf(text []byte) template {
	t := template{fixed: float64(len(text))}
	eachMatch(printfPlace, text, func(place [][]byte) {
		if string(place[0]) == "%%" {
			return
		}
		width, precision := t.readSize(place[2:5], 1), t.readSize(place[5:8], 1)
		precision.of = t.take(place[1], 1)
		t.shown = append(t.shown, precision.of)
		t.add(width)
		t.add(precision)
	})
	return t
}

var (
	// bracesPlace has the value's number, and what follows the colon.
	bracesPlace = regexp.MustCompile(`\{\{|\{(\d*)(?::((?:[^{}]|\{\d*\})*))?\}`)
	// bracesSize has a precision's point, and then a size's digits, or the braces that stand for it and their number.
	bracesSize = regexp.MustCompile(`(\.)?(?:(\d+)|(\{)(\d*)\})`)
)

func readBraces(text []byte) template {
	t := template{fixed: float64(len(text))}
	eachMatch(bracesPlace, text, func(place [][]byte) {
		if string(place[0]) == "{{" {
			return
		}
		value := t.take(place[1], 0)
		t.shown = append(t.shown, value)
		eachMatch(bracesSize, place[2], func(groups [][]byte) {
			s := t.readSize(groups[2:], 0)
			if groups[1] != nil {
				s.of = value
			}
			t.add(s)
		})
	})
	return t
}

// eachMatch keeps no list of the matches, of which a long template has many. None may be empty.
func eachMatch(expression *regexp.Regexp, text []byte, visit func(groups [][]byte)) {
	for groups := expression.FindSubmatch(text); groups != nil; groups = expression.FindSubmatch(text) {
		visit(groups)
		text = text[bytes.Index(text, groups[0])+len(groups[0]):]
	}
}
