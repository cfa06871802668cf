package expr

import (
	"slices"

	"tarn/internal/base/schema"
)

// concatenation covers ||, which is NULL if a part is, and concat and concat_ws, which leave that part out.
func concatenation(t *Term, args []Expression) Expression {
	if t.Type.Kind != schema.Varchar || !SameForm(t.Type, t.Args...) {
		return nil
	}
	switch t.Op {
	case "||":
		return strictPair(args, func(_ *Frame, a, b Value) Value {
			return Value{Bytes: slices.Concat(a.Bytes, b.Bytes)}
		})
	case "concat":
		return func(f *Frame) Value { return join(f, Value{}, args) }
	case "concat_ws":
		return func(f *Frame) Value { return join(f, args[0](f), args[1:]) }
	}
	return nil
}

func join(f *Frame, separator Value, parts []Expression) Value {
	text, between := make([]byte, 0, 32), []byte(nil)
	for _, part := range parts {
		if v := part(f); !v.Null {
			text, between = append(append(text, between...), v.Bytes...), separator.Bytes
		}
	}
	if separator.Null {
		return Null
	}
	return Value{Bytes: text}
}
