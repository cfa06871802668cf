package relation

import (
	"errors"
	"slices"

	"tarn/internal/base/schema"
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
			key, others := keyOf(table.Table, source, sources[i], conditions)
			join := Join{Table: table.Table, Key: key, Outer: table.outer}
			cannotMatch := func(t *expr.Term) bool { return t.Sources&^(1<<source) != 0 }
			switch {
			case key == nil, table.outer && slices.ContainsFunc(others, cannotMatch):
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

// keyOf finds the conditions that equate each column of a table's key with a term over an earlier source.
// It returns those terms, or nil, and the other conditions.
func keyOf(table *schema.Table, source, earlier int, conditions []*expr.Term) (key, others []*expr.Term) {
	key = make([]*expr.Term, len(table.Key))
	others = slices.DeleteFunc(slices.Clone(conditions), func(c *expr.Term) bool {
		for i := 0; c.Op == "=" && i < 2; i++ {
			value, column := c.Args[i], keyColumn(c.Args[1-i], c.Args[i])
			if column == nil || column.Source != source || value.Sources != 1<<earlier {
				continue
			}
			if part := slices.Index(table.Key, column.Position); part >= 0 && key[part] == nil {
				key[part] = value
				return true
			}
		}
		return false
	})
	if len(key) == 0 || slices.Contains(key, nil) {
		return nil, nil
	}
	return key, others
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
