package patch

import (
	"encoding/json"
	"math/big"
	"strconv"
	"strings"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
)

// term is an expression of the bound plan, over the columns of scans or of the groups.
type term struct {
	// op is a function's name, or one of the constants below.
	op   string
	typ  schema.Type
	args []*term
	// sources has a bit for each scan that the term reads. It is 0 for a constant.
	sources uint64

	// A column is at position in source. A literal has its value, as has any constant once
	// DuckDB has worked it out.
	source   *scan
	position int
	value    *value
}

const (
	opColumn  = "#column"
	opLiteral = "#literal"
	opCast    = "#cast"
	// The arguments of opCase are pairs of a condition and a result, and then the last result.
	opCase = "#case"
	// opUnknown stands for anything that is not understood. It counts as reading every source.
	opUnknown = "#unknown"

	// groupsSource is the bit of the columns that the aggregation gives.
	groupsSource = 1 << 63
)

func unknown() *term { return &term{op: opUnknown, sources: ^uint64(0)} }

func call(op string, typ schema.Type, args ...*term) *term {
	t := &term{op: op, typ: typ, args: args}
	for _, arg := range args {
		t.sources |= arg.sources
	}
	return t
}

func literal(typ schema.Type, v value) *term { return &term{op: opLiteral, typ: typ, value: &v} }

func of(kind schema.Kind) schema.Type { return schema.Type{Kind: kind} }

func (t *term) visit(each func(*term) (descend bool)) {
	if each(t) {
		for _, arg := range t.args {
			arg.visit(each)
		}
	}
}

// conjuncts splits a condition at AND.
func (t *term) conjuncts() (parts []*term) {
	if t.op != "and" {
		return []*term{t}
	}
	for _, arg := range t.args {
		parts = append(parts, arg.conjuncts()...)
	}
	return parts
}

func integerMember(node analyze.Node, key string) (int64, bool) {
	number, _ := node[key].(json.Number)
	parsed, err := number.Int64()
	return parsed, err == nil
}

// readType gives kind 0 for a type outside the closed set, such as text with a collation.
func readType(node analyze.Node) (t schema.Type) {
	id, details := strings.Replace(node.Text("id"), " WITH TIME ZONE", "TZ", 1), node.Child("type_info")
	if t.Kind.UnmarshalText([]byte(id)) != nil || t.Kind == schema.TimestampNS {
		return schema.Type{}
	}
	switch {
	case t.Kind == schema.Decimal:
		precision, _ := integerMember(details, "width")
		scale, _ := integerMember(details, "scale")
		t.Precision, t.Scale = uint8(precision), uint8(scale)
	case t.Kind == schema.List && readType(details.Child("child_type")).Kind != 0:
		return schema.ListOf(readType(details.Child("child_type")))
	case details != nil:
		return schema.Type{}
	}
	return t
}

var operators = map[string]string{
	"CONJUNCTION_AND": "and", "CONJUNCTION_OR": "or", "OPERATOR_NOT": "not", "OPERATOR_COALESCE": "coalesce",
	"OPERATOR_IS_NULL": "is null", "OPERATOR_IS_NOT_NULL": "is not null", "COMPARE_IN": "in", "COMPARE_NOT_IN": "not in",
	"COMPARE_EQUAL": "=", "COMPARE_NOTEQUAL": "<>", "COMPARE_LESSTHAN": "<", "COMPARE_GREATERTHAN": ">",
	"COMPARE_LESSTHANOREQUALTO": "<=", "COMPARE_GREATERTHANOREQUALTO": ">=",
	"COMPARE_DISTINCT_FROM": "is distinct from", "COMPARE_NOT_DISTINCT_FROM": "is not distinct from",
}

// readTerm reads an expression whose references point into columns.
func readTerm(node analyze.Node, columns []*term) *term {
	typ, kind := readType(node.Child("return_type")), node.Text("type")
	var args []*term
	for _, child := range node.Children("children") {
		args = append(args, readTerm(child, columns))
	}
	switch {
	case kind == "BOUND_REF":
		if index, ok := integerMember(node, "index"); ok && index < int64(len(columns)) {
			return columns[index]
		}
	case kind == "VALUE_CONSTANT":
		return readLiteral(node.Child("value"))
	case kind == "CONJUNCTION_AND", kind == "CONJUNCTION_OR":
		return call(operators[kind], of(schema.Boolean), args...)
	case typ.Kind == 0:
	case kind == "OPERATOR_CAST" && len(args) == 1 && node.Child("function_data")["try_cast"] == false:
		if args[0].typ.Equal(typ) {
			return args[0]
		}
		return call(opCast, typ, args...)
	case kind == "CASE_EXPR":
		for _, check := range node.Children("case_checks") {
			args = append(args, readTerm(check.Child("when_expr"), columns), readTerm(check.Child("then_expr"), columns))
		}
		return call(opCase, typ, append(args, readTerm(node.Child("else_expr"), columns))...)
	case operators[kind] != "" && len(args) > 0:
		return call(operators[kind], typ, args...)
	case kind == "BOUND_FUNCTION":
		return call(functionName(node), typ, args...)
	}
	return unknown()
}

func functionName(node analyze.Node) string {
	path := append([]string{""}, node.Child("qname").Texts("path")...)
	return path[len(path)-1]
}

func readLiteral(node analyze.Node) *term {
	typ := readType(node.Child("type"))
	if node.Child("type").Text("id") == "NULL" {
		return literal(of(schema.Integer), null)
	}
	field, ok := appendLiteral(nil, typ, node)
	if !ok {
		return unknown()
	}
	return literal(typ, decode(typ.Kind, row.At(field, 0)))
}

func appendLiteral(dst []byte, typ schema.Type, node analyze.Node) ([]byte, bool) {
	if node["is_null"] == true {
		return row.AppendNull(dst), typ.Kind != 0
	}
	parts := node.Child("value")
	switch content := node["value"].(type) {
	case bool:
		return row.AppendBool(dst, content), typ.Kind == schema.Boolean
	case string:
		return row.AppendBytes(dst, content), typ.Kind == schema.Varchar
	case json.Number:
		if number, err := strconv.ParseFloat(string(content), 64); typ.Kind == schema.Double {
			return row.AppendDouble(dst, number), err == nil
		}
		number, ok := new(big.Int).SetString(string(content), 10)
		if !ok || !typ.Kind.StoredAsInteger() {
			return nil, false
		}
		return row.AppendBig(dst, number), true
	}
	switch {
	case typ.Kind == schema.Interval:
		months, _ := integerMember(parts, "months")
		days, _ := integerMember(parts, "days")
		micros, ok := integerMember(parts, "micros")
		return row.AppendInterval(dst, int32(months), int32(days), micros), ok
	case typ.Kind == schema.List:
		list, start := row.Begin(dst)
		for _, element := range parts.Children("children") {
			var ok bool
			if list, ok = appendLiteral(list, typ.Fields[0].Type, element); !ok {
				return nil, false
			}
		}
		return row.End(list, start), true
	case isExact(typ.Kind) && typ.Kind != schema.UHugeInt:
		high, hasHigh := integerMember(parts, "upper")
		lower, _ := parts["lower"].(json.Number)
		low, err := strconv.ParseUint(string(lower), 10, 64)
		return row.AppendInt128(dst, high, low), hasHigh && err == nil
	}
	return nil, false
}

// sql spells a term that has no unknown part. A constant that has been worked out is its value.
func (t *term) sql() string {
	if t.value != nil {
		return literalSQL(t.typ, *t.value)
	}
	args := make([]string, len(t.args))
	for i, arg := range t.args {
		args[i] = arg.sql()
	}
	switch t.op {
	case opColumn:
		return t.source.alias() + "." + schema.Quote(t.source.table.Columns[t.position].Name)
	case opCast:
		return "CAST(" + args[0] + " AS " + t.typ.String() + ")"
	case opCase:
		text := "CASE"
		for i := 0; i+1 < len(args); i += 2 {
			text += " WHEN " + args[i] + " THEN " + args[i+1]
		}
		return text + " ELSE " + args[len(args)-1] + " END"
	case "not":
		return "(NOT " + args[0] + ")"
	case "is null", "is not null":
		return "(" + args[0] + " " + t.op + ")"
	case "in", "not in":
		return "(" + args[0] + " " + t.op + " (" + strings.Join(args[1:], ", ") + "))"
	case "coalesce":
		return "coalesce(" + strings.Join(args, ", ") + ")"
	}
	if _, isComparison := comparisons[t.op]; isComparison || t.op == "and" || t.op == "or" || strings.HasPrefix(t.op, "is ") {
		return "(" + strings.Join(args, " "+t.op+" ") + ")"
	}
	return schema.Quote(t.op) + "(" + strings.Join(args, ", ") + ")"
}

func literalSQL(typ schema.Type, v value) string {
	text := "NULL"
	switch {
	case v.null:
	case typ.Kind == schema.Varchar && strings.ContainsRune(string(v.bytes), 0), typ.Kind == schema.Blob:
		text = "from_base64(" + sqltext.Quote(string(row.AppendText(nil, &schema.Type{Kind: schema.Blob}, v.bytes))) + ")"
		if typ.Kind == schema.Varchar {
			text = "decode(" + text + ")"
		}
	case typ.Kind == schema.List:
		var elements []string
		for _, element := range row.Split(nil, v.bytes) {
			elements = append(elements, literalSQL(typ.Fields[0].Type, decode(typ.Fields[0].Type.Kind, element)))
		}
		text = "[" + strings.Join(elements, ", ") + "]"
	default:
		text = sqltext.Quote(string(format.AppendPlain(nil, &typ, row.At(appendField(nil, typ.Kind, v), 0))))
	}
	return "CAST(" + text + " AS " + typ.String() + ")"
}
