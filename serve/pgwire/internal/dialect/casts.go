package dialect

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/serve/pgwire/internal/values"
)

// typeNames holds the types that DuckDB lacks. name and "char" are among them, but are too common as words to be cues.
var typeNames = map[string]string{"jsonb": "JSON", "regproc": "VARCHAR", "int2vector": "SMALLINT[]", "oidvector": "BIGINT[]"}

// registry is what a type such as regclass knows: the OID of each spelling of a name, and the name of each OID.
type registry struct{ oids, names map[string]string }

func (r registry) add(oid uint32, name string, spellings ...string) {
	number := strconv.FormatUint(uint64(oid), 10)
	for _, spelling := range append(spellings, name, number) {
		r.oids[spelling], r.names[spelling] = number, name
	}
}

var registries = map[string]func(*translator, registry){
	"regclass": func(t *translator, r registry) {
		for name, oid := range systemOIDs {
			r.add(oid, name, "pg_catalog."+name)
		}
		for _, o := range t.listObjects() {
			for _, name := range []string{quoteIdent(o.name), schema.Quote(o.name), o.name, schema.Fold(o.name)} {
				r.add(o.oid, quoteIdent(o.name), name, "public."+name, `"public".`+name)
			}
		}
	},
	"regtype": func(_ *translator, r registry) {
		for _, typ := range values.Types {
			r.add(typ.OID, typ.Spelling, typ.Name, "pg_catalog."+typ.Name)
			r.add(typ.Array, typ.Spelling+"[]", typ.Name+"[]", "_"+typ.Name)
		}
	},
	"regnamespace": func(_ *translator, r registry) {
		for name, oid := range namespaces {
			r.add(oid, name)
		}
	},
}

func (t *translator) registry(kind string) registry {
	r := registry{map[string]string{}, map[string]string{}}
	registries[kind](t, r)
	return r
}

// maxEmbeddedBytes bounds what a statement grows by.
const maxEmbeddedBytes = 64 << 20

// constant spells a value as a string of JSON, which is one token however large it is.
func (t *translator) constant(value any) string {
	if t.err != nil {
		return "NULL"
	}
	text, err := json.Marshal(value)
	if err != nil {
		return t.fail(err)
	}
	if !t.grow(len(text)) {
		return "NULL"
	}
	return sqltext.Quote(string(text))
}

// grow reports whether the statement may gain so many bytes.
func (t *translator) grow(bytes int) bool {
	if t.embedded += bytes; t.embedded > maxEmbeddedBytes {
		t.fail(fault.Bad(fault.StateLimit, "the query grows by more than %d MiB with the catalog and PostgreSQL's functions written into it", maxEmbeddedBytes>>20))
	}
	return t.err == nil
}

// lookUp is an expression for the entry under key, or NULL.
func (t *translator) lookUp(entries map[string]string, key string) string {
	return "(CAST(CAST(" + t.constant(entries) + " AS JSON) AS MAP(VARCHAR, VARCHAR))[CAST(" + key + " AS VARCHAR)])"
}

func (t *translator) oidOf(kind, name string) string {
	return "CAST(" + t.lookUp(t.registry(kind).oids, name) + " AS BIGINT)"
}

// typeAt reads the name of a type, without pg_catalog.
func (t *translator) typeAt(i int) (name string, next int) {
	i = t.Skip(i, "PG_CATALOG", ".")
	return t.word(i), i + 1
}

func (t *translator) typeText(name string, at int) string {
	if replacement, lacking := typeNames[name]; lacking {
		return replacement
	} else if name == "name" || name == "char" && t.Kind(at) == sqltext.QuotedName {
		return "VARCHAR"
	}
	return string(t.Token(at))
}

// registered casts the tokens from start to end, whose text is given, to regclass or the like. In
// PostgreSQL that is both a number and a name. Here a column becomes the name, and anything else
// the number, unless the cast that follows says which is wanted.
func (t *translator) registered(kind, text string, start, end, next int) string {
	_, pathEnd := t.Name(start)
	wantsName := pathEnd == end && t.Kind(start) != sqltext.String
	if then, _ := t.typeAt(next + 1); t.IsAny(next, "::", "AS") && slices.Contains([]string{"text", "varchar", "name", "oid", "int", "integer", "bigint"}, then) {
		wantsName = then == "text" || then == "varchar" || then == "name"
	}
	// As in PostgreSQL, a table that is named outright is found once, and keeps its OID.
	isLiteral := end == start+1 && t.Kind(start) == sqltext.String
	if kind == "regclass" && (wantsName || !isLiteral) {
		t.refuseIfStored("regclass")
	}
	r := t.registry(kind)
	if isLiteral && r.oids[t.Unquoted(start)] == "" {
		if kind == "regclass" {
			return t.fail(fault.Bad(fault.StateUndefinedTable, "relation %q does not exist", fault.Excerpt(t.Unquoted(start))))
		}
		return t.fail(fault.Bad(fault.StateUndefinedObject, "there is no %s %q", kind, fault.Excerpt(t.Unquoted(start))))
	} else if wantsName {
		return t.lookUp(r.names, text)
	}
	return t.oidOf(kind, text)
}

// AnyNumeric stands for a NUMERIC without a precision, which DuckDB would round to three places.
// More places than these would leave too few digits for the product of two.
const AnyNumeric = "DECIMAL(38,10)"

var plainDecimal = regexp.MustCompile(`^[+-]?\d*(?:\.(\d*))?$`)

func (t *translator) isBareNumeric(at int) bool {
	return t.IsAny(at, "NUMERIC", "DECIMAL") && !t.Is(at+1, "(")
}

// numericFor gives the type that keeps the digits of an operand which ends with this token.
func (t *translator) numericFor(last int) string {
	if kind := t.Kind(last); kind == sqltext.Parameter {
		// The session knows the parameter's type.
		return "NUMERIC"
	} else if constant := plainDecimal.FindStringSubmatch(t.Unquoted(last)); constant != nil && (kind == sqltext.Number || kind == sqltext.String) {
		return "DECIMAL(38," + strconv.Itoa(len(constant[1])) + ")"
	}
	return AnyNumeric
}

func (t *translator) postfixCast(out *output, i int) (text string, next int) {
	name, next := t.typeAt(i + 1)
	if name == "" {
		return "::", i + 1
	}
	switch {
	case t.isBareNumeric(next-1) && t.Is(next, "["):
		return "::" + AnyNumeric, next
	case t.isBareNumeric(next - 1):
		return "::" + t.numericFor(i-1), next
	case registries[name] == nil:
		return "::" + t.typeText(name, next-1), next
	case t.Is(next, "["):
		return "::VARCHAR", next
	}
	operand := string(out.text[out.operand:])
	out.text = out.text[:out.operand]
	return t.registered(name, operand, out.operandToken, i, next), next
}

func (t *translator) cast(i int) (text string, next int) {
	closing := t.Closing(i + 1)
	as := t.Slice(0, closing).Find(i+2, "AS")
	name, after := t.typeAt(as + 1)
	switch {
	case name == "" || as == closing || after > closing:
		return "CAST", i + 1
	case registries[name] != nil && after == closing:
		return t.registered(name, t.render(i+2, as), i+2, as, closing+1), closing + 1
	case t.isBareNumeric(after-1) && as == i+3 && after == closing:
		return "(" + t.render(i+2, as) + "::" + t.numericFor(i+2) + ")", closing + 1
	case t.isBareNumeric(after - 1):
		return "CAST(" + t.render(i+2, as) + " AS " + AnyNumeric + t.render(after, closing) + ")", closing + 1
	}
	return "CAST(" + t.render(i+2, as) + " AS " + t.typeText(name, after-1) + " " + t.render(after, closing) + ")", closing + 1
}

// hexBytes matches PostgreSQL's spelling of two bytes or more, which DuckDB would read as other bytes.
var hexBytes = regexp.MustCompile(`^\\x(?:[0-9a-fA-F]{2}){2,}$`)

func (t *translator) namesTableWithBytes() bool {
	return slices.ContainsFunc(t.namedTables(), func(table *schema.Table) bool {
		return table == nil || slices.ContainsFunc(table.Columns, func(column schema.Column) bool { return column.Type.Kind == schema.Blob })
	})
}

// isCastAt reports whether the token after next is the type that this one is cast to.
func isCastAt(s sqltext.Statement, i int) bool {
	return s.Is(i+1, "::") || s.Is(i+1, "AS") && s.Is(i-1, "(") && s.IsAny(i-2, "CAST", "TRY_CAST")
}

// literal respells a string that DuckDB would read otherwise: bytes in hexadecimal, or an array.
func (t *translator) literal(i int) string {
	token, text := string(t.Token(i)), t.Unquoted(i)
	if t.Kind(i) == sqltext.OtherString {
		// Drivers write E'\\x00' where backslashes may be escapes.
		digits, isHex := strings.CutPrefix(token[1:], `'\\x`)
		if text = `\x` + strings.TrimSuffix(digits, "'"); !isHex {
			return token
		}
	}
	isCast := isCastAt(t.Statement, i)
	target, after := t.typeAt(i + 2)
	for t.IsAny(after, "PRECISION", "VARYING", "WITH", "WITHOUT", "TIME", "ZONE") || isCast && t.Is(after, "(") {
		if t.Is(after, "(") {
			after = t.Closing(after)
		}
		after++
	}
	if t.Is(i-1, "BYTEA") {
		isCast, target, after = true, "bytea", i
	}
	switch {
	case isCast && target == "regproc":
		return sqltext.Quote(strings.TrimPrefix(text, "pg_catalog."))
	case isCast && target == "bytea" && !t.Is(after, "["):
		return t.respelt(schema.Type{Kind: schema.Blob}, text)
	case !isCast && !t.Is(i+1, "AS") && hexBytes.MatchString(text) && t.namesTableWithBytes():
		return t.fail(fault.Unsupported("%s may be text or bytes; put ::text or ::bytea after it, or send it as a parameter", fault.Excerpt(token)))
	case !strings.HasPrefix(text, "{"):
	case isCast && target == "bytea":
		return t.respelt(schema.ListOf(schema.Type{Kind: schema.Blob}), text)
	case isCast && t.Is(after, "[", "]"), t.IsAny(i-2, "ANY", "ALL") && t.Is(i-1, "(") && t.Is(i+1, ")"):
		return t.respelt(schema.ListOf(schema.Type{Kind: schema.Varchar}), text)
	}
	return token
}

func (t *translator) respelt(typ schema.Type, text string) string {
	value, err := values.Decode(values.WireOf(&typ), false, append([]byte{}, text...))
	if err != nil {
		return t.fail(err)
	}
	return spell(value)
}

func spell(value any) string {
	switch value := value.(type) {
	case string:
		return sqltext.Quote(value)
	case values.Bytes:
		return sqltext.Quote(value.Escaped())
	case []any:
		elements := make([]string, len(value))
		for i, element := range value {
			elements[i] = spell(element)
		}
		return "[" + strings.Join(elements, ", ") + "]"
	}
	return "NULL"
}
