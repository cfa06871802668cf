package patch

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// frame is the row that expressions are evaluated on.
type frame struct {
	values [][]byte
	// unsure is set by an expression whose result may not be DuckDB's (P2).
	unsure bool
}

// load splits the first count fields of a row.
func (f *frame) load(fields []byte, count int) {
	f.values = f.values[:0]
	for range count {
		var data []byte
		data, fields = row.Next(fields)
		f.values = append(f.values, data)
	}
}

func (f *frame) giveUp() value {
	f.unsure = true
	return null
}

type expression func(*frame) value

var errUnknownTerm = errors.New("it has an expression or a type that tarn does not evaluate")

// compiler turns terms, whose constants have been worked out, into expressions.
type compiler struct {
	// zone is the query's, and named holds those that its SQL names.
	zone  *zone
	named map[string]*zone
}

func (c compiler) all(terms []*term) ([]expression, error) {
	compiled := make([]expression, len(terms))
	for i, t := range terms {
		var err error
		if compiled[i], err = c.compile(t); err != nil {
			return nil, err
		}
	}
	return compiled, nil
}

func (c compiler) compile(t *term) (expression, error) {
	switch kind, position := t.typ.Kind, t.position; {
	case t.value != nil:
		constant := *t.value
		return func(*frame) value { return constant }, nil
	case t.op == opColumn && kind != 0:
		return func(f *frame) value { return decode(kind, f.values[position]) }, nil
	case t.op == opUnknown || t.sources == 0 || kind == 0:
		return nil, errUnknownTerm
	}
	args, err := c.all(t.args)
	if err != nil {
		return nil, err
	}
	for _, family := range []func(*term, []expression) expression{logic, comparison, matching, arithmetic, rounding, c.cast, c.inNamedZone, c.calendar} {
		if compiled := family(t, args); compiled != nil {
			return compiled, nil
		}
	}
	if t.op == opCast {
		return nil, fmt.Errorf("it casts %s to %s", t.args[0].typ, t.typ)
	}
	return nil, fmt.Errorf("it uses %s on %s", t.op, t.args[len(t.args)-1].typ)
}

// strict gives NULL for a NULL argument, as most functions do.
func strict(arg expression, apply func(*frame, value) value) expression {
	return func(f *frame) value {
		if v := arg(f); !v.null {
			return apply(f, v)
		}
		return null
	}
}

func strictPair(args []expression, apply func(f *frame, a, b value) value) expression {
	left, right := args[0], args[1]
	return func(f *frame) value {
		if a, b := left(f), right(f); !a.null && !b.null {
			return apply(f, a, b)
		}
		return null
	}
}

// sameForm reports whether values of these terms can stand for one another.
func sameForm(typ schema.Type, terms ...*term) bool {
	return !slices.ContainsFunc(terms, func(t *term) bool {
		return (t.typ.Kind != typ.Kind || t.typ.Scale != typ.Scale) && (t.value == nil || !t.value.null)
	})
}

func logic(t *term, args []expression) expression {
	switch t.op {
	case "and", "or":
		decisive := boolean(t.op == "or")
		return func(f *frame) value {
			// DuckDB may work out an argument that cannot change the outcome, and fail there.
			outcome, decided := boolean(!decisive.isTrue()), false
			for _, arg := range args {
				if v := arg(f); v.null {
					outcome = null
				} else if v.whole == decisive.whole {
					decided = true
				}
			}
			if decided {
				return decisive
			}
			return outcome
		}
	case "not":
		return strict(args[0], func(_ *frame, v value) value { return boolean(!v.isTrue()) })
	case "is null", "is not null":
		wanted := t.op == "is null"
		return func(f *frame) value { return boolean(args[0](f).null == wanted) }
	case "coalesce":
		if !sameForm(t.typ, t.args...) {
			return nil
		}
		return func(f *frame) value {
			for _, arg := range args {
				if v := arg(f); !v.null {
					return v
				}
			}
			return null
		}
	case opCase:
		for i, arg := range t.args {
			if (i%2 == 1 || i == len(args)-1) && !sameForm(t.typ, arg) {
				return nil
			}
		}
		return func(f *frame) value {
			for i := 0; i+1 < len(args); i += 2 {
				if args[i](f).isTrue() {
					return args[i+1](f)
				}
			}
			return args[len(args)-1](f)
		}
	}
	return nil
}

// comparisons says whether each holds when the left is less, equal and greater.
var comparisons = map[string][3]bool{
	"=": {false, true, false}, "<>": {true, false, true}, "<": {true, false, false},
	"<=": {true, true, false}, ">": {false, false, true}, ">=": {false, true, true},
}

func comparison(t *term, args []expression) expression {
	kind := t.args[0].typ.Kind
	if len(args) != 2 || !kind.CanBeKey() || !sameForm(t.args[0].typ, t.args[1]) {
		return nil
	}
	if holds, ok := comparisons[t.op]; ok {
		return strictPair(args, func(_ *frame, a, b value) value { return boolean(holds[compare(kind, a, b)+1]) })
	}
	if t.op != "is distinct from" && t.op != "is not distinct from" {
		return nil
	}
	wanted := t.op == "is not distinct from"
	return func(f *frame) value {
		a, b := args[0](f), args[1](f)
		return boolean((a.null == b.null && (a.null || compare(kind, a, b) == 0)) == wanted)
	}
}

// matching covers IN, contains and LIKE against constants.
func matching(t *term, args []expression) expression {
	var members []value
	switch {
	case (t.op == "in" || t.op == "not in") && t.args[0].typ.Kind.CanBeKey() && sameForm(t.args[0].typ, t.args[1:]...):
		for _, member := range t.args[1:] {
			if member.value == nil {
				return nil
			}
			members = append(members, *member.value)
		}
		absent := boolean(t.op == "not in")
		if slices.ContainsFunc(members, func(v value) bool { return v.null }) {
			absent = null
		}
		return membership(t.args[0].typ.Kind, args[0], members, boolean(t.op == "in"), absent)
	case t.op == "contains" && t.args[0].typ.Kind == schema.List && t.args[0].value != nil && !t.args[0].value.null:
		element := t.args[0].typ.Fields[0].Type
		if !element.Kind.CanBeKey() || !sameForm(element, t.args[1]) {
			return nil
		}
		for _, data := range row.Split(nil, t.args[0].value.bytes) {
			members = append(members, decode(element.Kind, data))
		}
		return membership(element.Kind, args[1], members, boolean(true), boolean(false))
	case slices.Contains([]string{"~~", "!~~", "like_escape", "not_like_escape"}, t.op) && hasOnlyPercents(t.args[1], t.args[2:]):
		pieces, wanted := bytes.Split(t.args[1].value.bytes, []byte("%")), t.op == "~~" || t.op == "like_escape"
		return strict(args[0], func(_ *frame, v value) value { return boolean(isLike(v.bytes, pieces) == wanted) })
	}
	return nil
}

// hasOnlyPercents reports whether a constant pattern has no other special character. The Postgres
// protocol gives every pattern a backslash for its escape.
func hasOnlyPercents(pattern *term, escape []*term) bool {
	if pattern.value == nil || pattern.value.null || bytes.Contains(pattern.value.bytes, []byte("_")) {
		return false
	}
	return len(escape) == 0 || escape[0].value != nil && string(escape[0].value.bytes) == `\` && !bytes.Contains(pattern.value.bytes, []byte(`\`))
}

func membership(kind schema.Kind, arg expression, members []value, present, absent value) expression {
	order := func(a, b value) int { return compare(kind, a, b) }
	members = slices.DeleteFunc(members, func(v value) bool { return v.null })
	slices.SortFunc(members, order)
	return strict(arg, func(_ *frame, v value) value {
		if _, found := slices.BinarySearchFunc(members, v, order); found {
			return present
		}
		return absent
	})
}

// isLike matches the pieces of a pattern that lie between its percent signs.
func isLike(text []byte, pieces [][]byte) bool {
	text, found := bytes.CutPrefix(text, pieces[0])
	if len(pieces) == 1 {
		return found && len(text) == 0
	}
	for i := 1; found && i < len(pieces)-1; i++ {
		_, text, found = bytes.Cut(text, pieces[i])
	}
	return found && bytes.HasSuffix(text, pieces[len(pieces)-1])
}
