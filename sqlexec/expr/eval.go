package expr

import (
	"errors"
	"fmt"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Frame is the row that expressions are evaluated on.
type Frame struct {
	// Values has the columns by their Position, whatever their Source, and Variables the request's values.
	Values, Variables []Value
	// Unsure is set by an expression whose result may not be DuckDB's (E1).
	Unsure bool
}

// Load decodes the columns of a row that are at these positions, which ascend.
func (f *Frame) Load(fields []byte, columns []schema.Column, positions []int) {
	f.Values = slices.Grow(f.Values[:0], len(columns))[:len(columns)]
	next := 0
	for _, position := range positions {
		var data []byte
		for ; next <= position; next++ {
			data, fields = row.Next(fields)
		}
		f.Values[position] = Decode(columns[position].Type.Kind, data)
	}
}

// GiveUp marks the frame as Unsure, and returns a value that does not matter.
func (f *Frame) GiveUp() Value {
	f.Unsure = true
	return Null
}

// Expression is a compiled term. It is safe for concurrent use with different frames.
type Expression func(*Frame) Value

// ErrUnsure means that the rows or the request hold something that only DuckDB can answer for (E1).
var ErrUnsure = errors.New("a value in it is one that only DuckDB can answer for")

// ErrUnknownTerm is the reason for refusing a term that could not be read.
var ErrUnknownTerm = errors.New("it has an expression or a type that tarn does not evaluate")

// Compiler turns terms, whose constants have been worked out, into expressions.
type Compiler struct {
	// zone is the query's, and named holds those that its SQL names.
	zone  *zone
	named map[string]*zone
}

// All compiles a list of terms. If it fails, it pins nothing.
func (c Compiler) All(terms []*Term) ([]Expression, error) {
	unpin := pinsOf(terms...)
	compiled, err := c.compileAll(terms)
	if err != nil {
		unpin()
	}
	return compiled, err
}

// Compile fails, with the reason in the user's terms, for a term outside the closed set. Then it pins nothing.
func (c Compiler) Compile(t *Term) (Expression, error) {
	compiled, err := c.All([]*Term{t})
	if err != nil {
		return nil, err
	}
	return compiled[0], nil
}

func (c Compiler) compileAll(terms []*Term) ([]Expression, error) {
	compiled := make([]Expression, len(terms))
	for i, t := range terms {
		var err error
		if compiled[i], err = c.compile(t); err != nil {
			return nil, err
		}
	}
	return compiled, nil
}

func (c Compiler) compile(t *Term) (Expression, error) {
	switch kind, position := t.Type.Kind, t.Position; {
	case t.Value != nil:
		constant := *t.Value
		return func(*Frame) Value { return constant }, nil
	case t.Op == OpColumn && kind != 0:
		return func(f *Frame) Value { return f.Values[position] }, nil
	case t.Op == OpVariable:
		return func(f *Frame) Value { return f.Variables[position] }, nil
	case len(t.Args) == 0 || kind == 0:
		return nil, ErrUnknownTerm
	}
	args, err := c.compileAll(t.Args)
	if err != nil {
		return nil, err
	}
	for _, family := range []func(*Term, []Expression) Expression{
		logic, comparison, extremum, lists, like, concatenation, arithmetic, rounding, intervals, fromEpoch,
		c.cast, c.shift, c.inNamedZone, c.calendar,
	} {
		if compiled := family(t, args); compiled != nil {
			return compiled, nil
		}
	}
	if t.Op == OpCast || t.Op == OpTryCast {
		return nil, fmt.Errorf("it casts %s to %s", t.Args[0].Type, t.Type)
	}
	return nil, fmt.Errorf("it uses %s on %s", t.Op, t.Args[len(t.Args)-1].Type)
}

// strict gives NULL for a NULL argument, as most functions do.
func strict(arg Expression, apply func(*Frame, Value) Value) Expression {
	return func(f *Frame) Value {
		if v := arg(f); !v.Null {
			return apply(f, v)
		}
		return Null
	}
}

func strictPair(args []Expression, apply func(f *Frame, a, b Value) Value) Expression {
	left, right := args[0], args[1]
	return func(f *Frame) Value {
		if a, b := left(f), right(f); !a.Null && !b.Null {
			return apply(f, a, b)
		}
		return Null
	}
}

// SameForm reports whether values of these terms can stand for one another.
func SameForm(typ schema.Type, terms ...*Term) bool {
	return !slices.ContainsFunc(terms, func(t *Term) bool {
		return (t.Type.Kind != typ.Kind || t.Type.Scale != typ.Scale) && (t.Value == nil || !t.Value.Null)
	})
}
