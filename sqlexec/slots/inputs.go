package slots

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/expr"
)

// Inputs lists the literals and the uses of parameters in which the requests of one shape differ.
type Inputs []input

type input struct {
	token int
	// param is empty for a literal. negative is set for a number with a sign of its own before it.
	param    string
	negative bool
	// listed is set for a literal that follows another in a list.
	listed bool
}

// Request is what gives the inputs their values.
type Request struct {
	Statement sqltext.Statement
	Params    map[string]any
}

// InputsOf returns the inputs of a statement's shape.
func InputsOf(s sqltext.Statement) (inputs Inputs) {
	for _, token := range s.Lifted() {
		in := input{token: token}
		if s.Kind(token) == sqltext.Number && s.Is(token-1, "-") {
			followsSign := s.Kind(token-2) == sqltext.Symbol && !s.IsAny(token-2, ")", "]", "}")
			in.negative = followsSign || s.IsAny(token-2, "AND", "BETWEEN")
		}
		if last := len(inputs) - 1; last >= 0 && inputs[last].token == token-2 && s.Is(token-1, ",") {
			in.listed = (inputs[last].listed || s.Is(token-4, "IN", "(")) && s.IsAny(token+1, ",", ")")
		}
		inputs = append(inputs, in)
	}
	for token, name := range analyze.ParamNames(s) {
		inputs = append(inputs, input{token: token, param: name})
	}
	slices.SortFunc(inputs, func(a, b input) int { return a.token - b.token })
	return inputs
}

// A class is a byte, which some details may follow. Those of integers come last, in the order of their size.
const (
	// classExact is followed by the value, which cannot vary within the class.
	classExact = iota
	classText
	classNumberText
	classDecimal
	classDouble
	classList
	// classListed keeps the place of an integer that has the class of the first in its list.
	classListed
	classInteger
)

// maxDigits is how many digits a value is sure to hold.
const maxDigits = 18

// AppendClass appends what DuckDB's choice of types depends on. Requests that get the same bytes have one plan.
func (inputs Inputs) AppendClass(dst []byte, request Request) []byte {
	// last is where the class of the input before starts.
	last := 0
	for _, in := range inputs {
		start := len(dst)
		dst = in.appendClass(dst, request)
		// The numbers of a list get the type of the largest.
		if in.listed && dst[start] >= classInteger && dst[last] >= classInteger {
			dst[last], dst[start] = max(dst[last], dst[start]), classListed
			continue
		}
		last = start
	}
	return dst
}

func (in *input) appendClass(dst []byte, request Request) []byte {
	if in.param != "" {
		if class, varies := appendParamClass(dst, request.Params[in.param]); varies {
			return class
		}
	} else if text := request.Statement.Token(in.token); text[0] == '\'' {
		return append(dst, classText)
	} else if whole, scale, ok := digitsOf(string(text)); ok && scale > 0 {
		return append(dst, classDecimal, whole, scale)
	} else if ok {
		// A literal integer takes the type of what it meets if it fits that. Only its sign tells 128 from -128.
		number, _ := strconv.ParseUint(string(text), 10, 64)
		return append(dst, classInteger+sizeClass(number)+sizeClass(max(number, 1)-1))
	}
	return in.appendValue(append(dst, classExact), request)
}

// sizeClass grows at each limit of an integer type.
func sizeClass(number uint64) byte {
	class, _ := slices.BinarySearch([]int{7, 8, 15, 16, 31, 32}, bits.Len64(number))
	return byte(class)
}

// digitsOf counts the digits before and after the point of a number that is written plainly and is not long.
func digitsOf(text string) (whole, scale byte, ok bool) {
	before, after, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	ok = duck.IsPlainNumber(text) && len(before)+len(after) <= maxDigits && (before[0] != '0' || len(before) == 1)
	return byte(len(before)), byte(len(after)), ok
}

// appendParamClass follows how package duck binds a value.
func appendParamClass(dst []byte, value any) (_ []byte, varies bool) {
	switch value := value.(type) {
	case string:
		if !duck.IsPlainNumber(value) {
			return append(dst, classText), true
		}
		return appendNumberClass(append(dst, classNumberText), value)
	case json.Number:
		return appendNumberClass(dst, string(value))
	case []any:
		return appendListClass(dst, value)
	}
	return dst, false
}

func appendNumberClass(dst []byte, text string) (_ []byte, varies bool) {
	whole, scale, ok := digitsOf(text)
	switch {
	case strings.ContainsAny(text, "eE"):
		return append(dst, classDouble), true
	case scale == 0:
		return append(dst, classInteger), ok
	}
	return append(dst, classDecimal, whole, scale), ok
}

// appendListClass takes lists of strings and lists of integers, of any length.
func appendListClass(dst []byte, list []any) (_ []byte, varies bool) {
	var texts, integers bool
	for _, element := range list {
		switch element := element.(type) {
		case nil:
		case string:
			texts = true
		case json.Number:
			if _, scale, ok := digitsOf(string(element)); !ok || scale > 0 {
				return dst, false
			}
			integers = true
		default:
			return dst, false
		}
	}
	if texts {
		return append(dst, classList, classText), !integers
	}
	return append(dst, classList, classInteger), integers
}

// AppendValues appends the values of the inputs at some indexes.
func (inputs Inputs) AppendValues(dst []byte, indexes []int, request Request) []byte {
	for _, i := range indexes {
		dst = inputs[i].appendValue(dst, request)
	}
	return dst
}

func (in *input) appendValue(dst []byte, request Request) []byte {
	text := request.Statement.Token(in.token)
	if value, given := request.Params[in.param]; in.param != "" && !given {
		text = nil
	} else if in.param != "" {
		// A request's parameters have come from JSON.
		text, _ = json.Marshal(value)
	}
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// varies reports whether the input's class has other values than this request's.
func (in *input) varies(request Request) bool { return in.appendClass(nil, request)[0] != classExact }

// literalType returns the type that DuckDB gives a literal that varies.
func (in *input) literalType(s sqltext.Statement) schema.Type {
	text := string(s.Token(in.token))
	whole, scale, _ := digitsOf(text)
	if s.Kind(in.token) == sqltext.String {
		return expr.Of(schema.Varchar)
	} else if scale > 0 {
		return schema.Type{Kind: schema.Decimal, Precision: whole + scale, Scale: scale}
	} else if _, err := strconv.ParseInt(text, 10, 32); err != nil {
		return expr.Of(schema.BigInt)
	}
	return expr.Of(schema.Integer)
}

// value reads the input from a request of the class for which it has this type. It shares no memory with that.
func (in *input) value(typ *schema.Type, request Request) (_ expr.Value, ok bool) {
	if in.param != "" {
		return paramValue(typ, request.Params[in.param])
	}
	text := request.Statement.Token(in.token)
	if text[0] == '\'' {
		unquoted := bytes.ReplaceAll(text[1:len(text)-1], []byte("''"), []byte("'"))
		return expr.Value{Bytes: append([]byte{}, unquoted...)}, true
	}
	v, ok := numberValue(typ.Kind, string(text))
	if in.negative {
		v.Whole = -v.Whole
	}
	return v, ok
}

// numberValue relies on the class for a decimal's scale.
func numberValue(kind schema.Kind, text string) (v expr.Value, ok bool) {
	var err error
	if expr.IsFloat(kind) {
		v.Float, err = strconv.ParseFloat(text, kind.Bits())
	} else {
		v.Whole, err = strconv.ParseInt(strings.Replace(text, ".", "", 1), 10, 64)
	}
	return v, err == nil
}

func paramValue(typ *schema.Type, given any) (_ expr.Value, ok bool) {
	switch given := given.(type) {
	case string:
		if typ.Kind != schema.Varchar {
			return numberValue(typ.Kind, given)
		}
		return expr.Value{Bytes: append([]byte{}, given...)}, true
	case json.Number:
		return numberValue(typ.Kind, string(given))
	case []any:
		if typ.Kind != schema.List {
			text, ok := duck.ListText(nil, given)
			return expr.Value{Bytes: text}, ok
		}
		list, element := make([]byte, 0, 8*len(given)), &typ.Fields[0].Type
		for _, each := range given {
			if text, isText := each.(string); isText {
				list = row.AppendBytes(list, text)
			} else if v, ok := paramValue(element, each); ok {
				list = expr.AppendField(list, element.Kind, v)
			} else {
				return v, false
			}
		}
		return expr.Value{Bytes: list}, true
	}
	return expr.Null, true
}

// FixedTexts returns the first few strings in a query's filters that are part of its shape.
func (inputs Inputs) FixedTexts(s sqltext.Statement) (texts []string) {
	const maxLookedAt = 64
	for at, lookedAt := 0, 0; at < s.Len() && lookedAt < maxLookedAt; at++ {
		if len(inputs) > 0 && inputs[0].token == at {
			inputs = inputs[1:]
		} else if s.Kind(at) == sqltext.String && !s.IsAny(at-1, "->", "->>") {
			if lookedAt++; placeOf(s, at) == inFilter {
				texts = append(texts, fault.Excerpt(s.Token(at)))
			}
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// Spell returns how the query writes the inputs at some indexes, if they are such as requests vary.
func (inputs Inputs) Spell(indexes []int, request Request) (texts []string) {
	s := request.Statement
	for _, i := range indexes {
		at := inputs[i].token
		if inputs[i].param != "" && inputs[i].varies(request) || inputs[i].param == "" && placeOf(s, at) != elsewhere {
			texts = append(texts, fault.Excerpt(s.Token(at)))
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
