package expr

import (
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// lists covers IN, and the functions that make and search a list.
func lists(t *Term, args []Expression) Expression {
	switch first := t.Args[0].Type; t.Op {
	case "in", "not in":
		if first.Kind.CanBeKey() && SameForm(first, t.Args[1:]...) {
			return in(t, args)
		}
	case "contains", "list_contains", "list_has", "array_contains", "array_has":
		if first.Kind == schema.List && first.Fields[0].Type.Kind.CanBeKey() &&
			SameForm(first.Fields[0].Type, t.Args[1]) {
			return contains(t, args)
		}
	case "list_value":
		if element := t.Type.Fields[0].Type; SameForm(element, t.Args...) {
			return func(f *Frame) Value {
				list := make([]byte, 0, 8*len(args))
				for _, arg := range args {
					list = AppendField(list, element.Kind, arg(f))
				}
				return Value{Bytes: list}
			}
		}
	}
	return nil
}

func in(t *Term, args []Expression) Expression {
	kind, present, absent := t.Args[0].Type.Kind, Boolean(t.Op == "in"), Boolean(t.Op != "in")
	var constants []Value
	var others []Expression
	for i, member := range t.Args[1:] {
		switch {
		case member.Value == nil:
			others = append(others, args[1+i])
		case member.Value.Null:
			absent = Null
		default:
			constants = append(constants, *member.Value)
		}
	}
	isConstant := membership(kind, constants)
	return func(f *Frame) Value {
		v, outcome := args[0](f), absent
		found := !v.Null && isConstant(v)
		// DuckDB may work out every member, and fail there.
		for _, other := range others {
			if member := other(f); member.Null {
				outcome = Null
			} else {
				found = found || Compare(kind, v, member) == 0
			}
		}
		switch {
		case v.Null:
			return Null
		case found:
			return present
		}
		return outcome
	}
}

func contains(t *Term, args []Expression) Expression {
	kind := t.Args[0].Type.Fields[0].Type.Kind
	if list := t.Args[0].Value; list != nil {
		var members []Value
		for _, data := range row.Split(nil, list.Bytes) {
			if data != nil {
				members = append(members, Decode(kind, data))
			}
		}
		isMember := membership(kind, members)
		return strictPair(args, func(_ *Frame, _, v Value) Value { return Boolean(isMember(v)) })
	}
	return strictPair(args, func(_ *Frame, list, v Value) Value {
		for rest := list.Bytes; len(rest) > 0; {
			var data []byte
			if data, rest = row.Next(rest); data != nil && Compare(kind, v, Decode(kind, data)) == 0 {
				return Boolean(true)
			}
		}
		return Boolean(false)
	})
}

// membership sorts members, of which none is NULL.
func membership(kind schema.Kind, members []Value) func(Value) bool {
	order := func(a, b Value) int { return Compare(kind, a, b) }
	slices.SortFunc(members, order)
	return func(v Value) bool {
		_, found := slices.BinarySearchFunc(members, v, order)
		return found
	}
}
