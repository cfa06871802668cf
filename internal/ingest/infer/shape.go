package infer

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

// Class is a set of sorts of value.
type Class uint16

// The sorts of value.
const (
	Booleans Class = 1 << iota
	integers
	// wideIntegers do not fit BIGINT.
	wideIntegers
	fractions
	// Floats have an exponent, or are not finite.
	Floats
	dates
	timestamps
	zonedTimestamps
	clocks
	Texts
	lists
	objects
	// irregular marks objects that no STRUCT describes.
	irregular

	Numbers = integers | wideIntegers | fractions | Floats
)

const (
	// A DOUBLE keeps every integer of exactDigits, and is printed with at most doubleDigits.
	exactDigits, doubleDigits = 15, 17
	// maxStructFields and maxShapeDepth keep objects that are used as maps or trees from
	// becoming huge types.
	maxStructFields, maxShapeDepth = 64, 6
)

// Shape sums up the values of a column, or of a part of a nested one.
type Shape struct {
	Seen Class
	// whole and scale are the most digits before and after the point.
	whole, scale int
	// lossy is set if a DOUBLE would change some number.
	lossy   bool
	element *Shape
	fields  []shapeField
}

type shapeField struct {
	name  string
	shape *Shape
}

// Choose returns the narrowest type for the values, which has no kind if all are NULL.
func (s *Shape) Choose() schema.Type {
	only := func(allowed Class) bool { return s.Seen&^allowed == 0 }
	kind := schema.Varchar
	switch {
	case s.Seen == 0:
		kind = 0
	case s.Seen == lists:
		return schema.ListOf(s.element.Choose())
	case s.Seen == objects && len(s.fields) > 0:
		fields := make([]schema.Field, len(s.fields))
		for i, field := range s.fields {
			fields[i] = schema.Field{Name: field.name, Type: field.shape.Choose()}
		}
		return schema.Type{Kind: schema.Struct, Fields: fields}
	case s.Seen&(lists|objects) != 0:
		kind = schema.JSON
	case only(Numbers):
		return s.chooseNumber()
	case s.Seen == Booleans:
		kind = schema.Boolean
	case s.Seen == clocks:
		kind = schema.Time
	case s.Seen == dates:
		kind = schema.Date
	case only(dates | timestamps):
		kind = schema.Timestamp
	case only(dates | zonedTimestamps):
		kind = schema.TimestampTZ
	}
	return schema.Type{Kind: kind}
}

func (s *Shape) chooseNumber() schema.Type {
	exact := s.Seen&Floats == 0 && s.whole+s.scale <= parse.MaxPrecision
	switch whole := s.Seen&(fractions|Floats) == 0; {
	case s.Seen == integers:
		return schema.Type{Kind: schema.BigInt}
	case whole && exact:
		return schema.Type{Kind: schema.HugeInt}
	case whole:
		return schema.Type{Kind: schema.Varchar}
	case s.lossy && exact:
		return schema.Type{Kind: schema.Decimal, Precision: parse.MaxPrecision, Scale: uint8(s.scale)}
	}
	return schema.Type{Kind: schema.Double}
}

// Merge adds the values of a shape that is not nested.
func (s *Shape) Merge(other *Shape) {
	s.Seen |= other.Seen
	s.whole, s.scale, s.lossy = max(s.whole, other.whole), max(s.scale, other.scale), s.lossy || other.lossy
}

// fits reports whether text is a value of a kind that has no parameters.
func fits(kind schema.Kind, text []byte) bool {
	field := scratchFields.Get().(*[32]byte)
	defer scratchFields.Put(field)
	_, err := row.ParseText(field[:0], &plainTypes[kind], text)
	return err == nil
}

var scratchFields = sync.Pool{New: func() any { return new([32]byte) }}

var plainTypes = func() (types [schema.List]schema.Type) {
	for kind := range types {
		types[kind].Kind = schema.Kind(kind)
	}
	return types
}()

// NoteNumber takes a number in its standard form, and returns its class.
func (s *Shape) NoteNumber(text []byte) (sort Class) {
	whole, rest := parse.CutRun(bytes.TrimPrefix(text, []byte{'-'}), parse.IsDigit)
	rest, point := parse.CutAny(rest, ".")
	fraction, exponent := parse.CutRun(rest, parse.IsDigit)
	s.whole, s.scale = max(s.whole, len(whole)), max(s.scale, len(fraction))
	significant := len(whole) + len(bytes.TrimRight(fraction, "0"))
	if len(bytes.TrimLeft(whole, "0")) == 0 {
		significant = len(bytes.Trim(fraction, "0"))
	}
	s.lossy = s.lossy || significant > doubleDigits || len(whole) > exactDigits
	switch {
	case (len(exponent) > 0 || len(whole) > parse.MaxPrecision) && !fits(schema.Double, text):
		sort = Texts
	case len(exponent) > 0:
		sort = Floats
	case point != "":
		sort = fractions
	case len(whole) <= exactDigits || fits(schema.BigInt, text):
		sort = integers
	default:
		sort = wideIntegers
	}
	s.Seen |= sort
	return sort
}

// MomentClass tells a date, a timestamp or a time of day in its standard form from other text.
func MomentClass(text []byte) Class {
	digits, rest := parse.CutRun(text, parse.IsDigit)
	switch clock := bytes.IndexByte(text, ':'); {
	case len(rest) == 0:
	case len(digits) == 2 && rest[0] == ':' && fits(schema.Time, text):
		return clocks
	case len(digits) != 4 || rest[0] != '-' && rest[0] != '/' || !fits(schema.Timestamp, text):
	case clock < 0:
		return dates
	case bytes.ContainsAny(text[clock:], "+-ZzU"):
		return zonedTimestamps
	default:
		return timestamps
	}
	return Texts
}

// noteJSON takes the next value of text that is known to be sound.
func (s *Shape) noteJSON(values *parse.Scanner) error {
	next := values.Peek()
	switch {
	case next == '"':
		return s.noteString(values)
	case next != '[' && next != '{':
		word, kind, err := values.Word()
		if kind == parse.NumberWord {
			s.NoteNumber(word)
		}
		s.Seen |= [...]Class{parse.NonFiniteWord: Floats, parse.BooleanWord: Booleans, parse.NullWord: 0}[kind]
		return err
	case s.Seen&irregular != 0 || values.Depth == maxShapeDepth:
		s.Seen |= objects | irregular
		return values.SkipValue()
	case next == '{':
		return s.noteObject(values)
	}
	s.Seen |= lists
	if s.element == nil {
		s.element = new(Shape)
	}
	return values.Each(']', func(int) error { return s.element.noteJSON(values) })
}

func (s *Shape) noteString(values *parse.Scanner) error {
	text, err := values.Text()
	switch {
	case s.Seen&Texts != 0:
	case string(text) == "NaN", string(text) == "Infinity", string(text) == "-Infinity":
		// That is how answers spell them.
		s.Seen |= Floats
	default:
		s.Seen |= MomentClass(text)
	}
	return err
}

func (s *Shape) noteObject(values *parse.Scanner) error {
	s.Seen |= objects
	var given uint64
	return values.Members(func(name []byte) error {
		index := s.fieldIndex(name)
		if index < 0 || given&(1<<index) != 0 {
			s.Seen, s.fields = s.Seen|irregular, nil
			return values.SkipValue()
		}
		given |= 1 << index
		return s.fields[index].shape.noteJSON(values)
	})
}

// fieldIndex adds a field that is new. It returns -1 if a STRUCT cannot have the field.
func (s *Shape) fieldIndex(name []byte) int {
	index := slices.IndexFunc(s.fields, func(f shapeField) bool { return f.name == string(name) })
	if index >= 0 {
		return index
	}
	if s.Seen&irregular != 0 || len(name) == 0 || len(s.fields) == maxStructFields ||
		slices.ContainsFunc(s.fields, func(f shapeField) bool { return strings.EqualFold(f.name, string(name)) }) {
		return -1
	}
	s.fields = append(s.fields, shapeField{string(name), new(Shape)})
	return len(s.fields) - 1
}
