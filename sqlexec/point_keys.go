package sqlexec

import (
	"bytes"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// maxPointKeys is the limit of a batch lookup. A query with more goes to DuckDB.
const maxPointKeys = 10_000

// Keys holds the distinct keys that a point query asks for. It can be reused.
type Keys struct {
	List [][]byte

	parts, spare [][]byte
	bytes        []byte
	reader       literalReader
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
		return k.add(typ, k.reader.token(typ, statement, o.token, o.negative))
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
	return k.add(typ, k.reader.given(typ, value))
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
