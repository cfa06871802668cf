package sqlexec

import (
	"bytes"
	"encoding/json"
	"slices"

	"tarn/internal/row"
	"tarn/internal/schema"
	"tarn/internal/sqltext"
)

// maxPointKeys is the limit of a batch lookup. A query with more goes to DuckDB.
const maxPointKeys = 10_000

// Keys holds the distinct keys that a point query asks for. It can be reused.
type Keys struct {
	List [][]byte

	parts, spare [][]byte
	bytes        []byte
	text, field  []byte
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
		token := statement.Token(o.token)
		if statement.Kind(o.token) == sqltext.String {
			return k.addString(typ, bytes.ReplaceAll(token[1:len(token)-1], []byte("''"), []byte("'")))
		}
		if k.text = k.text[:0]; o.negative {
			k.text = append(k.text, '-')
		}
		k.text = append(k.text, token...)
		return k.addNumber(typ, k.text)
	}
	if !o.list {
		return k.addValue(typ, params[o.param])
	}
	// The strings of a list are not cast as a lone string is.
	list, ok := params[o.param].([]any)
	return ok && !slices.ContainsFunc(list, func(element any) bool {
		_, isString := element.(string)
		return isString && typ.Kind != schema.Varchar || !k.addValue(typ, element)
	})
}

func (k *Keys) addValue(typ *schema.Type, value any) bool {
	switch value := value.(type) {
	case string:
		return k.addString(typ, []byte(value))
	case json.Number:
		return k.addNumber(typ, []byte(value))
	case bool:
		return typ.Kind == schema.Boolean && k.add(typ, row.At(row.AppendBool(nil, value), 0))
	}
	return false
}

// exactDigits is how many digits DuckDB is sure to carry from a decimal into a DOUBLE unchanged.
const exactDigits = 15

func (k *Keys) addNumber(typ *schema.Type, text []byte) bool {
	allowed := "-0123456789"
	switch {
	case typ.Kind == schema.Decimal && len(text) <= 18, typ.Kind == schema.Double && len(text) <= exactDigits:
		allowed += "."
	case !typ.Kind.IsInteger() || typ.Kind == schema.UHugeInt:
		return false
	}
	return len(bytes.Trim(text, allowed)) == 0 && k.parse(typ, text) && k.add(typ, row.At(k.field, 0))
}

// addString takes only the spelling that tarn itself writes, which DuckDB reads the same way.
func (k *Keys) addString(typ *schema.Type, text []byte) bool {
	switch typ.Kind {
	case schema.Varchar:
		return k.add(typ, text)
	case schema.Blob:
		return !slices.ContainsFunc(text, func(c byte) bool { return c == '\\' || c > 0x7f }) && k.add(typ, text)
	case schema.Float, schema.Double:
		return false
	case schema.Timestamp, schema.TimestampTZ:
		text = bytes.Replace(text, []byte(" "), []byte("T"), 1)
	}
	if !k.parse(typ, text) {
		return false
	}
	value := row.At(k.field, 0)
	k.text = row.AppendText(k.text[:0], typ, value)
	return (bytes.EqualFold(k.text, text) && typ.Kind == schema.UUID || bytes.Equal(bytes.TrimSuffix(k.text, []byte("Z")), bytes.TrimSuffix(text, []byte("Z")))) && k.add(typ, value)
}

func (k *Keys) parse(typ *schema.Type, text []byte) bool {
	var err error
	k.field, err = row.ParseText(k.field[:0], typ, text)
	return err == nil
}

func (k *Keys) add(typ *schema.Type, value []byte) bool {
	start := len(k.bytes)
	k.bytes = row.AppendKeyPart(k.bytes, typ.Kind, value)
	k.parts = append(k.parts, k.bytes[start:])
	return true
}
