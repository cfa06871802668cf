package limit

import (
	"bytes"
	"regexp"
	"unicode/utf8"

	"tarn/sqlexec/duck"
)

// cost returns about the bytes of a function's results, given its guard's arguments.
type cost func(arguments []duck.Argument, rows int) float64

func byRow(bytesOf func(arguments []duck.Argument, row int) float64) cost {
	return func(arguments []duck.Argument, rows int) (total float64) {
		for row := range rows {
			total += max(bytesOf(arguments, row), 0)
		}
		return total
	}
}

// smallBytes is the bound for a batch up to which its rows are not sized one by one.
const smallBytes = 1 << 20

// byProduct is byRow for a result that is at most the product of two arguments' sizes.
func byProduct(first, second int, bytesOf func(arguments []duck.Argument, row int) float64) cost {
	exact := byRow(bytesOf)
	return func(a []duck.Argument, rows int) float64 {
		if bound := float64(rows) * a[first].Largest(rows) * a[second].Largest(rows); bound <= smallBytes {
			return bound
		}
		return exact(a, rows)
	}
}

func seriesBytes(a []duck.Argument, row int) float64 {
	if len(a) == 1 {
		return duck.ElementBytes * a[0].Number(row)
	}
	start, hasStart := a[0].Int(row)
	stop, hasStop := a[1].Int(row)
	step := 1.0
	if len(a) == 3 {
		step = a[2].Number(row)
	}
	if !hasStart || !hasStop || step == 0 {
		return 0
	}
	// The difference is exact, since two large bounds may be close together.
	span := float64(uint64(max(start, stop)) - uint64(min(start, stop)))
	if stop < start {
		span = -span
	}
	return duck.ElementBytes * span / step
}

func repeatedBytes(a []duck.Argument, row int) float64 { return a[0].Size(row) * a[1].Number(row) }

func paddedBytes(a []duck.Argument, row int) float64 {
	padding := a[1].Bytes(row)
	return a[0].Number(row) * float64(len(padding)) / float64(max(utf8.RuneCount(padding), 1))
}

// listBytes takes a length, and perhaps the value of each element.
func listBytes(a []duck.Argument, row int) float64 {
	element := float64(duck.ElementBytes)
	if len(a) > 1 {
		element += a[1].Size(row)
	}
	return a[0].Number(row) * element
}

// replacedBytes counts only a string that grows.
func replacedBytes(a []duck.Argument, row int) float64 {
	source, target := a[1].Bytes(row), a[2].Bytes(row)
	if len(source) == 0 || len(target) <= len(source) {
		return 0
	}
	text := a[0].Bytes(row)
	growth := float64(bytes.Count(text, source)) * float64(len(target)-len(source))
	return growth + min(growth, 1)*float64(len(text))
}

// modestBytes is the worst case for a batch up to which the matches of an expression are not counted,
// since that takes longer than replacing them.
const modestBytes = 32 << 20

func regexReplacedBytes(a []duck.Argument, rows int) float64 {
	// grown takes the number of matches. All that one reference to a group copies is at most the text.
	grown := func(row int, matches float64) float64 {
		text, replacement := a[0].Size(row), a[2].Bytes(row)
		if !bytes.ContainsRune(a[3].Bytes(row), 'g') {
			matches = min(matches, 1)
		}
		references := float64(bytes.Count(replacement, []byte{'\\'}))
		return min(matches, 1)*text*max(references, 1) + matches*float64(len(replacement))
	}
	mayGrow := func(row int) bool { return len(a[2].Bytes(row)) > 0 }
	var worst, total float64
	for row := range rows {
		if mayGrow(row) {
			worst, total = worst+grown(row, a[0].Size(row)+1), total+a[0].Size(row)
		}
	}
	if worst <= max(modestBytes, 4*total) {
		return total
	}
	total = 0
	var counter matchCounter
	for row := range rows {
		if mayGrow(row) {
			total += grown(row, counter.count(a[0].Bytes(row), a[1].Bytes(row), a[3].Bytes(row)))
		}
	}
	return total
}

// matchCounter keeps the last expression that it has compiled.
type matchCounter struct {
	source   string
	compiled *regexp.Regexp
}

// sampleBytes is how much of a text is searched. The rest is taken to be like it.
const sampleBytes = 64 << 10

// count assumes the worst of an expression that Go cannot compile.
func (m *matchCounter) count(text, expression, options []byte) float64 {
	source := string(expression)
	if bytes.ContainsRune(options, 'l') {
		source = regexp.QuoteMeta(source)
	}
	if bytes.ContainsRune(options, 'i') {
		source = "(?i)" + source
	}
	if m.compiled == nil || source != m.source {
		m.compiled, _ = regexp.Compile(source)
	}
	if m.source = source; m.compiled == nil {
		return float64(len(text) + 1)
	}
	sample := text[:min(len(text), sampleBytes)]
	matches := float64(len(m.compiled.FindAllIndex(sample, -1)))
	return matches * max(1, float64(len(text))/sampleBytes)
}
