package analyze

import (
	"bytes"
	"slices"
	"strings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/literal"
)

// Point is a query that selects columns of one keyed table, where each column of the key equals
// one of a few literals or parameters.
type Point struct {
	Table *schema.Table
	// Columns are the result's, and Positions says which of the table's each is.
	Columns   []schema.Field
	Positions []int
	// operands holds the alternatives for each column of the key.
	operands [][]operand
}

// operand is a literal or a parameter.
type operand struct {
	// token is the literal's index in any statement of the shape.
	token    int
	negative bool
	// param is the folded name of a parameter, and list marks one that holds the alternatives.
	param string
	list  bool
}

// pointFinder reads the operands off the parse tree, and pairs them with the tokens in order.
type pointFinder struct {
	point     *Point
	qualifier string
	statement sqltext.Statement
	next      int
}

// findPoint accepts only members of the tree that it knows, so any other clause rules a query out.
func (a *analysis) findPoint(tree Node, query sqltext.Statement) *Point {
	from := tree.Child("from_table")
	if tree.Text("type") != "SELECT_NODE" || !tree.HasOnly("cte_map", "select_list", "from_table", "where_clause", "aggregate_handling") ||
		len(tree.Child("cte_map")) > 0 || tree.Text("aggregate_handling") != "STANDARD_HANDLING" ||
		from.Text("type") != "BASE_TABLE" || !from.HasOnly("alias", "table_name", "schema_name", "catalog_name", "qualified_name") {
		return nil
	}
	table, where := a.plan.Catalog.Table(from.Text("table_name")), query.Find(0, "WHERE")
	if table == nil || !table.Keyed() || len(a.plan.Tables) != 1 || where == query.Len() || !query.Is(0, "SELECT") && len(tree.Children("select_list")) != 1 {
		return nil
	}
	f := pointFinder{point: &Point{Table: table, operands: make([][]operand, len(table.Key))}, qualifier: table.Name, statement: query, next: where + 1}
	if alias := from.Text("alias"); alias != "" {
		f.qualifier = alias
	}
	if !f.selectList(tree.Children("select_list")) || !f.condition(tree.Child("where_clause")) || f.nextLiteral() < query.Len() ||
		slices.ContainsFunc(f.point.operands, func(alternatives []operand) bool { return alternatives == nil }) {
		return nil
	}
	// DuckDB names the result's columns, and has the last word on whether they bind.
	columns, err := a.session.Columns(a.ctx, query.Slice(0, where).String(), nil)
	if err != nil || len(columns) != len(f.point.Positions) {
		return nil
	}
	f.point.Columns = columns
	return f.point
}

// column returns the position of the column that a node names, or -1.
func (f *pointFinder) column(node Node) int {
	names := node.Texts("column_names")
	if node.Text("type") != "COLUMN_REF" || len(names) > 2 || len(names) == 2 && schema.Fold(names[0]) != schema.Fold(f.qualifier) {
		return -1
	}
	name := schema.Fold(names[len(names)-1])
	return slices.IndexFunc(f.point.Table.Columns, func(column schema.Column) bool { return schema.Fold(column.Name) == name })
}

func (f *pointFinder) selectList(list []Node) bool {
	for _, node := range list {
		if node.Text("type") == "STAR" && node.HasOnly("relation_name") &&
			(node["relation_name"] == nil || schema.Fold(node.Text("relation_name")) == schema.Fold(f.qualifier)) {
			for position := range f.point.Table.Columns {
				f.point.Positions = append(f.point.Positions, position)
			}
		} else if position := f.column(node); position >= 0 {
			f.point.Positions = append(f.point.Positions, position)
		} else {
			return false
		}
	}
	return true
}

func (f *pointFinder) condition(node Node) bool {
	children := node.Children("children")
	switch node.Text("type") {
	case "CONJUNCTION_AND":
		return !slices.ContainsFunc(children, func(child Node) bool { return !f.condition(child) })
	case "COMPARE_EQUAL":
		if f.column(node.Child("left")) < 0 {
			return f.equals(node.Child("right"), false, node.Child("left"))
		}
		return f.equals(node.Child("left"), false, node.Child("right"))
	case "COMPARE_IN":
		return f.equals(children[0], false, children[1:]...)
	case "FUNCTION":
		// key IN $list
		arguments := node.Children("arguments")
		return node.Text("function_name") == "contains" && node.HasOnly("function_name", "order_bys", "arguments", "qualified_name") &&
			len(arguments) == 2 && f.equals(arguments[1].Child("expression"), true, arguments[0].Child("expression"))
	case "SUBQUERY":
		// key = ANY($list), and key IN (SELECT unnest($list))
		inner := node.Child("subquery").Child("node")
		list := inner.Children("select_list")
		return node.Text("subquery_type") == "ANY" && node.Text("comparison_type") == "COMPARE_EQUAL" &&
			inner.HasOnly("cte_map", "select_list", "from_table", "aggregate_handling") && inner.Child("from_table").Text("type") == "EMPTY" &&
			len(list) == 1 && list[0].Text("function_name") == "unnest" && len(list[0].Children("arguments")) == 1 &&
			f.equals(node.Child("child"), true, list[0].Children("arguments")[0].Child("expression"))
	}
	return false
}

func (f *pointFinder) equals(column Node, list bool, alternatives ...Node) bool {
	position := f.column(column)
	part := slices.Index(f.point.Table.Key, position)
	if part < 0 || f.point.operands[part] != nil {
		return false
	}
	for _, node := range alternatives {
		found, ok := f.operand(node, f.point.Table.Columns[position].Type.Kind)
		if found.list = list; !ok || list && node.Text("type") != "VALUE_PARAMETER" {
			return false
		}
		f.point.operands[part] = append(f.point.operands[part], found)
	}
	return true
}

func (f *pointFinder) operand(node Node, kind schema.Kind) (operand, bool) {
	switch node.Text("type") {
	case "VALUE_PARAMETER":
		return operand{param: schema.Fold(node.Text("identifier"))}, true
	case "OPERATOR_CAST":
		// DATE '2026-01-02' for a DATE key is what the bare string would be, and so is $1::DATE.
		// The Postgres protocol puts its own cast inside the client's.
		target, child := node.Child("type_expr"), node.Child("child")
		if !node.HasOnly("child", "type_expr") || !target.HasOnly("type_name", "qualified_name") || !strings.EqualFold(target.Text("type_name"), kind.String()) ||
			kind == schema.Decimal || child.Text("type") == "VALUE_CONSTANT" && child.Child("literal").Text("kind") != "STRING" {
			return operand{}, false
		}
		return f.operand(child, kind)
	case "VALUE_CONSTANT":
		at := f.nextLiteral()
		found := operand{token: at, negative: f.statement.Is(at-1, "-")}
		text := f.statement.Unquoted(at)
		if found.negative {
			text = "-" + text
		}
		f.next = at + 1
		return found, (f.statement.Kind(at) == sqltext.Number || f.statement.Kind(at) == sqltext.String && !found.negative) &&
			text == node.Child("literal").Text("text")
	}
	return operand{}, false
}

// nextLiteral stops at a stray sign too, which the parser may have folded into a number.
func (f *pointFinder) nextLiteral() int {
	for at := f.next; at < f.statement.Len(); at++ {
		kind := f.statement.Kind(at)
		if kind >= sqltext.Number && kind <= sqltext.OtherString || f.statement.IsAny(at, "-", "+") && f.statement.Kind(at+1) != sqltext.Number {
			return at
		}
	}
	return f.statement.Len()
}

// maxPointKeys is the limit of a batch lookup. A query with more goes to DuckDB.
const maxPointKeys = 10_000

// Keys holds the distinct keys that a point query asks for. It can be reused.
type Keys struct {
	List [][]byte

	parts, spare [][]byte
	bytes        []byte
	reader       literal.Reader
}

// Bind finds a statement's keys. It reports false if any value is one whose comparison with the
// key is best left to DuckDB, such as 1.5 for an integer.
func (p *Point) Bind(keys *Keys, statement sqltext.Statement, params map[string]any, zone string) bool {
	keys.List, keys.bytes = append(keys.List[:0], nil), keys.bytes[:0]
	for part, operands := range p.operands {
		typ := &p.Table.Columns[p.Table.Key[part]].Type
		keys.parts = keys.parts[:0]
		for _, o := range operands {
			if zone != "" && typ.Kind == schema.TimestampTZ || !keys.addOperand(typ, o, statement, params) {
				return false
			}
		}
		if len(keys.List)*len(keys.parts) > maxPointKeys {
			return false
		}
		keys.spare = keys.spare[:0]
		for _, prefix := range keys.List {
			for _, suffix := range keys.parts {
				start := len(keys.bytes)
				keys.bytes = append(append(keys.bytes, prefix...), suffix...)
				keys.spare = append(keys.spare, keys.bytes[start:])
			}
		}
		keys.List, keys.spare = keys.spare, keys.List
	}
	if len(keys.List) > 1 {
		slices.SortFunc(keys.List, bytes.Compare)
		keys.List = slices.CompactFunc(keys.List, bytes.Equal)
	}
	return true
}

func (k *Keys) addOperand(typ *schema.Type, o operand, statement sqltext.Statement, params map[string]any) bool {
	if o.param == "" {
		return k.add(typ, k.reader.Token(typ, statement, o.token, o.negative))
	}
	if !o.list {
		return k.add(typ, k.reader.Given(typ, params[o.param]))
	}
	// The strings of a list are not cast as a lone string is.
	list, ok := params[o.param].([]any)
	return ok && !slices.ContainsFunc(list, func(element any) bool {
		_, isString := element.(string)
		return isString && typ.Kind != schema.Varchar || !k.add(typ, k.reader.Given(typ, element))
	})
}

// add reports false for a value that could not be read.
func (k *Keys) add(typ *schema.Type, value []byte) bool {
	if value == nil {
		return false
	}
	start := len(k.bytes)
	k.bytes = row.AppendKeyPart(k.bytes, typ.Kind, value)
	k.parts = append(k.parts, k.bytes[start:])
	return true
}
