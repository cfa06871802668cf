package relation

import (
	"slices"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
)

// Scan is a leaf of a plan: the rows of one table, each joined by key to at most one row of each of some
// others, filtered, and then either grouped or ranked. Its terms read the tables' columns by their position
// in the table. The Source of the first table is 0, and that of Joins[i] is i+1.
type Scan struct {
	Table *schema.Table
	Joins []Join
	// Filters must all hold for a joined row. None is an AND. One that must not hide rows from another that
	// can fail is wrapped as coalesce(…, false). (x IS NULL) IS NOT NULL is there only to fail where x does.
	Filters []*expr.Term

	// Grouped is set if the scan's columns are Keys and then Aggregates. Without keys it has exactly one row.
	Grouped    bool
	Keys       []*expr.Term
	Aggregates []expr.AggregateTerm
	// Outputs are the columns of a scan that is not Grouped. Such a scan always has a Ranking.
	Outputs []*expr.Term
	// Ranking is set if the plan uses only the first rows in an order.
	Ranking *Ranking
}

// SplitFilters divides some of a scan's filters. A row that fails one of first need meet no other, and one that
// passes must meet all the rest. cannotFail is expr.CannotFail, or a test that knows more about the rows.
func SplitFilters(filters []*expr.Term, cannotFail func(*expr.Term) bool) (first, rest []*expr.Term) {
	if !slices.ContainsFunc(filters, func(t *expr.Term) bool { return !cannotFail(t) }) {
		return conjuncts(mapTerms(slices.DeleteFunc(slices.Clone(filters), isGuard), undelay)...), nil
	}
	for _, t := range filters {
		if goesFirst(t) {
			first = append(first, t)
		} else {
			rest = append(rest, t)
		}
	}
	return first, rest
}

// Join finds a row by its table's whole primary key.
type Join struct {
	Table *schema.Table
	// Key has a term for each column of the table's key, in its order. They all read one and the same earlier
	// source. Each has the form of its column (expr.SameForm), or both are integers.
	Key []*expr.Term
	// Matches are conditions on this table alone, without which its row counts as missing. Only an outer join
	// has any. They cannot fail.
	Matches []*expr.Term
	// Outer keeps a row that has no partner, with NULL in all this table's columns.
	Outer bool

	// assumed has conditions on variables, without which Key is wrong and a run gives up.
	assumed []*expr.Term
}

// Ranking is the first key of an order.
type Ranking struct {
	// Column is one of the scan's.
	Column                 int
	Descending, NullsFirst bool
}

// Rows is a small table. Its values must not be changed.
type Rows [][]expr.Value

// Input gives one run of a plan its rows, all as of one commit. Its errors end the run.
type Input interface {
	// Scan returns the rows of Plan.Scans[index], in any order. If first is not negative, the scan has a
	// Ranking, and may leave out any row that at least that many others come strictly before by it.
	// whole is set if none was left out.
	Scan(index int, first int64) (rows Rows, whole bool, err error)
	// Row returns the fields of the row with an encoded key, or nil.
	Row(table schema.TableID, key []byte) ([]byte, error)
}
