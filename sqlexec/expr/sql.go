package expr

import (
	"strings"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// SQL spells a term that has no unknown part and no variable. A constant that has been worked out is its value.
func (t *Term) SQL(column func(*Term) string) string {
	if t.Value != nil {
		return literalSQL(t.Type, *t.Value)
	}
	args := make([]string, len(t.Args))
	for i, arg := range t.Args {
		args[i] = arg.SQL(column)
	}
	switch t.Op {
	case OpColumn:
		return column(t)
	case OpCast:
		return "CAST(" + args[0] + " AS " + t.Type.String() + ")"
	case OpTryCast:
		return "TRY_CAST(" + args[0] + " AS " + t.Type.String() + ")"
	case OpCase:
		text := "CASE"
		for i := 0; i+1 < len(args); i += 2 {
			text += " WHEN " + args[i] + " THEN " + args[i+1]
		}
		return text + " ELSE " + args[len(args)-1] + " END"
	case "not":
		return "(NOT " + args[0] + ")"
	case "is null", "is not null":
		return "(" + args[0] + " " + t.Op + ")"
	case "in", "not in":
		return "(" + args[0] + " " + t.Op + " (" + strings.Join(args[1:], ", ") + "))"
	case "coalesce":
		return "coalesce(" + strings.Join(args, ", ") + ")"
	}
	if _, isComparison := comparisons[t.Op]; isComparison || t.Op == "and" || t.Op == "or" ||
		strings.HasPrefix(t.Op, "is ") {
		return "(" + strings.Join(args, " "+t.Op+" ") + ")"
	}
	return schema.Quote(t.Op) + "(" + strings.Join(args, ", ") + ")"
}

func literalSQL(typ schema.Type, v Value) string {
	text := "NULL"
	switch {
	case v.Null:
	case typ.Kind == schema.Varchar && strings.ContainsRune(string(v.Bytes), 0), typ.Kind == schema.Blob:
		text = "from_base64(" + sqltext.Quote(string(row.AppendText(nil, &schema.Type{Kind: schema.Blob}, v.Bytes))) +
			")"
		if typ.Kind == schema.Varchar {
			text = "decode(" + text + ")"
		}
	case typ.Kind == schema.List:
		var elements []string
		for _, element := range row.Split(nil, v.Bytes) {
			elements = append(elements, literalSQL(typ.Fields[0].Type, Decode(typ.Fields[0].Type.Kind, element)))
		}
		text = "[" + strings.Join(elements, ", ") + "]"
	default:
		text = sqltext.Quote(string(format.AppendPlain(nil, &typ, row.At(AppendField(nil, typ.Kind, v), 0))))
	}
	return "CAST(" + text + " AS " + typ.String() + ")"
}
