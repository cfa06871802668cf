package relation

import (
	"errors"
	"slices"

	"tarn/sqlexec/expr"
)

var errNotByKey = errors.New("it joins a table other than on its whole primary key")

// arrange chooses the scan's first table, and turns filters into the joins that find the others by key.
func (f *flattener) arrange(scan *Scan) error {
	failure := errNotByKey
	for first, table := range f.tables {
		if table.outer || table.semi {
			continue
		}
		sources, joins, filters := f.joinsFrom(first, scan.Filters)
		if len(sources) < len(f.tables) {
			continue
		}
		matchCanFail := slices.ContainsFunc(joins, func(j Join) bool { return slices.ContainsFunc(j.Matches, canFail) })
		if matchCanFail || f.early&^(1<<first) != 0 || f.canFailOnPair && !pairsAreCertain(joins, filters) {
			failure = errJoinedCanFail
			continue
		}
		scan.Table, scan.Joins, scan.Filters = table.Table, joins, filters
		scan.renumber(sources)
		if f.early == 0 {
			scan.moveFiltersOffKeys()
		}
		return nil
	}
	return failure
}

// pairsAreCertain reports whether DuckDB has no order of joins and filters in which a condition that can fail
// meets pairs of rows that the scan hides from it.
func pairsAreCertain(joins []Join, filters []*expr.Term) bool {
	hides := func(t *expr.Term) bool { return t.Sources == 0b11 && goesFirst(t) }
	return len(joins) == 1 && !slices.ContainsFunc(filters, hides)
}

// joinsFrom joins as many tables as it can to the first. It returns them in order, and the filters that are left.
func (f *flattener) joinsFrom(first int, filters []*expr.Term) (sources []int, joins []Join, rest []*expr.Term) {
	sources = []int{first}
	for i := 0; i < len(sources); i++ {
		for source, table := range f.tables {
			if slices.Contains(sources, source) {
				continue
			}
			conditions := filters
			if table.outer {
				conditions = table.on
			}
			join := Join{Table: table.Table, Outer: table.outer}
			others := join.findKey(source, sources[i], conditions, filters)
			cannotMatch := func(t *expr.Term) bool { return t.Sources&^(1<<source) != 0 }
			switch {
			case join.Key == nil, table.outer && slices.ContainsFunc(others, cannotMatch):
				continue
			case table.outer:
				join.Matches = others
			default:
				filters = others
			}
			sources, joins = append(sources, source), append(joins, join)
		}
	}
	return sources, joins, filters
}

// findKey finds the conditions that equate each column of the table's key with a term over an earlier source.
// It sets Key if it finds them all, and returns the other conditions.
func (j *Join) findKey(source, earlier int, conditions, filters []*expr.Term) (others []*expr.Term) {
	key := make([]*expr.Term, len(j.Table.Key))
	take := func(c *expr.Term, sources uint64) (part int, value *expr.Term) {
		for i := 0; c.Op == "=" && i < 2; i++ {
			value, column := c.Args[i], keyColumn(c.Args[1-i], c.Args[i])
			if column == nil || column.Source != source || value.Sources != sources {
				continue
			}
			if part := slices.Index(j.Table.Key, column.Position); part >= 0 && key[part] == nil {
				return part, value
			}
		}
		return 0, nil
	}
	others = slices.DeleteFunc(slices.Clone(conditions), func(c *expr.Term) bool {
		part, value := take(c, 1<<earlier)
		if value != nil {
			key[part] = value
		}
		return value != nil
	})
	if len(others) == len(conditions) {
		return nil
	}
	others = slices.DeleteFunc(others, func(c *expr.Term) bool {
		part, constant := take(c, 0)
		if constant != nil {
			key[part] = j.standIn(constant, earlier, filters)
		}
		return constant != nil && key[part] != nil
	})
	if !slices.Contains(key, nil) {
		j.Key = key
	}
	return others
}

// standIn returns a column of an earlier source that the filters equate with what seems to be the same constant,
// as in p.tenant = $t AND e.tenant = $t. Each use of a value is a variable of its own, so a run has to check that.
func (j *Join) standIn(constant *expr.Term, earlier int, filters []*expr.Term) *expr.Term {
	for _, c := range filters {
		for i := 0; c.Op == "=" && i < 2; i++ {
			column, other := keyColumn(c.Args[i], constant), c.Args[1-i]
			if column != nil && column.Source == earlier && seemSame(constant, other) {
				j.assumed = append(j.assumed, expr.Call("is not distinct from", boolean, constant, other))
				return c.Args[i]
			}
		}
	}
	return nil
}

// seemSame reports whether two constants are the same in the request that is being compiled. It pins nothing.
func seemSame(a, b *expr.Term) bool {
	valueOf := func(t *expr.Term) *expr.Value {
		if t.Sample != nil {
			return &t.Sample.Value
		}
		return t.Value
	}
	return valueOf(a) != nil && valueOf(b) != nil && expr.SameForm(a.Type, b) && valueOf(a).Same(valueOf(b))
}

// keyColumn returns the column that t is, if the value that equals it has the same bytes in a key.
func keyColumn(t, value *expr.Term) *expr.Term {
	if expr.IsFloat(t.Type.Kind) || !expr.SameForm(t.Type, value) {
		return nil
	}
	return t.BareColumn()
}

// renumber gives each table its place in sources as its Source. All uses of a column remain one term.
func (s *Scan) renumber(sources []int) {
	columns := map[[2]int]*expr.Term{}
	s.change(func(t *expr.Term) *expr.Term {
		return replace(t, func(column *expr.Term) *expr.Term {
			place := [2]int{slices.Index(sources, column.Source), column.Position}
			if columns[place] == nil {
				columns[place] = expr.Column(column.Type, place[0], place[1])
			}
			return columns[place]
		})
	})
}

// moveFiltersOffKeys has a filter on the key of an inner join read the columns that the key is found by.
// It can then choose the first table's rows.
func (s *Scan) moveFiltersOffKeys() {
	for i, join := range slices.Backward(s.Joins) {
		for j, filter := range s.Filters {
			if join.Outer || filter.Sources != 2<<i || canFail(filter) {
				continue
			}
			moved := replace(filter, func(column *expr.Term) *expr.Term {
				part := slices.Index(join.Table.Key, column.Position)
				if part < 0 || !areInterchangeable(column, join.Key[part]) {
					return nil
				}
				return join.Key[part]
			})
			if moved.Sources&filter.Sources == 0 {
				s.Filters[j] = moved
			}
		}
	}
}
