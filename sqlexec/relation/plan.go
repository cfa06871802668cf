// Package relation turns DuckDB's bound plan into scans, which read tables, and operators over the few rows
// that come of them: projections, filters, sorting, limits, windows, joins and unions. It runs those
// operators. The scans are its caller's business.
//
// Read makes a tree of nodes, pushes its filters down, prunes the columns that nothing uses, and then builds
// a scan or an operator for each node.
//
// Invariants:
//   - R1: A term that can fail is evaluated on every row on which DuckDB may evaluate it, or the plan is
//     refused. Evaluating it on more rows costs at most a give-up.
//   - R2: Where ties leave DuckDB a choice of values, the run gives up. Only the order of tied rows, and which
//     of them a final LIMIT keeps, are free.
package relation

import (
	"tarn/internal/base/schema"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/expr"
)

// Plan is immutable, and safe for concurrent use.
type Plan struct {
	Scans []*Scan
	// Types are those of the result's columns.
	Types []schema.Type

	root operator
}

// Read fails, with the reason in the user's terms, for a plan outside the closed set.
func Read(root analyze.Node, catalog *schema.Catalog, compiler expr.Compiler) (*Plan, error) {
	tree, columns, err := newReader(root, catalog).read(root)
	if err != nil {
		return nil, err
	}
	tree = pushDown(tree, nil)
	prune(tree, columns, false)
	b := builder{compiler: compiler}
	result, err := b.build(tree, true)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Scans: b.scans}
	for _, column := range columns {
		if column.Type.Kind == 0 {
			return nil, expr.ErrUnknownTerm
		}
		plan.Types = append(plan.Types, column.Type)
	}
	if plan.root, err = b.project(result, columns); err != nil {
		return nil, err
	}
	return plan, nil
}

// Run returns the result, in the arena. It fails with expr.ErrUnsure where only DuckDB can answer.
func (p *Plan) Run(input Input, variables []expr.Value, arena *Arena) (Rows, error) {
	r := run{input: input, arena: arena, frame: expr.Frame{Variables: variables}}
	return r.rows(p.root)
}
