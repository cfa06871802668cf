package relation

import (
	"errors"
	"slices"

	"tarn/sqlexec/expr"
)

// joining joins the rows of two operators, in the order of the left ones.
type joining struct {
	kind   joinKind
	inputs [2]operator
	// lookup, unless it is nil, finds the rows of one input by those of the other.
	lookup *lookup
	// keys has each input's side of the equalities. strict has a bit for each part in which NULL matches nothing.
	keys   [2]hashKey
	strict uint64
	// others reads a left row followed by a right one.
	others expr.Conditions
	// outputs has where each column comes from.
	outputs []joinOutput
}

// joinOutput is a position in an input's rows. The input after the last stands for the mark.
type joinOutput struct{ input, position int }

// pair has the indexes of a left and a right row, or noRow. In a mark join the second is noRow, unknownRow or a match.
type pair [2]int32

const (
	noRow      = -1
	unknownRow = -2
)

func (b *builder) join(n *node, final bool) (built, error) {
	j := &joining{kind: n.join}
	inputs, err := b.joinInputs(n, j, final)
	if err != nil {
		return built{}, err
	}
	var keys [2][]*expr.Term
	var others []*expr.Term
	for _, c := range n.terms {
		left, right := n.operands(c)
		equates := c.Op == "=" || c.Op == "is not distinct from"
		if left == nil || !equates || !expr.SameForm(right.Type, left) || len(keys[0]) == 64 {
			others = append(others, c)
			continue
		}
		if c.Op == "=" {
			j.strict |= 1 << len(keys[0])
		}
		keys[0], keys[1] = append(keys[0], left), append(keys[1], right)
	}
	if n.join == markJoin && (len(others) > 0 || len(keys[0]) != 1) {
		return built{}, errors.New("it has this form of subquery under NOT or OR, or outside a condition")
	}
	if slices.ContainsFunc(others, n.canFailOnPair) && slices.ContainsFunc(n.inputs, mayBeReordered) {
		return built{}, errors.New("it joins more than two relations on a condition that can fail")
	}
	for i, input := range inputs {
		j.inputs[i] = input.operator
		if j.keys[i], err = b.hashKey(input.columns, keys[i]); err != nil {
			return built{}, err
		}
	}
	if j.others, err = b.conditions(slices.Concat(inputs[0].columns, inputs[1].columns), others); err != nil {
		return built{}, err
	}
	for _, column := range n.used {
		output := joinOutput{input: len(inputs)}
		for i, input := range inputs {
			if position := slices.Index(input.columns, column); position >= 0 {
				output = joinOutput{i, position}
			}
		}
		j.outputs = append(j.outputs, output)
	}
	result := built{operator: j, columns: n.used}
	if j.lookup != nil {
		result.origin = inputs[j.lookup.by].origin.after(n)
	}
	return result, nil
}

// mayBeReordered reports whether n is a join that DuckDB may take apart, to pair its inputs with others first.
func mayBeReordered(n *node) bool {
	for n.kind == computeNode || n.kind == filterNode || n.kind == sharedNode {
		n = n.inputs[0]
	}
	return n.kind == joinNode
}

func (b *builder) joinInputs(n *node, j *joining, final bool) (inputs [2]built, err error) {
	table := slices.IndexFunc(n.inputs, (*node).isPlain)
	for i, input := range n.inputs {
		if i == table {
			continue
		}
		// Looking up a row for each of the first few leaves them the answer's rows.
		if inputs[i], err = b.build(input, final && table >= 0); err != nil {
			return inputs, err
		}
	}
	if table >= 0 {
		j.lookup, inputs[table], err = b.lookup(n, table, inputs[1-table].columns)
	}
	return inputs, err
}

func (j *joining) rows(r *run) (_ Rows, err error) {
	var inputs [2]Rows
	first := 0
	if j.lookup != nil {
		first = j.lookup.by
	}
	if inputs[first], err = r.rows(j.inputs[first]); err != nil {
		return nil, err
	}
	if j.lookup != nil {
		if r.fetched, err = j.lookup.fetch(r, inputs[first]); err != nil {
			return nil, err
		}
	}
	if inputs[1-first], err = r.rows(j.inputs[1-first]); err != nil {
		return nil, err
	}
	pairs, err := j.match(r, inputs[0], inputs[1])
	if err != nil {
		return nil, err
	}
	rows, err := r.arena.NewRows(len(pairs), len(j.outputs))
	for i, row := range rows {
		for column, from := range j.outputs {
			switch p := pairs[i]; {
			case from.input == len(inputs) && p[1] != unknownRow:
				row[column] = expr.Boolean(p[1] != noRow)
			case from.input == len(inputs) || p[from.input] == noRow:
				row[column] = expr.Null
			default:
				row[column] = inputs[from.input][p[from.input]][from.position]
			}
		}
	}
	return rows, err
}

// rowIndex chains the rows that have the same key.
type rowIndex struct {
	keys keySet
	// first has a row for each key, and next one for each row.
	first, next []int32
	// hasNull is set if a row is left out for a NULL in its key.
	hasNull bool
}

func (x *rowIndex) find(key []byte) int32 {
	if number := x.keys.find(key); number >= 0 {
		return x.first[number]
	}
	return noRow
}

func (j *joining) index(r *run, right Rows) rowIndex {
	x := rowIndex{keys: newKeySet(len(right)), first: make([]int32, len(right)), next: make([]int32, len(right))}
	key := make([]byte, 0, 64)
	for i, row := range slices.Backward(right) {
		var nulls uint64
		r.frame.Values = row
		if key, nulls = j.keys[1].append(key[:0], &r.frame); nulls&j.strict != 0 {
			x.hasNull = true
			continue
		}
		number, isNew := x.keys.add(key)
		if x.next[i] = x.first[number]; isNew {
			x.next[i] = noRow
		}
		x.first[number] = int32(i)
	}
	return x
}

func (j *joining) match(r *run, left, right Rows) ([]pair, error) {
	index, matched := j.index(r, right), make([]bool, len(right))
	pairs, key := make([]pair, 0, len(left)), make([]byte, 0, 64)
	var both []expr.Value
	for i, row := range left {
		var nulls uint64
		r.frame.Values = row
		key, nulls = j.keys[0].append(key[:0], &r.frame)
		partner := int32(noRow)
		for candidate := index.find(key); candidate != noRow; candidate = index.next[candidate] {
			if !r.spend(1) || len(pairs) > MaxRows {
				return nil, expr.ErrUnsure
			}
			if !j.others.IsEmpty() {
				both = append(append(both[:0], row...), right[candidate]...)
				if r.frame.Values = both; !j.others.Hold(&r.frame) {
					continue
				}
			}
			partner, matched[candidate] = candidate, true
			if j.kind == innerJoin || j.kind == leftJoin || j.kind == fullJoin {
				pairs = append(pairs, pair{int32(i), candidate})
			} else if j.others.IsEmpty() {
				break
			}
		}
		if j.kind == markJoin && partner == noRow && (index.hasNull || nulls&j.strict != 0 && len(right) > 0) {
			partner = unknownRow
		}
		if j.kind == markJoin || j.kind != innerJoin && (partner != noRow) == (j.kind == semiJoin) {
			pairs = append(pairs, pair{int32(i), partner})
		}
	}
	for i := 0; j.kind == fullJoin && i < len(right); i++ {
		if !matched[i] {
			pairs = append(pairs, pair{noRow, int32(i)})
		}
	}
	return pairs, nil
}
