package sqlexec

import (
	"cmp"
	"context"
	"strconv"

	"tarn/internal/fault"
	"tarn/internal/schema"
	"tarn/internal/sqltext"
)

// Signature is what a statement takes and gives, known before it runs.
type Signature struct {
	// Params holds $1, $2 and so on.
	Params []Param
	// Columns is nil for a statement that returns no rows.
	Columns []schema.Field
}

// Param is a numbered parameter. Its type has no kind while it is unknown.
type Param struct {
	Type schema.Type
	// Imposed is set if the type does not follow from the statement, so that it takes a cast to hold.
	Imposed bool
}

// SignatureOfQuery describes the query that plan was made for. params has an entry for each parameter.
func (e *Executor) SignatureOfQuery(ctx context.Context, plan *Plan, query sqltext.Statement, params []Param) (Signature, error) {
	if plan.Point != nil && len(params) == 0 {
		return Signature{Columns: plan.Point.Columns}, nil
	}
	return e.signature(ctx, plan.Catalog, query, params)
}

// SignatureOfWrite describes an INSERT, UPDATE or DELETE, once it has passed the gate.
func (e *Executor) SignatureOfWrite(ctx context.Context, catalog *schema.Catalog, write sqltext.Statement, params []Param) (Signature, error) {
	c, err := e.analyseChange(ctx, catalog, write)
	if err != nil || len(params) == 0 && c.returning.Len() == 0 {
		return Signature{}, err
	}
	if err := checkLength(write); err != nil {
		return Signature{}, err
	}
	signature, err := e.signature(ctx, catalog, write, params)
	if c.returning.Len() == 0 {
		signature.Columns = nil
	}
	return signature, err
}

func (e *Executor) signature(ctx context.Context, catalog *schema.Catalog, statement sqltext.Statement, params []Param) (Signature, error) {
	n := inference{ctx: ctx, statement: statement, Signature: Signature{Params: append([]Param(nil), params...)}}
	_, err := e.analyse(ctx, catalog, func(a *analysis) error {
		n.session = a.session
		return withoutExcerpt(n.run())
	})
	return n.Signature, err
}

// inference finds the parameters' types. Where DuckDB would wait for a value, it tries some.
type inference struct {
	Signature
	ctx       context.Context
	session   *session
	statement sqltext.Statement
	// elements marks the parameters of ANY($1), which are described as one of their elements.
	elements map[int]bool
}

// maxGuesses bounds the parameters whose types are tried one by one. The others are text.
const maxGuesses = 32

var (
	textType    = schema.Type{Kind: schema.Varchar}
	integerType = schema.Type{Kind: schema.BigInt}
	guesses     = []schema.Type{
		textType, integerType, {Kind: schema.Interval}, {Kind: schema.TimestampTZ}, {Kind: schema.Boolean},
		schema.ListOf(textType), schema.ListOf(integerType),
	}
)

func (n *inference) run() error {
	n.findElements()
	if err := n.describe(); err != nil {
		return err
	}
	guessed := 0
	for i := range n.statement.Len() {
		number := n.statement.ParameterNumber(i)
		if number == 0 || n.Params[number-1].Type.Kind != 0 {
			continue
		}
		if guessed++; guessed > maxGuesses {
			n.Params[number-1] = Param{textType, true}
		} else if err := n.guess(i, &n.Params[number-1]); err != nil {
			return err
		}
	}
	if n.Columns == nil {
		// A type that DuckDB gave in passing may still need a cast before the result's are known.
		for i := range n.Params {
			n.Params[i].Imposed = n.Params[i].Type.Kind != 0
		}
		if err := n.describe(); err != nil {
			return err
		}
	}
	if n.Columns == nil {
		return fault.Bad(fault.StateBadStatement, "the types of the parameters cannot be worked out; cast them, as in $1::BIGINT")
	}
	for number := range n.elements {
		n.Params[number-1] = Param{schema.ListOf(n.Params[number-1].Type), true}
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

// guess gives the parameter at a token the first type with which the statement binds.
func (n *inference) guess(at int, param *Param) (first error) {
	candidates := guesses
	if n.statement.IsAny(at-1, "LIMIT", "OFFSET", "FIRST", "NEXT", "*", "/", "%") || n.statement.IsAny(at+1, "*", "/", "%") {
		candidates = append([]schema.Type{integerType}, guesses...)
	}
	for _, candidate := range candidates {
		*param = Param{candidate, true}
		err := n.describe()
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

func (n *inference) describe() error {
	edits := map[int]string{}
	for i := range n.statement.Len() {
		number := n.statement.ParameterNumber(i)
		if n.elements[number] {
			edits[i-2] = ""
		}
		if number > 0 && n.Params[number-1].Imposed {
			edits[i] = "($" + strconv.Itoa(number) + "::" + n.Params[number-1].Type.String() + ")"
		}
	}
	found, columns, err := n.session.Describe(n.ctx, n.statement.Edited(edits))
	if err != nil {
		return err
	}
	n.Columns = columns
	for i := range n.Params {
		if typ, known := found[strconv.Itoa(i+1)]; known && n.Params[i].Type.Kind == 0 {
			n.Params[i].Type = typ
		}
	}
	return nil
}
