package limit

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"tarn/internal/base/schema"
	"tarn/sqlexec/duck"
)

// function is one of DuckDB's, under each of its names.
type function struct {
	names string
	forms []form
	cost  cost
}

// form is a function with one number of arguments.
type form struct {
	// parameters has DuckDB's own names.
	parameters string
	// reads lists the arguments that the guard is given. The macro spells them twice, but for the one at
	// passed, which reaches the function through the guard.
	reads  []int
	passed int
	// overloads has the types of the arguments that are read. They are the function's, so that the casts are too.
	overloads [][]duck.Type
	// cast is for an argument of any type that the function casts itself.
	cast string
	// variadic adds any further arguments, which the guard is given too.
	variadic bool
}

func types(types ...duck.Type) [][]duck.Type { return [][]duck.Type{types} }

const (
	text, bigint, anything = duck.Varchar, duck.BigInt, duck.Any
	// guardPrefix and a function's name are its guard's.
	guardPrefix = "limited_"
)

var functions = []function{
	{"range generate_series", []form{
		{parameters: "stop", reads: []int{0}, overloads: types(bigint)},
		{parameters: "start stop", reads: []int{0, 1}, passed: 1, overloads: types(bigint, bigint)},
		{parameters: "start stop step", reads: []int{0, 1, 2}, passed: 1, overloads: [][]duck.Type{
			{bigint, bigint, bigint}, {duck.Timestamp, duck.Timestamp, duck.Interval},
			{duck.TimestampTZ, duck.TimestampTZ, duck.Interval},
		}},
	}, byRow(seriesBytes)},
	{"repeat", []form{
		{parameters: "string count", reads: []int{0, 1}, passed: 1, overloads: types(anything, bigint)},
	}, byProduct(0, 1, repeatedBytes)},
	{"lpad rpad", []form{
		{parameters: "string count character", reads: []int{1, 2}, passed: 1, overloads: types(duck.Integer, text)},
	}, byProduct(0, 1, paddedBytes)},
	{"list_resize array_resize", []form{
		{parameters: "list size", reads: []int{1}, passed: 1, overloads: types(bigint), cast: "BIGINT"},
		{parameters: "list size value", reads: []int{1, 2}, passed: 1, overloads: types(bigint, anything), cast: "BIGINT"},
	}, byRow(listBytes)},
	{"equi_width_bins", []form{
		{parameters: "min max bin_count nice_rounding", reads: []int{2}, passed: 2, overloads: types(bigint)},
	}, byRow(listBytes)},
	{"bitstring", []form{
		{parameters: "bitstring length", reads: []int{1}, passed: 1, overloads: types(duck.Integer)},
	}, byRow(func(a []duck.Argument, row int) float64 { return a[0].Number(row) / 8 })},
	{"printf", templateForms, templateBytes(readPrintf)},
	{"format", templateForms, templateBytes(readBraces)},
}

var templateForms = []form{{parameters: "format", reads: []int{0}, overloads: types(text), variadic: true}}

var byName = sync.OnceValue(func() map[string]*function {
	all := map[string]*function{}
	for i := range functions {
		for name := range strings.FieldsSeq(functions[i].names) {
			all[name] = &functions[i]
		}
	}
	return all
})

func guards() (all []duck.Guard) {
	for name, f := range byName() {
		guard := duck.Guard{Name: guardPrefix + name, Cost: func(arguments []duck.Argument, rows int) float64 {
			if rows == 1 {
				// A lone value is most often a constant, of which DuckDB keeps several copies.
				return 2 * f.cost(arguments, rows)
			}
			return f.cost(arguments, rows)
		}}
		for _, form := range f.forms {
			for _, types := range form.overloads {
				overload := duck.Overload{Types: types, Variadic: form.variadic, Returns: form.returned()}
				guard.Overloads = append(guard.Overloads, overload)
			}
		}
		all = append(all, guard)
	}
	return all
}

// returned is the place of the passed argument among the guard's.
func (f *form) returned() int { return slices.Index(f.reads, f.passed) }

// A macro has no variable number of arguments. It has an overload for each number of values up to exactValues,
// and one for up to maxValues that fills them up with empty strings, which a template does not ask for.
const exactValues, maxValues = 6, 64

// Macros spells the statements that hide the functions in a session.
var Macros = sync.OnceValue(func() string {
	var statements strings.Builder
	for name, f := range byName() {
		var overloads []string
		for _, form := range f.forms {
			if !form.variadic {
				overloads = append(overloads, form.spell(name, 0))
				continue
			}
			for values := range exactValues + 1 {
				overloads = append(overloads, form.spell(name, values))
			}
			overloads = append(overloads, form.spell(name, maxValues))
		}
		fmt.Fprintf(&statements, "CREATE TEMP MACRO %s%s;", schema.Quote(name), strings.Join(overloads, ", "))
	}
	return statements.String()
})

// spell returns one overload of a macro, with this many further values.
func (f *form) spell(name string, values int) string {
	var arguments, read []string
	for parameter := range strings.FieldsSeq(f.parameters) {
		arguments = append(arguments, schema.Quote(parameter))
	}
	parameters := slices.Clone(arguments)
	if f.cast != "" {
		arguments[f.passed] += "::" + f.cast
	}
	for _, index := range f.reads {
		read = append(read, arguments[index])
	}
	for i := range values {
		value := fmt.Sprintf("v%d", i)
		if arguments, read = append(arguments, value), append(read, value); i > exactValues {
			value += " := ''"
		}
		parameters = append(parameters, value)
	}
	arguments[f.passed] = guardPrefix + name + "(" + strings.Join(read, ", ") + ")"
	return fmt.Sprintf("(%s) AS system.main.%s(%s)",
		strings.Join(parameters, ", "), schema.Quote(name), strings.Join(arguments, ", "))
}

// Has reports whether a function is one of these.
func Has(name string) bool { return byName()[name] != nil }

// Repeats reports whether the macro for a call with count arguments spells one of them twice.
func Repeats(name string, count, argument int) bool {
	f := byName()[name]
	return f != nil && slices.ContainsFunc(f.forms, func(form form) bool {
		return argument != form.passed && (form.variadic ||
			len(strings.Fields(form.parameters)) == count && slices.Contains(form.reads, argument))
	})
}

// Passes returns which of its count arguments a guard returns, and false for any other function.
func Passes(name string, count int) (argument int, isGuard bool) {
	if name, isGuard = strings.CutPrefix(name, guardPrefix); isGuard && Has(name) {
		for _, form := range byName()[name].forms {
			if len(form.reads) == count || form.variadic {
				return form.returned(), true
			}
		}
	}
	return 0, false
}
