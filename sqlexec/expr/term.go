// Package expr evaluates a closed set of DuckDB's expressions and aggregates in Go. Patches and slices share it.
//
// A Term is read from DuckDB's bound plan, and a Compiler makes an Expression of it.
//
// Invariants:
//   - E1: Where Go is not sure to compute what DuckDB would, errors included, it gives up, and DuckDB answers.
//   - E2: Taking a value back from an aggregate leaves what would be there had it never been added.
package expr

import "tarn/internal/base/schema"

// Term is an expression of the bound plan. It is not changed once its program is compiled.
type Term struct {
	// Op is a function's name, or one of the constants below.
	Op   string
	Type schema.Type
	Args []*Term
	// Sources has a bit for each source of rows that the term reads. It is 0 for a constant or a variable.
	Sources uint64

	// A column is at Position in Source. A variable is at Position in a Frame's Variables.
	Source, Position int
	// Value is set for a literal, and for any constant once DuckDB has worked it out.
	Value *Value
	// Sample is set for a variable, unless that follows the clock.
	Sample *Sample
}

// Sample is a variable's value in the request that its program is compiled from.
type Sample struct {
	Value Value
	// Pinned means that the program holds only for requests that give the variable this value.
	Pinned bool
}

// The operators that are not functions.
const (
	OpColumn  = "#column"
	OpLiteral = "#literal"
	// OpVariable is the same for all rows, but differs from one request to the next.
	OpVariable = "#variable"
	OpCast     = "#cast"
	// OpTryCast is never compiled, but DuckDB can be asked for it.
	OpTryCast = "#try_cast"
	// The arguments of OpCase are pairs of a condition and a result, and then the last result.
	OpCase = "#case"
	// OpUnknown stands for anything that is not understood. It counts as reading every source.
	OpUnknown = "#unknown"
)

// MaxSources is the number of bits in Sources.
const MaxSources = 64

// Unknown returns a term that cannot be compiled.
func Unknown() *Term { return &Term{Op: OpUnknown, Sources: ^uint64(0)} }

// Call returns the term of a function or an operator.
func Call(op string, typ schema.Type, args ...*Term) *Term {
	t := &Term{Op: op, Type: typ, Args: args}
	for _, arg := range args {
		t.Sources |= arg.Sources
	}
	return t
}

// Literal returns the term of a value.
func Literal(typ schema.Type, v Value) *Term { return &Term{Op: OpLiteral, Type: typ, Value: &v} }

// Column returns the term of a column.
func Column(typ schema.Type, source, position int) *Term {
	return &Term{Op: OpColumn, Type: typ, Sources: 1 << source, Source: source, Position: position}
}

// Of returns the type of a kind that has no parameters.
func Of(kind schema.Kind) schema.Type { return schema.Type{Kind: kind} }

// Fixed returns the value of a term that is needed for compiling, or nil if it has none yet. It pins a variable.
func (t *Term) Fixed() *Value {
	if t.Sample == nil {
		return t.Value
	}
	// Compiling a finished program again must write nothing, since others may be doing the same.
	if !t.Sample.Pinned {
		t.Sample.Pinned = true
	}
	return &t.Sample.Value
}

// pinsOf returns a function that takes back the pins that are set in terms from now on.
func pinsOf(terms ...*Term) (unpin func()) {
	var loose []*Sample
	for _, root := range terms {
		root.Visit(func(t *Term) bool {
			if t.Sample != nil && !t.Sample.Pinned {
				loose = append(loose, t.Sample)
			}
			return true
		})
	}
	return func() {
		for _, sample := range loose {
			sample.Pinned = false
		}
	}
}

// Visit visits a term, and then its arguments if each says so.
func (t *Term) Visit(each func(*Term) (descend bool)) {
	if each(t) {
		for _, arg := range t.Args {
			arg.Visit(each)
		}
	}
}

// Rewrite returns a term in which each part for which replace gives a term is that term.
func (t *Term) Rewrite(replace func(*Term) *Term) *Term {
	if replacement := replace(t); replacement != nil {
		return replacement
	}
	if len(t.Args) == 0 || t.Value != nil {
		return t
	}
	args := make([]*Term, len(t.Args))
	for i, arg := range t.Args {
		args[i] = arg.Rewrite(replace)
	}
	return Call(t.Op, t.Type, args...)
}

// Conjuncts splits a condition at AND.
func (t *Term) Conjuncts() (parts []*Term) {
	if t.Op != "and" {
		return []*Term{t}
	}
	for _, arg := range t.Args {
		parts = append(parts, arg.Conjuncts()...)
	}
	return parts
}

// BareColumn returns the column that a term is, or nil. It sees through a widening cast between integers,
// which leaves a value as it is.
func (t *Term) BareColumn() *Term {
	if t.Op == OpCast {
		from, to := t.Args[0].Type.Kind, t.Type.Kind
		if to.IsInteger() && from.IsInteger() && to.Bits() > from.Bits() && !to.IsUnsigned() {
			t = t.Args[0]
		}
	}
	if t.Op != OpColumn {
		return nil
	}
	return t
}
