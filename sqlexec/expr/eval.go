package expr

import (
	"bytes"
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
	for _, family := range []func(*Term, []Expression) Expression{logic, comparison, matching, arithmetic, rounding, c.cast, c.inNamedZone, c.calendar} {
		if compiled := family(t, args); compiled != nil {
			return compiled, nil
		}
	}
	if t.Op == OpCast {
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

func logic(t *Term, args []Expression) Expression {
	switch t.Op {
	case "and", "or":
		decisive := Boolean(t.Op == "or")
		return func(f *Frame) Value {
			// DuckDB may work out an argument that cannot change the outcome, and fail there.
			outcome, decided := Boolean(!decisive.IsTrue()), false
			for _, arg := range args {
				if v := arg(f); v.Null {
					outcome = Null
				} else if v.Whole == decisive.Whole {
					decided = true
				}
			}
			if decided {
				return decisive
			}
			return outcome
		}
	case "not":
		return strict(args[0], func(_ *Frame, v Value) Value { return Boolean(!v.IsTrue()) })
	case "is null", "is not null":
		wanted := t.Op == "is null"
		return func(f *Frame) Value { return Boolean(args[0](f).Null == wanted) }
	case "coalesce":
		if !SameForm(t.Type, t.Args...) {
			return nil
		}
		return func(f *Frame) Value {
			for _, arg := range args {
				if v := arg(f); !v.Null {
					return v
				}
			}
			return Null
		}
	case OpCase:
		for i, arg := range t.Args {
			if (i%2 == 1 || i == len(args)-1) && !SameForm(t.Type, arg) {
				return nil
			}
		}
		return func(f *Frame) Value {
			for i := 0; i+1 < len(args); i += 2 {
				if args[i](f).IsTrue() {
					return args[i+1](f)
				}
			}
			return args[len(args)-1](f)
		}
	}
	return nil
}

// comparisons says whether each holds when the left is less, equal and greater.
var comparisons = map[string][3]bool{
	"=": {false, true, false}, "<>": {true, false, true}, "<": {true, false, false},
	"<=": {true, true, false}, ">": {false, false, true}, ">=": {false, true, true},
}

func comparison(t *Term, args []Expression) Expression {
	kind := t.Args[0].Type.Kind
	if len(args) != 2 || !kind.CanBeKey() || !SameForm(t.Args[0].Type, t.Args[1]) {
		return nil
	}
	if holds, ok := comparisons[t.Op]; ok {
		return strictPair(args, func(_ *Frame, a, b Value) Value { return Boolean(holds[Compare(kind, a, b)+1]) })
	}
	if t.Op != "is distinct from" && t.Op != "is not distinct from" {
		return nil
	}
	wanted := t.Op == "is not distinct from"
	return func(f *Frame) Value {
		a, b := args[0](f), args[1](f)
		return Boolean((a.Null == b.Null && (a.Null || Compare(kind, a, b) == 0)) == wanted)
	}
}

// matching covers IN, contains and LIKE against constants.
func matching(t *Term, args []Expression) Expression {
	var members []Value
	switch {
	case (t.Op == "in" || t.Op == "not in") && t.Args[0].Type.Kind.CanBeKey() && SameForm(t.Args[0].Type, t.Args[1:]...):
		for _, member := range t.Args[1:] {
			if member.Value == nil {
				return nil
			}
			members = append(members, *member.Value)
		}
		absent := Boolean(t.Op == "not in")
		if slices.ContainsFunc(members, func(v Value) bool { return v.Null }) {
			absent = Null
		}
		return membership(t.Args[0].Type.Kind, args[0], members, Boolean(t.Op == "in"), absent)
	case t.Op == "contains" && t.Args[0].Type.Kind == schema.List && t.Args[0].Value != nil && !t.Args[0].Value.Null:
		element := t.Args[0].Type.Fields[0].Type
		if !element.Kind.CanBeKey() || !SameForm(element, t.Args[1]) {
			return nil
		}
		for _, data := range row.Split(nil, t.Args[0].Value.Bytes) {
			members = append(members, Decode(element.Kind, data))
		}
		return membership(element.Kind, args[1], members, Boolean(true), Boolean(false))
	case slices.Contains([]string{"~~", "!~~", "like_escape", "not_like_escape"}, t.Op) && hasOnlyPercents(t.Args[1], t.Args[2:]):
		pieces, wanted := bytes.Split(t.Args[1].Value.Bytes, []byte("%")), t.Op == "~~" || t.Op == "like_escape"
		return strict(args[0], func(_ *Frame, v Value) Value { return Boolean(isLike(v.Bytes, pieces) == wanted) })
	}
	return nil
}

// hasOnlyPercents reports whether a constant pattern has no other special character. The Postgres
// protocol gives every pattern a backslash for its escape.
func hasOnlyPercents(pattern *Term, escape []*Term) bool {
	if pattern.Value == nil || pattern.Value.Null || bytes.Contains(pattern.Value.Bytes, []byte("_")) {
		return false
	}
	return len(escape) == 0 || escape[0].Value != nil && string(escape[0].Value.Bytes) == `\` && !bytes.Contains(pattern.Value.Bytes, []byte(`\`))
}

func membership(kind schema.Kind, arg Expression, members []Value, present, absent Value) Expression {
	order := func(a, b Value) int { return Compare(kind, a, b) }
	members = slices.DeleteFunc(members, func(v Value) bool { return v.Null })
	slices.SortFunc(members, order)
	return strict(arg, func(_ *Frame, v Value) Value {
		if _, found := slices.BinarySearchFunc(members, v, order); found {
			return present
		}
		return absent
	})
}

// isLike matches the pieces of a pattern that lie between its percent signs.
func isLike(text []byte, pieces [][]byte) bool {
	text, found := bytes.CutPrefix(text, pieces[0])
	if len(pieces) == 1 {
		return found && len(text) == 0
	}
	for i := 1; found && i < len(pieces)-1; i++ {
		_, text, found = bytes.Cut(text, pieces[i])
	}
	return found && bytes.HasSuffix(text, pieces[len(pieces)-1])
}
