package patch

// EachKey evaluates the program's group keys on a row of its table, as a patch would. field is nil
// where the patch would give up.
func (p *Program) EachKey(fields []byte, visit func(index int, field []byte)) {
	var f frame
	f.load(fields, len(p.summary.fact.table.Columns))
	for i, key := range p.summary.keys {
		f.unsure = false
		if v := key.evaluate(&f); f.unsure {
			visit(i, nil)
		} else {
			visit(i, appendField(nil, key.typ.Kind, v))
		}
	}
}
