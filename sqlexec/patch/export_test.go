package patch

import "tarn/sqlexec/expr"

// EachKey evaluates the program's group keys on a row of its table, as a patch would. field is nil
// where the patch would give up.
func (p *Program) EachKey(fields []byte, visit func(index int, field []byte)) {
	var f expr.Frame
	f.Load(fields, p.summary.fact.table.Columns, p.summary.fact.columns)
	for i, key := range p.summary.keys {
		f.Unsure = false
		if v := key.evaluate(&f); f.Unsure {
			visit(i, nil)
		} else {
			visit(i, expr.AppendField(nil, key.Type.Kind, v))
		}
	}
}
