package patch

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
)

// summary says how rows become groups: a fact table, perhaps joined to a keyed table on its key.
type summary struct {
	fact       *scan
	keys       []groupKey
	aggregates []expr.Aggregate
	// join is nil without a second table.
	join *join
}

// groupKey is an expression of GROUP BY. It reads one of the two tables.
type groupKey struct {
	*expr.Term
	evaluate expr.Expression
	ofJoined bool
}

type join struct {
	scan  *scan
	outer bool
	// keys holds what the fact table gives for each column of the joined table's key.
	keys     []*expr.Term
	evaluate []expr.Expression
	// filters hold for the joined row, which is all NULL where an outer join finds none.
	filters    []*expr.Term
	conditions expr.Conditions
	// fallible is set if a filter or a group key can fail on a joined row. DuckDB may work those out
	// for a row that no fact row has, too.
	fallible bool
}

func summarise(c expr.Compiler, root *relation) (*summary, error) {
	if len(root.scans) == 1 {
		return summariseFrom(c, root, root.scans[0], nil)
	}
	if len(root.scans) != 2 {
		return nil, errors.New("it joins more than two tables")
	}
	s, err := summariseFrom(c, root, root.scans[0], root.scans[1])
	if err != nil && root.outer == nil {
		if swapped, swappedErr := summariseFrom(c, root, root.scans[1], root.scans[0]); swappedErr == nil {
			return swapped, nil
		}
	}
	return s, err
}

func summariseFrom(c expr.Compiler, root *relation, fact, joined *scan) (s *summary, err error) {
	s = &summary{fact: fact}
	if _, err := c.All(fact.filters); err != nil {
		return nil, err
	}
	if joined != nil {
		if s.join, err = joining(c, root, fact, joined); err != nil {
			return nil, err
		}
	} else if len(root.afterJoin) > 0 {
		return nil, expr.ErrUnknownTerm
	}
	for _, t := range root.grouping.keys {
		key := groupKey{Term: t, ofJoined: joined != nil && t.Sources == joined.bit()}
		if key.evaluate, err = c.Compile(t); err != nil {
			return nil, err
		}
		if !t.Type.Kind.CanBeKey() || !key.ofJoined && t.Sources&^fact.bit() != 0 {
			return nil, errors.New("it groups by a nested value, or by an expression over both tables")
		}
		if key.ofJoined && !expr.CannotFail(t) {
			s.join.fallible = true
		}
		s.keys = append(s.keys, key)
	}
	for i, t := range root.grouping.aggregates {
		compiled, err := c.Aggregate(t)
		if err != nil {
			return nil, err
		}
		if t.Argument != nil && t.Argument.Sources&^fact.bit() != 0 ||
			t.Filter != nil && t.Filter.Sources&^fact.bit() != 0 {
			return nil, errors.New("it aggregates a column of the table that is joined on its key")
		}
		compiled.AsQuotient = expr.SplitsAverage(root.grouping.aggregates, i, len(s.keys) > 0)
		s.aggregates = append(s.aggregates, compiled)
	}
	return s, nil
}

var errNotByKey = errors.New("its join is not on just the whole primary key of one of the tables")

func joining(c expr.Compiler, root *relation, fact, joined *scan) (j *join, err error) {
	j = &join{scan: joined, outer: root.outer == joined, keys: make([]*expr.Term, len(joined.table.Key)),
		filters: slices.Clone(joined.filters)}
	conditions := slices.Clone(root.joins)
	for _, filter := range root.afterJoin {
		switch {
		case filter.Sources == joined.bit():
			j.filters = append(j.filters, filter)
		case j.outer:
			return nil, errNotByKey
		default:
			conditions = append(conditions, filter)
		}
	}
	for _, condition := range conditions {
		if condition.Op != "=" {
			return nil, errNotByKey
		}
		own, other := condition.Args[0], condition.Args[1]
		if own.Sources != fact.bit() {
			own, other = other, own
		}
		column := other.BareColumn()
		if own.Sources != fact.bit() || column == nil || column.Source != joined.index ||
			expr.IsFloat(column.Type.Kind) || !expr.SameForm(other.Type, own) {
			return nil, errNotByKey
		}
		part := slices.Index(joined.table.Key, column.Position)
		if part < 0 || j.keys[part] != nil {
			return nil, errNotByKey
		}
		j.keys[part] = own
	}
	if len(j.keys) == 0 || slices.Contains(j.keys, nil) {
		return nil, errNotByKey
	}
	if j.evaluate, err = c.All(j.keys); err != nil {
		return nil, err
	}
	j.conditions, err = c.Conditions(expr.SplitConditions(j.filters))
	j.fallible = len(j.conditions.SafeTerms) < len(j.filters)
	return j, err
}

func (s *summary) columnSQL(column *expr.Term) string {
	from := s.fact
	if column.Source != from.index {
		from = s.join.scan
	}
	return from.alias() + "." + schema.Quote(from.table.Columns[column.Position].Name)
}

func (s *summary) conjunction(terms []*expr.Term) string {
	text := "true"
	for _, t := range terms {
		text += " AND " + t.SQL(s.columnSQL)
	}
	return text
}

// query has DuckDB compute the partial aggregates of the fact rows that pass. Its columns
// are the fact table's group keys, the count of rows and the aggregates' columns. With a join, the
// join's keys come first, and last whether the joined row passes, and its group keys.
func (s *summary) query() string {
	var columns, ofJoined []string
	if s.join != nil {
		for _, key := range s.join.keys {
			columns = append(columns, key.SQL(s.columnSQL))
		}
	}
	for _, key := range s.keys {
		if key.ofJoined {
			ofJoined = append(ofJoined, ", "+key.SQL(s.columnSQL))
		} else {
			columns = append(columns, key.SQL(s.columnSQL))
		}
	}
	grouping := make([]string, len(columns))
	for i := range grouping {
		grouping[i] = strconv.Itoa(i + 1)
	}
	columns = append(columns, "count(*)")
	for i := range s.aggregates {
		columns = append(columns, s.aggregates[i].PartialSQL(s.columnSQL)...)
	}
	for i := range columns {
		columns[i] += " AS c" + strconv.Itoa(i)
	}
	text := "SELECT " + strings.Join(columns, ", ") + " FROM " + schema.Quote(s.fact.table.Name) + " " +
		s.fact.alias() + " WHERE " + s.conjunction(s.fact.filters)
	if len(grouping) > 0 {
		text += " GROUP BY " + strings.Join(grouping, ", ")
	}
	if s.join == nil {
		return text
	}
	joined := s.join.scan
	on, passes := "true", s.conjunction(s.join.filters)
	for i, position := range joined.table.Key {
		on += " AND partials.c" + strconv.Itoa(i) + " = " + joined.column(position).SQL(s.columnSQL)
	}
	if !s.join.outer {
		passes += " AND " + joined.column(joined.table.Key[0]).SQL(s.columnSQL) + " IS NOT NULL"
	}
	table := schema.Quote(joined.table.Name) + " " + joined.alias()
	if s.join.fallible {
		// This must fail where the user's query may.
		all := "SELECT max(hash(0" + strings.Join(ofJoined, "") + ")) FROM " + table + " WHERE " +
			s.conjunction(s.join.filters)
		ofJoined = append(ofJoined, ", ("+all+")")
	}
	return "SELECT partials.*, coalesce(" + passes + ", false)" + strings.Join(ofJoined, "") +
		" FROM (" + text + ") partials LEFT JOIN " + table + " ON " + on
}
