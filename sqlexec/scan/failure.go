package scan

import (
	"slices"

	"tarn/sqlexec/expr"
	"tarn/sqlexec/relation"
)

// withoutTimeFunctions relies on slices to know of a time that is not ordinary, in any row of the first table.
func (p *program) withoutTimeFunctions(t *expr.Term) (rest *expr.Term, columns []*expr.Term) {
	return p.compiler.WithoutTimeFunctions(t, func(column *expr.Term) bool { return column.Source == 0 })
}

// cannotFail is for filters and outputs. It holds while the program's ordinary fields have only ordinary times.
func (p *program) cannotFail(t *expr.Term) bool {
	rest, _ := p.withoutTimeFunctions(t)
	return expr.CannotFail(rest)
}

func (p *program) split(filters []*expr.Term) (first, rest []*expr.Term) {
	return relation.SplitFilters(filters, p.cannotFail)
}

// findOrdinary finds the fields that cannotFail relies on.
func (p *program) findOrdinary() error {
	for _, t := range slices.Concat(p.Filters, p.Outputs) {
		_, columns := p.withoutTimeFunctions(t)
		for _, column := range columns {
			field, err := p.table.Field(false, column.Position)
			if err != nil {
				return err
			}
			p.ordinary |= field.Bit()
		}
	}
	return nil
}
