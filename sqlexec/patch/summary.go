package patch

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/schema"
)

// summary says how rows become groups: a fact table, perhaps joined to a keyed table on its key.
type summary struct {
	fact       *scan
	keys       []groupKey
	aggregates []aggregate
	// join is nil without a second table.
	join *join
}

// groupKey is an expression of GROUP BY. It reads one of the two tables.
type groupKey struct {
	*term
	evaluate expression
	ofJoined bool
}

type join struct {
	scan  *scan
	outer bool
	// keys holds what the fact table gives for each column of the joined table's key.
	keys     []*term
	evaluate []expression
	// filters hold for the joined row, which is all NULL where an outer join finds none.
	filters    []*term
	conditions conditions
	// fallible is set if a filter or a group key can fail on a joined row. DuckDB may work those out
	// for a row that no fact row has, too.
	fallible bool
}

func (c compiler) summarise(root *relation) (*summary, error) {
	if len(root.scans) == 1 {
		return c.summariseFrom(root, root.scans[0], nil)
	}
	if len(root.scans) != 2 {
		return nil, errors.New("it joins more than two tables")
	}
	s, err := c.summariseFrom(root, root.scans[0], root.scans[1])
	if err != nil && root.outer == nil {
		if swapped, swappedErr := c.summariseFrom(root, root.scans[1], root.scans[0]); swappedErr == nil {
			return swapped, nil
		}
	}
	return s, err
}

func (c compiler) summariseFrom(root *relation, fact, joined *scan) (s *summary, err error) {
	s = &summary{fact: fact}
	if _, err := c.all(fact.filters); err != nil {
		return nil, err
	}
	if joined != nil {
		if s.join, err = c.joining(root, fact, joined); err != nil {
			return nil, err
		}
	} else if len(root.afterJoin) > 0 {
		return nil, errUnknownTerm
	}
	for _, t := range root.grouping.keys {
		key := groupKey{term: t, ofJoined: joined != nil && t.sources == joined.bit()}
		if key.evaluate, err = c.compile(t); err != nil {
			return nil, err
		}
		if !t.typ.Kind.CanBeKey() || !key.ofJoined && t.sources&^fact.bit() != 0 {
			return nil, errors.New("it groups by a nested value, or by an expression over both tables")
		}
		if key.ofJoined && !cannotFail(t) {
			s.join.fallible = true
		}
		s.keys = append(s.keys, key)
	}
	for i, t := range root.grouping.aggregates {
		compiled, err := c.aggregate(t)
		if err != nil {
			return nil, err
		}
		if t.argument != nil && t.argument.sources&^fact.bit() != 0 || t.filter != nil && t.filter.sources&^fact.bit() != 0 {
			return nil, errors.New("it aggregates a column of the table that is joined on its key")
		}
		compiled.asQuotient = root.grouping.splitsAverage(i)
		s.aggregates = append(s.aggregates, compiled)
	}
	return s, nil
}

var errNotByKey = errors.New("its join is not on just the whole primary key of one of the tables")

func (c compiler) joining(root *relation, fact, joined *scan) (j *join, err error) {
	j = &join{scan: joined, outer: root.outer == joined, keys: make([]*term, len(joined.table.Key)), filters: slices.Clone(joined.filters)}
	conditions := slices.Clone(root.joins)
	for _, filter := range root.afterJoin {
		switch {
		case filter.sources == joined.bit():
			j.filters = append(j.filters, filter)
		case j.outer:
			return nil, errNotByKey
		default:
			conditions = append(conditions, filter)
		}
	}
	for _, condition := range conditions {
		if condition.op != "=" {
			return nil, errNotByKey
		}
		own, other := condition.args[0], condition.args[1]
		if own.sources != fact.bit() {
			own, other = other, own
		}
		column := bareColumn(other)
		if own.sources != fact.bit() || column == nil || column.source != joined || isFloat(column.typ.Kind) || !sameForm(other.typ, own) {
			return nil, errNotByKey
		}
		part := slices.Index(joined.table.Key, column.position)
		if part < 0 || j.keys[part] != nil {
			return nil, errNotByKey
		}
		j.keys[part] = own
	}
	if len(j.keys) == 0 || slices.Contains(j.keys, nil) {
		return nil, errNotByKey
	}
	if j.evaluate, err = c.all(j.keys); err != nil {
		return nil, err
	}
	j.conditions, err = c.conditions(j.filters)
	j.fallible = len(j.conditions.fallible) > 0
	return j, err
}

func conjunction(terms []*term) string {
	text := "true"
	for _, t := range terms {
		text += " AND " + t.sql()
	}
	return text
}

// query has DuckDB compute the partial aggregates of the fact rows that pass filters. Its columns
// are the fact table's group keys, the count of rows and the aggregates' columns. With a join, the
// join's keys come first, and last whether the joined row passes, and its group keys.
func (s *summary) query(filters []*term) string {
	var columns, ofJoined []string
	if s.join != nil {
		for _, key := range s.join.keys {
			columns = append(columns, key.sql())
		}
	}
	for _, key := range s.keys {
		if key.ofJoined {
			ofJoined = append(ofJoined, ", "+key.sql())
		} else {
			columns = append(columns, key.sql())
		}
	}
	grouping := make([]string, len(columns))
	for i := range grouping {
		grouping[i] = strconv.Itoa(i + 1)
	}
	columns = append(columns, "count(*)")
	for i := range s.aggregates {
		columns = append(columns, s.aggregates[i].columns()...)
	}
	for i := range columns {
		columns[i] += " AS c" + strconv.Itoa(i)
	}
	text := "SELECT " + strings.Join(columns, ", ") + " FROM " + schema.Quote(s.fact.table.Name) + " " + s.fact.alias() + " WHERE " + conjunction(filters)
	if len(grouping) > 0 {
		text += " GROUP BY " + strings.Join(grouping, ", ")
	}
	if s.join == nil {
		return text
	}
	joined := s.join.scan
	on, passes := "true", conjunction(s.join.filters)
	for i, position := range joined.table.Key {
		on += " AND partials.c" + strconv.Itoa(i) + " = " + joined.column(position).sql()
	}
	if !s.join.outer {
		passes += " AND " + joined.column(joined.table.Key[0]).sql() + " IS NOT NULL"
	}
	table := schema.Quote(joined.table.Name) + " " + joined.alias()
	if s.join.fallible {
		// This must fail where the user's query may.
		all := "SELECT max(hash(0" + strings.Join(ofJoined, "") + ")) FROM " + table + " WHERE " + conjunction(s.join.filters)
		ofJoined = append(ofJoined, ", ("+all+")")
	}
	return "SELECT partials.*, coalesce(" + passes + ", false)" + strings.Join(ofJoined, "") +
		" FROM (" + text + ") partials LEFT JOIN " + table + " ON " + on
}
