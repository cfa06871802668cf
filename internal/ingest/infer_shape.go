package ingest

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// class is a set of sorts of value.
type class uint16

const (
	booleans class = 1 << iota
	integers
	// wideIntegers do not fit BIGINT.
	wideIntegers
	fractions
	// floats have an exponent, or are not finite.
	floats
	dates
	timestamps
	zonedTimestamps
	clocks
	texts
	lists
	objects
	// irregular marks objects that no STRUCT describes.
	irregular

	numbers = integers | wideIntegers | fractions | floats
)

const (
	// A DOUBLE keeps every integer of exactDigits, and is printed with at most doubleDigits.
	exactDigits, doubleDigits = 15, 17
	// maxStructFields and maxShapeDepth keep objects that are used as maps or trees from
	// becoming huge types.
	maxStructFields, maxShapeDepth = 64, 6
)

// shape sums up the values of a column, or of a part of a nested one.
type shape struct {
	seen class
	// whole and scale are the most digits before and after the point.
	whole, scale int
	// lossy is set if a DOUBLE would change some number.
	lossy   bool
	element *shape
	fields  []shapeField
}

type shapeField struct {
	name  string
	shape *shape
}

// choose returns the narrowest type for the values, which has no kind if all are NULL.
func (s *shape) choose() schema.Type {
	only := func(allowed class) bool { return s.seen&^allowed == 0 }
	kind := schema.Varchar
	switch {
	case s.seen == 0:
		kind = 0
	case s.seen == lists:
		return schema.ListOf(s.element.choose())
	case s.seen == objects && len(s.fields) > 0:
		fields := make([]schema.Field, len(s.fields))
		for i, field := range s.fields {
			fields[i] = schema.Field{Name: field.name, Type: field.shape.choose()}
		}
		return schema.Type{Kind: schema.Struct, Fields: fields}
	case s.seen&(lists|objects) != 0:
		kind = schema.JSON
	case only(numbers):
		return s.chooseNumber()
	case s.seen == booleans:
		kind = schema.Boolean
	case s.seen == clocks:
		kind = schema.Time
	case s.seen == dates:
		kind = schema.Date
	case only(dates | timestamps):
		kind = schema.Timestamp
	case only(dates | zonedTimestamps):
		kind = schema.TimestampTZ
	}
	return schema.Type{Kind: kind}
}

func (s *shape) chooseNumber() schema.Type {
	exact := s.seen&floats == 0 && s.whole+s.scale <= maxPrecision
	switch whole := s.seen&(fractions|floats) == 0; {
	case s.seen == integers:
		return schema.Type{Kind: schema.BigInt}
	case whole && exact:
		return schema.Type{Kind: schema.HugeInt}
	case whole:
		return schema.Type{Kind: schema.Varchar}
	case s.lossy && exact:
		return schema.Type{Kind: schema.Decimal, Precision: maxPrecision, Scale: uint8(s.scale)}
	}
	return schema.Type{Kind: schema.Double}
}

// merge adds the values of a shape that is not nested.
func (s *shape) merge(other *shape) {
	s.seen |= other.seen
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

// noteNumber takes a number in its standard form, and returns its class.
func (s *shape) noteNumber(text []byte) (sort class) {
	whole, rest := cutRun(bytes.TrimPrefix(text, []byte{'-'}), isDigit)
	rest, point := cutAny(rest, ".")
	fraction, exponent := cutRun(rest, isDigit)
	s.whole, s.scale = max(s.whole, len(whole)), max(s.scale, len(fraction))
	significant := len(whole) + len(bytes.TrimRight(fraction, "0"))
	if len(bytes.TrimLeft(whole, "0")) == 0 {
		significant = len(bytes.Trim(fraction, "0"))
	}
	s.lossy = s.lossy || significant > doubleDigits || len(whole) > exactDigits
	switch {
	case (len(exponent) > 0 || len(whole) > maxPrecision) && !fits(schema.Double, text):
		sort = texts
	case len(exponent) > 0:
		sort = floats
	case point != "":
		sort = fractions
	case len(whole) <= exactDigits || fits(schema.BigInt, text):
		sort = integers
	default:
		sort = wideIntegers
	}
	s.seen |= sort
	return sort
}

// momentClass tells a date, a timestamp or a time of day in its standard form from other text.
func momentClass(text []byte) class {
	digits, rest := cutRun(text, isDigit)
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
	return texts
}

// noteJSON takes the next value of text that is known to be sound.
func (s *shape) noteJSON(values *scanner) error {
	next := values.peek()
	switch {
	case next == '"':
		return s.noteString(values)
	case next != '[' && next != '{':
		word, kind, err := values.word()
		if kind == numberWord {
			s.noteNumber(word)
		}
		s.seen |= [...]class{nonFiniteWord: floats, booleanWord: booleans, nullWord: 0}[kind]
		return err
	case s.seen&irregular != 0 || values.depth == maxShapeDepth:
		s.seen |= objects | irregular
		return values.skipValue()
	case next == '{':
		return s.noteObject(values)
	}
	if s.seen |= lists; s.element == nil {
		s.element = new(shape)
	}
	return values.each(']', func(int) error { return s.element.noteJSON(values) })
}

func (s *shape) noteString(values *scanner) error {
	text, err := values.text()
	switch {
	case s.seen&texts != 0:
	case string(text) == "NaN", string(text) == "Infinity", string(text) == "-Infinity":
		// That is how answers spell them.
		s.seen |= floats
	default:
		s.seen |= momentClass(text)
	}
	return err
}

func (s *shape) noteObject(values *scanner) error {
	s.seen |= objects
	var given uint64
	return values.members(func(name []byte) error {
		index := s.fieldIndex(name)
		if index < 0 || given&(1<<index) != 0 {
			s.seen, s.fields = s.seen|irregular, nil
			return values.skipValue()
		}
		given |= 1 << index
		return s.fields[index].shape.noteJSON(values)
	})
}

// fieldIndex adds a field that is new. It returns -1 if a STRUCT cannot have the field.
func (s *shape) fieldIndex(name []byte) int {
	if index := slices.IndexFunc(s.fields, func(field shapeField) bool { return field.name == string(name) }); index >= 0 {
		return index
	}
	if s.seen&irregular != 0 || len(name) == 0 || len(s.fields) == maxStructFields ||
		slices.ContainsFunc(s.fields, func(field shapeField) bool { return strings.EqualFold(field.name, string(name)) }) {
		return -1
	}
	s.fields = append(s.fields, shapeField{string(name), new(shape)})
	return len(s.fields) - 1
}
