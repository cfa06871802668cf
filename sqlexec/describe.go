package sqlexec

import (
	"context"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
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
