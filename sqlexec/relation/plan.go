// Package relation turns DuckDB's bound plan into scans, which read tables, and operators over the few rows
// that come of them: projections, filters, sorting, limits, windows, joins and unions. It runs those
// operators. The scans are its caller's business.
package relation

import (
	"errors"

	"tarn/internal/base/schema"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/expr"
)

// Plan is immutable, and safe for concurrent use.
type Plan struct {
	Scans []*Scan
	// Types are those of the result's columns.
	Types []schema.Type
}

// Read fails, with the reason in the user's terms, for a plan outside the closed set.
func Read(root analyze.Node, catalog *schema.Catalog, compiler expr.Compiler) (*Plan, error) {
	return nil, errors.ErrUnsupported
}

// Run returns the result. It fails with expr.ErrUnsure where only DuckDB can answer.
func (p *Plan) Run(input Input, variables []expr.Value) (Rows, error) {
	return nil, errors.ErrUnsupported
}
