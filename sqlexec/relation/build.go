package relation

import (
	"errors"
	"slices"

	"tarn/sqlexec/expr"
)

var errPlainRows = errors.New("it reads a table's rows with neither an aggregate nor ORDER BY and LIMIT")

// builder compiles nodes.
type builder struct {
	compiler expr.Compiler
	scans    []*Scan
}

// built is a compiled node.
type built struct {
	operator
	// columns are those of its rows. They include the node's used ones.
	columns []*expr.Term
	// origin is set if each row comes from one row of a scan, by steps that cannot fail.
	origin *origin
}

type origin struct {
	scan     *scanning
	columns  []*expr.Term
	filtered bool
}

// after returns the origin of a node's rows, given that of its input's.
func (o *origin) after(n *node) *origin {
	if o == nil || n.canFail() {
		return nil
	}
	return &origin{o.scan, o.columns, o.filtered || n.kind != computeNode}
}

// build compiles a node. final is set if its rows go to the answer with nothing worked out across them (R2).
func (b *builder) build(n *node, final bool) (built, error) {
	switch {
	case n.isPlain():
		return built{}, errPlainRows
	case n.kind == valuesNode:
		return b.values(n)
	case n.kind == unionNode:
		return b.union(n, final)
	case n.kind == joinNode:
		return b.join(n, final)
	case n.kind == groupNode && n.inputs[0].isPlain():
		scan := &Scan{Grouped: true, Keys: n.terms, Aggregates: n.aggregates}
		return b.scan(n.inputs[0], scan, n.columns)
	case n.kind == sortNode && n.inputs[0].isPlain() && len(n.orders) > 0 && n.limit != nil:
		rows := n.inputs[0]
		input, err := b.scan(rows, &Scan{Outputs: rows.used}, rows.used)
		if err != nil {
			return input, err
		}
		return b.sort(n, input, final)
	}
	input, err := b.build(n.inputs[0], final && (n.kind == computeNode || n.kind == sortNode && !n.cuts()))
	if err != nil {
		return input, err
	}
	return b.step(n, input, final)
}

// step compiles a node with one input.
func (b *builder) step(n *node, input built, final bool) (built, error) {
	switch n.kind {
	case computeNode:
		if len(n.terms) == 0 {
			return input, nil
		}
		columns := columnsOf(n.used, n.columns...)
		op, err := b.project(input, substitute(columns, n.columns, n.terms))
		return built{op, columns, input.origin.after(n)}, err
	case filterNode:
		conditions, err := b.conditions(input.columns, n.terms)
		return built{&filtering{input.operator, conditions}, input.columns, input.origin.after(n)}, err
	case groupNode:
		return b.group(n, input)
	case sortNode:
		return b.sort(n, input, final)
	case windowNode:
		return b.windows(n, input)
	case scalarNode:
		return built{operator: &scalar{input.operator, len(input.columns)}, columns: input.columns}, nil
	}
	return input, nil
}

// scan adds a scan of the plain rows of n, which gives these columns.
func (b *builder) scan(n *node, scan *Scan, columns []*expr.Term) (built, error) {
	if err := flatten(n, scan); err != nil {
		return built{}, err
	}
	op := &scanning{index: len(b.scans)}
	for _, join := range scan.Joins {
		assumed, err := b.compile(nil, join.assumed)
		if err != nil {
			return built{}, err
		}
		op.assumed = append(op.assumed, assumed...)
	}
	b.scans = append(b.scans, scan)
	return built{op, columns, &origin{scan: op, columns: columns}}, nil
}

// project returns an operator whose rows are just these terms.
func (b *builder) project(input built, terms []*expr.Term) (operator, error) {
	if slices.Equal(terms, input.columns) {
		return input.operator, nil
	}
	if len(terms) < len(input.columns) && slices.Equal(terms, input.columns[:len(terms)]) {
		return &narrowing{input.operator, len(terms)}, nil
	}
	outputs, err := b.compile(input.columns, terms)
	return &projecting{input.operator, outputs}, err
}

func (b *builder) values(n *node) (built, error) {
	op := &constants{width: len(n.columns)}
	for _, list := range n.lists {
		row, err := b.compile(nil, list)
		if err != nil {
			return built{}, err
		}
		op.lists = append(op.lists, row)
	}
	return built{operator: op, columns: n.columns}, nil
}

func (b *builder) union(n *node, final bool) (built, error) {
	var op union
	for i, branch := range n.inputs {
		input, err := b.build(branch, final)
		if err != nil {
			return input, err
		}
		projected, err := b.project(input, substitute(n.used, n.columns, n.lists[i]))
		if err != nil {
			return input, err
		}
		op = append(op, projected)
	}
	return built{operator: op, columns: n.used}, nil
}

// placing returns a function that has a term read rows with these columns.
func placing(columns []*expr.Term) func(*expr.Term) *expr.Term {
	return func(t *expr.Term) *expr.Term {
		return replace(t, func(column *expr.Term) *expr.Term {
			if position := slices.Index(columns, column); position >= 0 {
				return expr.Column(column.Type, 0, position)
			}
			return expr.Unknown()
		})
	}
}

// place is placing for a list of terms, which it checks.
func place(columns, terms []*expr.Term) ([]*expr.Term, error) {
	for _, t := range terms {
		if err := checkKnown(t); err != nil {
			return nil, err
		}
	}
	return mapTerms(terms, placing(columns)), nil
}

func (b *builder) compile(columns, terms []*expr.Term) ([]expr.Expression, error) {
	placed, err := place(columns, terms)
	if err != nil {
		return nil, err
	}
	return b.compiler.All(placed)
}

// optional compiles a term that may be nil.
func (b *builder) optional(columns []*expr.Term, t *expr.Term) (expr.Expression, error) {
	if t == nil {
		return nil, nil
	}
	return b.compiler.Compile(placing(columns)(t))
}

func (b *builder) conditions(columns, terms []*expr.Term) (expr.Conditions, error) {
	placed, err := place(columns, terms)
	if err != nil {
		return expr.Conditions{}, err
	}
	// DuckDB tries them in any order.
	return b.compiler.Conditions(nil, placed)
}

// positions returns where each of some columns is in a row.
func positions(row, columns []*expr.Term) (list []int) {
	for _, column := range columns {
		list = append(list, slices.Index(row, column))
	}
	return list
}
