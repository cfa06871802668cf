package limit

import (
	"bytes"
	"regexp"
	"strconv"

	"tarn/sqlexec/duck"
)

// template is what the size of a result of printf or format depends on.
type template struct {
	// fixed is the template's own length, and its widths and precisions.
	fixed float64
	// shown has the index of each value that is written, and widths of each that is a width or a precision.
	shown, widths []int
	// next is the index of the value for a place that names none.
	next int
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
			for _, index := range t.widths {
				if index < len(values) {
					width := values[index].Number(row)
					total += max(width, -width)
				}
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

func (t *template) addFixed(digits []byte) {
	// No digits give 0, and too many give infinity.
	number, _ := strconv.ParseFloat(string(digits), 64)
	t.fixed += number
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
		for _, size := range [][][]byte{place[2:5], place[5:8]} {
			if t.addFixed(size[0]); size[1] != nil {
				t.widths = append(t.widths, t.take(size[2], 1))
			}
		}
		t.shown = append(t.shown, t.take(place[1], 1))
	})
	return t
}

var (
	// bracesPlace has the value's number, and what follows the colon.
	bracesPlace = regexp.MustCompile(`\{\{|\{(\d*)(?::((?:[^{}]|\{\d*\})*))?\}`)
	// bracesSize has a size's digits, or the braces that stand for it and their number.
	bracesSize = regexp.MustCompile(`(\d+)|(\{)(\d*)\}`)
)

func readBraces(text []byte) template {
	t := template{fixed: float64(len(text))}
	eachMatch(bracesPlace, text, func(place [][]byte) {
		if string(place[0]) == "{{" {
			return
		}
		t.shown = append(t.shown, t.take(place[1], 0))
		eachMatch(bracesSize, place[2], func(size [][]byte) {
			if t.addFixed(size[1]); size[2] != nil {
				t.widths = append(t.widths, t.take(size[3], 0))
			}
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
