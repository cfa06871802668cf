package node

import (
	"context"
	"errors"

	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec"
)

var explainColumns = []schema.Field{
	{Name: "explain_key", Type: schema.Type{Kind: schema.Varchar}}, {Name: "explain_value", Type: schema.Type{Kind: schema.Varchar}},
}

// Describe finds what a statement takes and gives. params has an entry for each numbered parameter.
func (e *Engine) Describe(ctx context.Context, statement sqltext.Statement, params []sqlexec.Param) (signature sqlexec.Signature, err error) {
	ctx, cancel := withLimit(ctx, e.config.QueryTimeout, "--query-timeout")
	defer cancel()
	verb, _ := statement.Verb()
	if verb == sqltext.Explain {
		if statement, err = sqlexec.Explained(statement); err != nil {
			return signature, err
		}
	}
	err = e.refreshing(ctx, func() (err error) {
		switch verb {
		case sqltext.Query, sqltext.Explain:
			signature, err = e.describeQuery(ctx, statement, params)
		case sqltext.Insert, sqltext.Update, sqltext.Delete:
			signature, err = e.Executor.SignatureOfWrite(ctx, e.Store.Head().Catalog, statement, params)
		default:
			signature.Params = params
		}
		return err
	})
	if verb == sqltext.Explain {
		signature.Columns = explainColumns
	}
	return signature, withCause(ctx, err)
}

func (e *Engine) planOf(ctx context.Context, query sqltext.Statement) (*sqlexec.Plan, error) {
	key, shapeLength := query.AppendKey(nil)
	found, err := e.shapeOf(ctx, e.Store.Head().Catalog, key[:shapeLength], query)
	if err != nil {
		return nil, err
	}
	return found.plan, nil
}

var errDescribed = errors.New("the columns are known")

func (e *Engine) describeQuery(ctx context.Context, query sqltext.Statement, params []sqlexec.Param) (signature sqlexec.Signature, err error) {
	plan, err := e.planOf(ctx, query)
	if err != nil {
		return signature, err
	}
	pivots := false
	for i := range query.Len() {
		pivots = pivots || query.IsAny(i, "PIVOT", "PIVOT_WIDER")
	}
	if !pivots || len(params) > 0 {
		signature, err = e.Executor.SignatureOfQuery(ctx, plan, query, params)
		signature.Catalog = plan.Catalog
		return signature, err
	}
	// The columns of a PIVOT come from the rows.
	_, err = e.Executor.Query(ctx, plan, query.String(), sqlexec.Settings{}, func(columns []schema.Field) (format.Writer, error) {
		signature.Columns = columns
		return nil, errDescribed
	})
	if errors.Is(err, errDescribed) {
		err = nil
	}
	return signature, err
}
