package limit

import (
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
