package patch

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/schema"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/expr"
)

// scan is one reading of a table.
type scan struct {
	index int
	table *schema.Table
	// columns lists the positions that the query reads, in order.
	columns []int
	// filters are conditions without which a row of this scan has no effect on the answer.
	filters []*expr.Term
}

func (s *scan) bit() uint64   { return 1 << s.index }
func (s *scan) alias() string { return "t" + strconv.Itoa(s.index) }

// relation is what is known of an operator's output.
type relation struct {
	// columns may be only the first ones, unless complete is set.
	columns  []*expr.Term
	complete bool
	// computed has the projected terms that can fail.
	computed []*expr.Term
	// open has the bits of the scans to which a filter on this relation applies.
	open uint64
	// refusal says why the relation is not one that can be patched, if it is not.
	refusal string

	scans []*scan
	// joins holds the conditions that tie scans together, and outer the scan that a LEFT JOIN
	// may leave NULL.
	joins []*expr.Term
	outer *scan
	// afterJoin holds the filters that no single scan has taken.
	afterJoin []*expr.Term
	grouping  *grouping
}

// grouping is the aggregation, and what follows it.
type grouping struct {
	keys       []*expr.Term
	aggregates []expr.AggregateTerm
	having     []*expr.Term
	order      []orderTerm
	// limit is negative if there is none.
	offset, limit int64
	limited       bool
}

type orderTerm struct {
	*expr.Term
	descending, nullsFirst bool
}

// maxScans and maxOperators bound the work on a plan, in which each use of a CTE is read anew.
const (
	maxScans     = 62
	maxOperators = 2000
	// groupsSource is the source of the columns that the aggregation gives.
	groupsSource = expr.MaxSources - 1
)

var errTooComplex = errors.New("its plan is too large")

type planReader struct {
	catalog   *schema.Catalog
	scans     []*scan
	ctes      map[int64]analyze.Node
	operators int
	// guards are the filters that guardComputed has added.
	guards []*expr.Term
}

func (r *planReader) read(node analyze.Node) (relation, error) {
	if r.operators++; r.operators > maxOperators || len(r.scans) >= maxScans {
		return relation{}, errTooComplex
	}
	kind, children := strings.TrimPrefix(node.Text("type"), "LOGICAL_"), node.Children("children")
	if index, ok := node.Integer("table_index"); ok && kind == "MATERIALIZED_CTE" && len(children) == 2 {
		r.ctes[index] = children[0]
		return r.read(children[1])
	}
	if index, ok := node.Integer("cte_index"); ok && kind == "CTE_REF" && r.ctes[index] != nil {
		return r.read(r.ctes[index])
	}
	inputs := make([]relation, len(children))
	for i, child := range children {
		var err error
		if inputs[i], err = r.read(child); err != nil {
			return relation{}, err
		}
	}
	switch {
	case kind == "GET" && len(inputs) == 0:
		return r.readScan(node), nil
	case len(inputs) == 2 && (kind == "COMPARISON_JOIN" || kind == "CROSS_PRODUCT"):
		return readJoin(node, inputs[0], inputs[1]), nil
	case len(inputs) == 1 && node["projection_map"] == nil && node["projections"] == nil:
		if output, ok := r.readStep(kind, node, inputs[0]); ok {
			return output, nil
		}
	}
	return relation{refusal: "it has the operator " + kind}, nil
}

func (r *planReader) readScan(node analyze.Node) relation {
	table := r.catalog.Table(node.Child("function_data").Text("table"))
	if table == nil || node.Function() != "seq_scan" {
		return relation{refusal: "it reads the table function " + node.Function()}
	}
	s := &scan{index: len(r.scans), table: table}
	r.scans = append(r.scans, s)
	output := relation{complete: true, open: s.bit(), scans: []*scan{s}}
	for _, column := range node.Children("column_indexes") {
		position, ok := column.Integer("index")
		if !ok || position >= int64(len(table.Columns)) {
			output.columns = append(output.columns, expr.Unknown())
			continue
		}
		s.columns = append(s.columns, int(position))
		output.columns = append(output.columns, s.column(int(position)))
	}
	slices.Sort(s.columns)
	s.columns = slices.Compact(s.columns)
	return output
}

func (s *scan) column(position int) *expr.Term {
	return expr.Column(s.table.Columns[position].Type, s.index, position)
}

func (out *relation) refuse(reason string) {
	if out.refusal == "" {
		out.refusal = reason
	}
}

// readStep reads an operator with one input, and reports false if it is not a known one.
func (r *planReader) readStep(kind string, node analyze.Node, out relation) (relation, bool) {
	expressions, g := expr.ReadTerms(node.Children("expressions"), out.columns), out.grouping
	switch kind {
	case "PROJECTION":
		out.computed = slices.Concat(out.computed, slices.DeleteFunc(slices.Clone(expressions), expr.CannotFail))
		out.columns, out.complete = expressions, true
	case "FILTER":
		for _, condition := range expressions {
			for _, conjunct := range condition.Conjuncts() {
				r.addFilter(&out, conjunct)
				r.guardComputed(&out, conjunct)
			}
		}
	case "AGGREGATE_AND_GROUP_BY":
		readAggregation(node, &out)
	case "ORDER_BY":
		if g == nil || g.order != nil || g.limited {
			out.refuse("it sorts something other than its groups")
			break
		}
		for _, order := range node.Children("orders") {
			g.order = append(g.order, orderTerm{expr.ReadTerm(order.Child("expression"), out.columns),
				order.Text("type") == "DESCENDING", order.Text("null_order") == "NULLS FIRST"})
		}
	case "LIMIT":
		limit, hasLimit := constantLimit(node.Child("limit_val"), -1)
		offset, hasOffset := constantLimit(node.Child("offset_val"), 0)
		if out.open = 0; g == nil || g.limited || !hasLimit || !hasOffset {
			out.refuse("it has a LIMIT that is not a number of its groups")
			break
		}
		g.limit, g.offset, g.limited = limit, offset, true
	default:
		return out, false
	}
	return out, true
}

func constantLimit(node analyze.Node, unset int64) (int64, bool) {
	if node.Text("type") == "UNSET" {
		return unset, true
	}
	count, ok := node.Integer("constant_integer")
	return count, ok && node.Text("type") == "CONSTANT_VALUE"
}

func (r *planReader) addFilter(out *relation, condition *expr.Term) {
	owner := slices.IndexFunc(r.scans, func(s *scan) bool {
		return s.bit()&out.open != 0 && condition.Sources&^s.bit() == 0
	})
	switch {
	case out.grouping != nil && out.grouping.limited:
		out.refuse("it filters after a LIMIT")
	case out.grouping != nil:
		out.grouping.having = append(out.grouping.having, condition)
	case owner >= 0:
		r.scans[owner].filters = append(r.scans[owner].filters, condition)
	default:
		out.afterJoin = append(out.afterJoin, condition)
	}
}

func readAggregation(node analyze.Node, out *relation) {
	g := &grouping{keys: expr.ReadTerms(node.Children("groups"), out.columns), limit: -1}
	for _, aggregate := range node.Children("expressions") {
		read, err := expr.ReadAggregate(aggregate, out.columns)
		if err != nil {
			out.refuse(err.Error())
		}
		g.aggregates = append(g.aggregates, read)
	}
	if sets, _ := node["grouping_sets"].([]any); len(sets) > 1 || node["grouping_functions"] != nil {
		out.refuse("it has grouping sets")
	}
	if out.grouping != nil {
		out.refuse("it aggregates twice")
	}
	out.columns, out.complete, out.open, out.grouping = nil, out.refusal == "", 0, g
	for _, key := range g.keys {
		out.columns = append(out.columns, expr.Column(key.Type, groupsSource, len(out.columns)))
	}
	for _, aggregate := range g.aggregates {
		out.columns = append(out.columns, expr.Column(aggregate.Type, groupsSource, len(out.columns)))
	}
}

func readJoin(node analyze.Node, left, right relation) relation {
	out := left
	out.scans, out.joins = slices.Concat(left.scans, right.scans), slices.Concat(left.joins, right.joins)
	out.computed = slices.Concat(left.computed, right.computed)
	out.afterJoin, out.grouping = slices.Concat(left.afterJoin, right.afterJoin), nil
	if out.refuse(right.refusal); left.grouping != nil || right.grouping != nil {
		out.refuse("it joins groups")
	}
	for _, condition := range node.Children("conditions") {
		if condition["left"] == nil || condition["right"] == nil || expr.Operators[condition.Text("comparison")] == "" {
			out.joins = append(out.joins, expr.Unknown())
			continue
		}
		out.joins = append(out.joins, expr.Call(expr.Operators[condition.Text("comparison")], expr.Of(schema.Boolean),
			expr.ReadTerm(condition.Child("left"), left.columns),
			expr.ReadTerm(condition.Child("right"), right.columns)))
	}
	if !node.HasOnly("children", "join_type", "mark_index", "conditions", "delim_flipped", "mark_types") {
		return relation{refusal: "it has this form of join"}
	}
	switch kind := node.Text("join_type"); kind {
	case "", "INNER":
		out.open |= right.open
	case "LEFT":
		// Anything but a column of the right side is NULL without a match, and so no longer itself.
		right.columns = slices.Clone(right.columns)
		for i, column := range right.columns {
			if column.Op != expr.OpColumn || column.Source == groupsSource {
				right.columns[i] = expr.Unknown()
			}
		}
		if len(right.scans) != 1 || len(right.scans[0].filters) > 0 || len(right.afterJoin) > 0 {
			out.refuse("it filters the right side of a LEFT JOIN before joining")
		} else {
			out.outer = right.scans[0]
		}
	case "MARK", "SEMI", "ANTI":
		return relation{columns: left.columns, open: left.open, refusal: "it has a subquery in a condition"}
	default:
		return relation{refusal: "it has a " + kind + " join"}
	}
	if left.complete {
		out.columns, out.complete = slices.Concat(left.columns, right.columns), right.complete
	}
	return out
}
