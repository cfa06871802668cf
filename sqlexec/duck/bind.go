package duck

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	c "github.com/duckdb/duckdb-go-bindings"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

func bind(statement c.PreparedStatement, text string, params map[string]any) error {
	return eachParam(statement, text, params, func(index c.IdxT, name string, given any, as *shape) error {
		value, err := as.value(given)
		if err != nil {
			return fault.Bad(fault.StateBadParameter, "parameter $%s: %w", name, err)
		}
		state := c.BindValue(statement, index, value)
		if c.DestroyValue(&value); state == c.StateError {
			return newError(c.PrepareError(statement))
		}
		return nil
	})
}

// ParamTypes returns, by folded name, the types that Query would bind these parameters as. A list that is
// to be a VARCHAR is bound as its ListText. The kind of a NULL is 0, in a list too.
func (conn *Conn) ParamTypes(ctx context.Context, statement string, params map[string]any) (map[string]schema.Type,
	error) {
	defer conn.watch(ctx)()
	defer conn.resetMeter()
	var prepared c.PreparedStatement
	defer c.DestroyPrepare(&prepared)
	if err := conn.prepare(statement, &prepared); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	types := map[string]schema.Type{}
	return types, eachParam(prepared, statement, params, func(_ c.IdxT, name string, _ any, as *shape) error {
		types[schema.Fold(name)] = as.typ()
		return nil
	})
}

// eachParam decides what each parameter is bound as.
func eachParam(statement c.PreparedStatement, text string, params map[string]any,
	visit func(index c.IdxT, name string, given any, as *shape) error) error {
	for i := range c.NParams(statement) {
		name := c.ParameterName(statement, i+1)
		given, ok := params[schema.Fold(name)]
		if name == "" {
			return fault.Bad(fault.StateBadParameter, "the statement has no $%d; number its parameters without gaps", i+1)
		} else if !ok {
			return fault.Bad(fault.StateBadParameter, "parameter $%s has no value", name)
		}
		wanted := c.ParamType(statement, i+1)
		// A URL can only carry text, and '1.5' would be rounded to meet an integer.
		if text, isText := given.(string); isText && isNumeric(wanted) && IsPlainNumber(text) {
			given = json.Number(text)
		}
		var floating c.Type
		if _, isList := given.([]any); wanted == c.TypeDouble {
			floating = wanted
		} else if (wanted == c.TypeFloat || wanted == c.TypeList && isList) && hasOneType(statement, text, name) {
			given, floating = fitted(given, newVector(c.ParamLogicalType(statement, i+1)).typ)
		}
		shape, err := shapeOf(given, floating)
		if err != nil {
			return fault.Bad(fault.StateBadParameter, "parameter $%s: %w", name, err)
		}
		if err := visit(i+1, name, given, shape); err != nil {
			return err
		}
	}
	return nil
}

// hasOneType reports whether the type that DuckDB wants holds for every use of a parameter. It stops
// binding at the first open type, and has not seen the uses after that.
func hasOneType(statement c.PreparedStatement, text, name string) bool {
	if c.PreparedStatementColumnType(statement, 0) != c.TypeInvalid {
		return true
	}
	lexed, err := sqltext.Lex(nil, []byte(text))
	uses := 0
	for i := range lexed.Len() {
		if lexed.Kind(i) == sqltext.Parameter && strings.EqualFold(string(lexed.Token(i)[1:]), name) {
			uses++
		}
	}
	return err == nil && uses <= 1
}

// fitted keeps DuckDB from casting the other side of a comparison to the value's type: a FLOAT to a
// DOUBLE, or a list of times to a list of strings. floating is the type for numbers, if there is one.
func fitted(given any, wanted schema.Type) (_ any, floating c.Type) {
	for wanted.Kind == schema.List {
		wanted = wanted.Fields[0].Type
	}
	_, isList := given.([]any)
	if kind := wanted.Kind; isList && !kind.IsNested() && kind != schema.Varchar && kind != schema.JSON {
		// Unlike a list of strings, a lone one takes the type of its place.
		if text, isText := ListText(nil, given); isText {
			return string(text), c.TypeInvalid
		}
	}
	if wanted.Kind == schema.Float && fitsFloat(given) {
		return given, c.TypeFloat
	}
	return given, c.TypeInvalid
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// ListText appends a list of strings as the text that DuckDB casts to a list. ok is false for any other value.
func ListText(dst []byte, given any) (_ []byte, ok bool) {
	switch value := given.(type) {
	case nil:
		return append(dst, "NULL"...), true
	case string:
		return append(append(append(dst, '"'), escaper.Replace(value)...), '"'), true
	case []any:
		dst = append(dst, '[')
		for i, element := range value {
			if i > 0 {
				dst = append(dst, ',')
			}
			if dst, ok = ListText(dst, element); !ok {
				return nil, false
			}
		}
		return append(dst, ']'), true
	}
	return nil, false
}

func fitsFloat(given any) bool {
	if list, isList := given.([]any); isList {
		return !slices.ContainsFunc(list, func(element any) bool { return !fitsFloat(element) })
	}
	number, _ := given.(json.Number)
	_, err := strconv.ParseFloat(string(number), 32)
	return !errors.Is(err, strconv.ErrRange)
}

// IsPlainNumber reports whether text is digits, perhaps with a minus sign and a fraction.
func IsPlainNumber(text string) bool {
	whole, fraction, hasPoint := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	isDigits := func(part string) bool { return part != "" && strings.Trim(part, "0123456789") == "" }
	return isDigits(whole) && (!hasPoint || isDigits(fraction))
}

func isNumeric(form c.Type) bool {
	return form == c.TypeDecimal || form == c.TypeSQLNull || kinds[form].IsInteger()
}

// shape is the type that a JSON value is bound as. A number keeps all its digits where it can.
type shape struct {
	form c.Type
	// whole and scale count a number's digits before and after its point.
	whole, scale int
	element      *shape
}

const maxDecimalDigits = 38

func shapeOf(given any, floating c.Type) (*shape, error) {
	s := &shape{form: c.TypeSQLNull}
	return s, s.widen(given, floating)
}

func (s *shape) widen(given any, floating c.Type) error {
	form := c.TypeVarchar
	switch value := given.(type) {
	case nil:
		return nil
	case bool:
		form = c.TypeBoolean
	case json.Number:
		return s.widenToNumber(string(value), floating)
	case []any:
		if form = c.TypeList; s.element == nil {
			s.element = &shape{form: c.TypeSQLNull}
		}
		for _, element := range value {
			if err := s.element.widen(element, floating); err != nil {
				return err
			}
		}
	}
	if s.form != c.TypeSQLNull && s.form != form {
		return errMixedList
	}
	s.form = form
	return nil
}

var errMixedList = errors.New("the elements of a list must have one type")

func (s *shape) widenToNumber(text string, floating c.Type) error {
	if s.form != c.TypeSQLNull && s.whole == 0 {
		return errMixedList
	}
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	s.whole, s.scale = max(s.whole, len(whole)), max(s.scale, len(fraction))
	fits := func(kind schema.Kind) bool {
		_, err := row.ParseText(nil, &schema.Type{Kind: kind}, []byte(text))
		return err == nil && s.scale == 0
	}
	switch {
	case floating != c.TypeInvalid:
		s.form = floating
	case s.form == c.TypeDouble || strings.ContainsAny(text, "eE"):
		s.form = c.TypeDouble
	case s.form != c.TypeHugeInt && s.form != c.TypeUHugeInt && fits(schema.BigInt):
		s.form = c.TypeBigInt
	case s.form != c.TypeUHugeInt && fits(schema.HugeInt):
		s.form = c.TypeHugeInt
	case fits(schema.UHugeInt):
		s.form = c.TypeUHugeInt
	case s.whole+s.scale <= maxDecimalDigits:
		s.form = c.TypeDecimal
	default:
		s.form = c.TypeDouble
	}
	return nil
}

func (s *shape) typ() schema.Type {
	switch s.form {
	case c.TypeDecimal:
		return schema.Type{Kind: schema.Decimal, Precision: uint8(s.whole + s.scale), Scale: uint8(s.scale)}
	case c.TypeList:
		return schema.ListOf(s.element.typ())
	}
	return schema.Type{Kind: kinds[s.form]}
}

func (s *shape) logicalType() c.LogicalType {
	switch s.form {
	case c.TypeDecimal:
		return c.CreateDecimalType(uint8(s.whole+s.scale), uint8(s.scale))
	case c.TypeList:
		element := s.element.logicalType()
		defer c.DestroyLogicalType(&element)
		return c.CreateListType(element)
	}
	return c.CreateLogicalType(s.form)
}

func (s *shape) value(given any) (c.Value, error) {
	switch value := given.(type) {
	case nil:
		return c.CreateNullValue(), nil
	case bool:
		return c.CreateBool(value), nil
	case string:
		return c.CreateVarcharLength(value, c.IdxT(len(value))), nil
	case json.Number:
		return s.number(string(value))
	case []any:
		return s.list(value)
	}
	// An object is bound as its text, which DuckDB casts to JSON, a STRUCT or a MAP.
	text, err := json.Marshal(given)
	if err != nil {
		return c.Value{}, err
	}
	return s.value(string(text))
}

func (s *shape) number(text string) (c.Value, error) {
	if s.form == c.TypeFloat {
		number, err := strconv.ParseFloat(text, 32)
		return c.CreateFloat(float32(number)), err
	}
	if s.form == c.TypeDouble {
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return c.Value{}, fmt.Errorf("%s is out of range", fault.Excerpt(text))
		}
		return c.CreateDouble(number), nil
	}
	typ := s.typ()
	field, err := row.ParseText(nil, &typ, []byte(text))
	if err != nil {
		return c.Value{}, err
	}
	high, low := row.Int128(row.At(field, 0))
	switch s.form {
	case c.TypeBigInt:
		return c.CreateInt64(int64(low)), nil
	case c.TypeHugeInt:
		return c.CreateHugeInt(c.NewHugeInt(low, high)), nil
	case c.TypeUHugeInt:
		return c.CreateUHugeInt(c.NewUHugeInt(low, uint64(high))), nil
	}
	return c.CreateDecimal(c.NewDecimal(typ.Precision, typ.Scale, c.NewHugeInt(low, high))), nil
}

func (s *shape) list(elements []any) (c.Value, error) {
	values := make([]c.Value, len(elements))
	defer func() {
		for i := range values {
			c.DestroyValue(&values[i])
		}
	}()
	for i, element := range elements {
		var err error
		if values[i], err = s.element.value(element); err != nil {
			return c.Value{}, err
		}
	}
	logical := s.element.logicalType()
	defer c.DestroyLogicalType(&logical)
	if list := c.CreateListValue(logical, values); list.Ptr != nil {
		return list, nil
	}
	return c.Value{}, errMixedList
}
