package analyze

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/instance"
)

// Signature is what a statement takes and gives, known before it runs.
type Signature struct {
	// Params holds $1, $2 and so on.
	Params []Param
	// Columns is nil for a statement that returns no rows.
	Columns []schema.Field
	// Narrow is set if integers need their casts: they are bound as BIGINT, which day + $1 does not take.
	Narrow bool
	// Catalog, unless it is nil, has all the definitions that the rest depends on.
	Catalog *schema.Catalog
}

// Param is a numbered parameter. Its type has no kind while it is unknown.
type Param struct {
	Type schema.Type
	// Imposed is set if the type does not follow from the statement, so that it takes a cast to hold.
	Imposed bool
	// Whole is set if it is a whole column of a query or of a row, where DuckDB leaves a string a string.
	Whole bool
}

// SignatureOfQuery describes the query that plan was made for. params has an entry for each parameter.
func (z *Analyzer) SignatureOfQuery(ctx context.Context, plan *Plan, query sqltext.Statement, params []Param) (Signature, error) {
	if plan.Point != nil && len(params) == 0 {
		return Signature{Columns: plan.Point.Columns}, nil
	}
	return z.signature(ctx, plan.Catalog, query, params)
}

// SignatureOfWrite describes an INSERT, UPDATE or DELETE, once it has passed the gate.
func (z *Analyzer) SignatureOfWrite(ctx context.Context, catalog *schema.Catalog, write sqltext.Statement, params []Param) (Signature, error) {
	c, err := z.Change(ctx, catalog, write)
	if err != nil || len(params) == 0 && c.Returning.Len() == 0 {
		return Signature{}, err
	}
	if err := CheckLength(write); err != nil {
		return Signature{}, err
	}
	signature, err := z.signature(ctx, catalog, write, params)
	if c.Returning.Len() == 0 {
		signature.Columns = nil
	}
	return signature, err
}

func (z *Analyzer) signature(ctx context.Context, catalog *schema.Catalog, statement sqltext.Statement, params []Param) (Signature, error) {
	n := inference{ctx: ctx, statement: statement, Signature: Signature{Params: append([]Param(nil), params...)}}
	_, err := z.analyse(ctx, catalog, "", func(a *analysis) error {
		n.session = a.session
		return instance.WithoutExcerpt(n.run())
	})
	return n.Signature, err
}

// inference finds the parameters' types. Where DuckDB would wait for a value, it follows PostgreSQL:
// a parameter has the type of its operator's other operand, or else the first of a few that fits.
type inference struct {
	Signature
	ctx       context.Context
	session   *instance.Session
	statement sqltext.Statement
	// elements marks the parameters of ANY($1), which are described as one of their elements.
	elements map[int]bool
}

// maxProbes bounds the uses of parameters that are looked into one by one. The others are text.
const maxProbes = 64

var (
	textType = schema.Type{Kind: schema.Varchar}
	// A DOUBLE comes before an integer, because a driver may cut a fraction off to fit the type.
	guesses = []schema.Type{
		textType, {Kind: schema.Double}, {Kind: schema.BigInt}, {Kind: schema.Integer}, {Kind: schema.Interval}, {Kind: schema.TimestampTZ},
		{Kind: schema.Boolean}, schema.ListOf(textType),
	}
)

func (n *inference) run() error {
	n.findElements()
	found, columns, err := n.session.Describe(n.ctx, n.text(func(_ int, name string) string { return name }, true))
	if err != nil {
		return err
	}
	for i := range n.Params {
		n.Params[i].Type = firstKnown(n.Params[i].Type, found[paramName(i+1)])
	}
	if err := cmp.Or(n.eachUnknown(n.probe), n.eachUnknown(n.guess)); err != nil {
		return err
	}
	for i := range n.Params {
		n.Params[i].Type = firstKnown(n.Params[i].Type, textType)
	}
	if n.Columns = columns; columns == nil {
		if n.Columns, err = n.columns(); err != nil {
			return err
		}
	}
	if n.Columns == nil {
		return fault.Bad(fault.StateBadStatement, "the types of the parameters cannot be worked out; cast them, as in $1::BIGINT")
	}
	n.Narrow = n.needsNarrowIntegers()
	for number := range n.elements {
		n.Params[number-1] = Param{Type: schema.ListOf(n.Params[number-1].Type), Imposed: true}
	}
	return nil
}

func (n *inference) needsNarrowIntegers() bool {
	wide, widened := *n, false
	wide.Params = slices.Clone(n.Params)
	for i, param := range n.Params {
		if kind := param.Type.Kind; kind.IsInteger() && kind.Bits() < 64 {
			wide.Params[i].Type.Kind, widened = schema.BigInt, true
		}
	}
	if !widened {
		return false
	}
	_, err := wide.columns()
	return err != nil
}

// firstKnown returns the first type unless that is unknown.
func firstKnown(first, second schema.Type) schema.Type {
	if first.Kind == 0 {
		return second
	}
	return first
}

// paramName lets DuckDB take a statement from which some parameters have been left out.
func paramName(number int) string { return "p" + strconv.Itoa(number) }

// text spells the statement. spell is asked for each use of a parameter whose type is not imposed.
// The others are cast, and become NULL unless keepImposed is set.
func (n *inference) text(spell func(at int, name string) string, keepImposed bool) string {
	return n.statement.Edited(n.edits(spell, keepImposed))
}

// asNull spells a use of a parameter as a NULL of its type.
func (n *inference) asNull(at int, _ string) string { return typed("NULL", n.paramAt(at).Type) }

func (n *inference) edits(spell func(at int, name string) string, keepImposed bool) map[int]string {
	edits := map[int]string{}
	for i := range n.statement.Len() {
		number := n.statement.ParameterNumber(i)
		if number == 0 {
			continue
		} else if n.elements[number] {
			edits[i-2] = ""
		}
		if name, param := "$"+paramName(number), n.Params[number-1]; param.Imposed && keepImposed {
			edits[i] = typed(name, param.Type)
		} else if param.Imposed {
			edits[i] = n.asNull(i, name)
		} else {
			edits[i] = " " + spell(i, name) + " "
		}
	}
	return edits
}

// typed casts a value, or gives NULL while the type is unknown.
func typed(value string, t schema.Type) string {
	if t.Kind == 0 {
		return "NULL"
	}
	return "(" + value + "::" + t.String() + ")"
}

func (n *inference) paramAt(at int) *Param { return &n.Params[n.statement.ParameterNumber(at)-1] }

// columns binds the statement with every parameter cast. Some functions want a value even so, and get NULL.
func (n *inference) columns() ([]schema.Field, error) {
	_, columns, err := n.session.Describe(n.ctx, n.text(func(at int, name string) string { return typed(name, n.paramAt(at).Type) }, true))
	if err == nil && columns == nil {
		_, columns, err = n.session.Describe(n.ctx, n.text(n.asNull, false))
	}
	return columns, err
}

func (n *inference) eachUnknown(visit func(at int) error) error {
	for i, visits := 0, 0; i < n.statement.Len() && visits < maxProbes; i++ {
		if n.statement.ParameterNumber(i) == 0 || n.paramAt(i).Type.Kind != 0 {
			continue
		}
		if visits++; n.ctx.Err() != nil {
			return context.Cause(n.ctx)
		} else if err := visit(i); err != nil {
			return err
		}
	}
	return nil
}

func (n *inference) findElements() {
	n.elements = map[int]bool{}
	seen := map[int]bool{}
	for i := range n.statement.Len() {
		number := n.statement.ParameterNumber(i)
		if number == 0 {
			continue
		}
		quantified := n.statement.IsAny(i-2, "ANY", "ALL", "SOME") && n.statement.Is(i-1, "(") && n.statement.Is(i+1, ")")
		if quantified && !seen[number] && n.Params[number-1].Type.Kind == 0 {
			n.elements[number] = true
		} else if !quantified {
			delete(n.elements, number)
		}
		seen[number] = true
	}
}

// probe asks about one use of a parameter, with the others out of the way.
func (n *inference) probe(at int) error {
	number := n.statement.ParameterNumber(at)
	if n.statement.IsAny(at-1, "LIMIT", "OFFSET", "FIRST", "NEXT") {
		n.Params[number-1] = Param{Type: schema.Type{Kind: schema.BigInt}, Imposed: true}
		return nil
	}
	if typ, known := n.probeColumn(at); known {
		n.Params[number-1] = Param{Type: typ, Imposed: true, Whole: true}
		return nil
	}
	inRow := counterpart(n.statement, at)
	operand := cmp.Or(n.otherOperand(at), inRow)
	text := n.text(func(i int, name string) string {
		if i != at {
			return n.asNull(i, name)
		} else if operand != "" {
			return "coalesce(" + name + ", " + operand + ")"
		}
		return name
	}, false)
	if typ, known := n.typeIn(text, number); known {
		n.Params[number-1] = Param{Type: typ, Imposed: operand != "", Whole: inRow != ""}
	}
	return nil
}

// typeIn returns the type that DuckDB gives a parameter in a probe. One that does not bind tells nothing.
func (n *inference) typeIn(probe string, number int) (_ schema.Type, known bool) {
	found, _, _ := n.session.Describe(n.ctx, probe)
	typ, known := found[paramName(number)]
	return typ, known
}

// otherOperand returns the arithmetic that a parameter is added to or multiplied by, or "".
func (n *inference) otherOperand(at int) string {
	s := n.statement
	isArithmetic := func(i int) bool { return s.IsAny(i, "+", "-", "*", "/", "//", "%") }
	for _, step := range []int{-1, 1} {
		if !isArithmetic(at + step) {
			continue
		}
		near := at + 2*step
		far := near
		// Two words or values in a row end the run: one of them is a keyword or an alias.
		for ; s.Kind(far) != 0 && s.Kind(far) != sqltext.Parameter && s.Tokens[far].Depth >= s.Tokens[at].Depth; far += step {
			inside, symbol := s.Tokens[far].Depth > s.Tokens[at].Depth, s.Kind(far) == sqltext.Symbol
			if !inside && (symbol && !isArithmetic(far) && !s.IsAny(far, ".", "::", "(", ")") || !symbol && s.Kind(far-step) != sqltext.Symbol ||
				s.IsAny(far, "SELECT", "FROM", "WHERE", "AND", "OR", "NOT", "WHEN", "THEN", "ELSE", "END", "AS", "BY", "ON", "BETWEEN", "HAVING", "RETURNING")) {
				break
			}
		}
		for far != near && isArithmetic(far-step) {
			far -= step
		}
		if far != near {
			return s.Slice(min(near, far+1), max(near+1, far)).String()
		}
	}
	return ""
}

// guess gives a parameter the first type with which the statement binds.
func (n *inference) guess(at int) (first error) {
	for _, candidate := range guesses {
		*n.paramAt(at) = Param{Type: candidate, Imposed: true}
		_, err := n.columns()
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return first
}
