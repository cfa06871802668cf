package relation

import (
	"errors"
	"slices"
	"strings"

	"tarn/internal/base/schema"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/expr"
)

// window is a call of a window function.
type window struct {
	// name is the function's, unless it is an aggregate.
	name      string
	args      []*expr.Term
	aggregate *expr.AggregateTerm
	// partitions are columns.
	partitions []*expr.Term
	orders     []order
	start, end edge
	// atMost, unless it is nil, is the greatest row_number that a filter lets pass.
	atMost *expr.Term
}

// edge is one end of a window's frame.
type edge struct {
	kind edgeKind
	// offset is a number of rows, or for rangeEdge the value of the order's key at the edge.
	offset    *expr.Term
	preceding bool
}

type edgeKind uint8

const (
	partitionEdge edgeKind = iota
	// peerEdge is that of the rows that tie with the current one.
	peerEdge
	rowsEdge
	rangeEdge
)

// windowArguments has the functions that are not aggregates, and the number of arguments that they are bound with.
var windowArguments = map[string]int{
	"row_number": 0, "rank": 0, "rank_dense": 0, "percent_rank": 0, "cume_dist": 0,
	"ntile": 1, "first_value": 1, "last_value": 1, "lag": 3, "lead": 3,
}

// terms lists what the window evaluates on each row.
func (w *window) terms() []*expr.Term {
	terms := slices.Concat(w.args, w.partitions, present(w.start.offset, w.end.offset))
	for _, key := range w.orders {
		terms = append(terms, key.column)
	}
	if w.aggregate != nil {
		terms = append(terms, termsOf(*w.aggregate)...)
	}
	return terms
}

func (w *window) canFail() bool {
	mayBeInvalid := func(e edge) bool {
		return e.offset != nil && (e.offset.Value == nil || e.offset.Value.Null || e.offset.Value.Whole < 0)
	}
	return w.name == "ntile" || mayBeInvalid(w.start) || mayBeInvalid(w.end) ||
		slices.ContainsFunc(w.terms(), canFail) || w.aggregate != nil && aggregateCanFail(*w.aggregate)
}

func (r *reader) readWindows(op analyze.Node, input *node, columns []*expr.Term) (*node, []*expr.Term, error) {
	n := over(windowNode)
	for _, call := range op.Children("expressions") {
		w, err := readWindow(call, columns)
		if err != nil {
			return nil, nil, err
		}
		input, w.partitions = r.compute(input, readTerms(call.Children("partitions"), columns))
		input, w.orders = r.readOrders(call, input, columns)
		n.windows = append(n.windows, w)
		r.define(n, expr.ReadType(call.Child("return_type")))
	}
	n.inputs = []*node{input}
	return n, slices.Concat(columns, n.columns), nil
}

func readWindow(call analyze.Node, columns []*expr.Term) (*window, error) {
	w := &window{name: strings.ToLower(strings.TrimPrefix(call.Text("type"), "WINDOW_"))}
	args, typ := readTerms(call.Children("children"), columns), expr.ReadType(call.Child("return_type"))
	var hasStart, hasEnd bool
	w.start, hasStart = readEdge(call, "start", columns)
	w.end, hasEnd = readEdge(call, "end", columns)
	if !hasStart || !hasEnd || call.Text("exclude_clause") != "NO_OTHER" {
		return nil, errors.New("it has a window frame with GROUPS or EXCLUDE")
	}
	if call["ignore_nulls"] == true || call["distinct"] == true || len(call.Children("arg_orders")) > 0 {
		return nil, errors.New("it has a window function with IGNORE NULLS, DISTINCT or an ORDER BY of its own")
	}
	if count, known := windowArguments[w.name]; known && count == len(args) && call["filters"] == nil {
		w.args = args
		return w, nil
	}
	if w.name != "aggregate" || len(args) > 1 {
		return nil, errors.New("it has the window function " + call.Function())
	}
	w.aggregate = &expr.AggregateTerm{Name: call.Function(), Type: typ}
	if len(args) == 1 {
		w.aggregate.Argument = args[0]
	}
	if condition := call.Child("filters"); condition != nil {
		w.aggregate.Filter = simplify(expr.ReadTerm(condition, columns))
	}
	return w, nil
}

func readEdge(call analyze.Node, which string, columns []*expr.Term) (e edge, ok bool) {
	form := call.Text(which)
	switch e.preceding = strings.Contains(form, "PRECEDING"); form {
	case "UNBOUNDED_PRECEDING", "UNBOUNDED_FOLLOWING":
		return e, e.preceding == (which == "start")
	case "CURRENT_ROW_RANGE":
		return edge{kind: peerEdge}, true
	case "CURRENT_ROW_ROWS":
		return edge{kind: rowsEdge, offset: expr.Literal(expr.Of(schema.BigInt), expr.Value{})}, true
	case "EXPR_PRECEDING_ROWS", "EXPR_FOLLOWING_ROWS":
		e.kind = rowsEdge
	case "EXPR_PRECEDING_RANGE", "EXPR_FOLLOWING_RANGE":
		e.kind = rangeEdge
	default:
		return e, false
	}
	e.offset = expr.ReadTerm(call.Child(which+"_expr"), columns)
	return e, true
}

// firstOfEach is DISTINCT ON: the first row in an order, of those with the same keys.
func (r *reader) firstOfEach(input *node, keys []*expr.Term, orders []order) *node {
	n := over(windowNode, input)
	n.windows = []*window{{name: "row_number", partitions: keys, orders: orders}}
	number := r.define(n, expr.Of(schema.BigInt))
	return filter(n, []*expr.Term{expr.Call("=", boolean, number, expr.Literal(number.Type, expr.Value{Whole: 1}))})
}
