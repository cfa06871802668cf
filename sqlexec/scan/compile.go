package scan

import (
	"fmt"
	"slices"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// natural compiles a term to numbers if its type allows, and otherwise to codes.
func (r *runner) natural(t *expr.Term) (*vector, error) {
	return r.compile(t, !slice.IsNumber(t.Type.Kind))
}

// identity compiles a term of which it only matters which values are equal.
func (r *runner) identity(t *expr.Term) (v *vector, err error) {
	if t.Op == expr.OpColumn && t.Source == 0 && slices.Contains(r.access.scattered, t.Position) {
		return r.column(t, true)
	}
	if v, err = r.natural(t); err != nil {
		return nil, err
	}
	return r.withOneZero(v), nil
}

// number compiles a term to numbers.
func (r *runner) number(t *expr.Term) (*vector, error) {
	if kind := t.Type.Kind; kind != 0 && !kind.StoredAsInteger() && !expr.IsFloat(kind) {
		return nil, fmt.Errorf("it needs the order of %s values", t.Type)
	}
	return r.compile(t, false)
}

// compile chooses the cheapest way to a term's values.
func (r *runner) compile(t *expr.Term, coded bool) (*vector, error) {
	if r.vectors++; r.vectors > maxVectors {
		return nil, errTooLarge
	}
	if t.Type.Kind == 0 || t.Op == expr.OpUnknown {
		return nil, expr.ErrUnknownTerm
	}
	if t.Op == expr.OpColumn && (coded || slice.IsNumber(t.Type.Kind)) {
		return r.column(t, coded)
	}
	column, varies := soleColumn(t)
	overCodes := column != nil && !slice.IsNumber(column.Type.Kind)
	if overCodes && !varies {
		return r.mapped(t, column, coded)
	}
	if column != nil && !varies && !coded {
		if steps := r.compiler.Steps(t); steps != nil {
			return r.stepped(t, column, steps, false)
		} else if shifts := r.compiler.Shifts(t); shifts != nil && (t.Op != expr.OpCast || !r.keepsNumbers(t)) {
			return r.stepped(t, column, shifts, true)
		}
	}
	v, err := r.operator(t, coded)
	if err != nil && overCodes {
		// A table over the codes needs the variables fixed, and so a program for each of their values.
		if fixed := withoutVariables(t); fixed != nil {
			return r.mapped(fixed, column, coded)
		}
	}
	return v, err
}

// operator compiles the top of a term by itself.
func (r *runner) operator(t *expr.Term, coded bool) (*vector, error) {
	if t.Sources == 0 && !coded {
		return r.constant(t)
	}
	if _, err := r.compiler.Compile(shallow(t)); err == nil && !coded {
		for _, family := range []func(*expr.Term) (*vector, error){r.comparison, r.logic, r.choice, r.arithmetic,
			r.cast} {
			if v, err := family(t); v != nil || err != nil {
				return v, err
			}
		}
	}
	return r.rowByRow(t, coded)
}

// shallow returns a term whose arguments are columns or constants, so that package expr can judge its top.
func shallow(t *expr.Term) *expr.Term {
	return t.Rewrite(func(part *expr.Term) *expr.Term {
		if part == t || part.Sources == 0 {
			return nil
		}
		return expr.Column(part.Type, 0, 0)
	})
}

// soleColumn returns the one column that a term reads, or nil, and whether it has a variable.
func soleColumn(t *expr.Term) (column *expr.Term, varies bool) {
	sole := true
	t.Visit(func(part *expr.Term) bool {
		switch {
		case part.Op == expr.OpVariable:
			varies = true
		case part.Op == expr.OpUnknown:
			sole = false
		case part.Op != expr.OpColumn:
		case column == nil:
			column = part
		case column.Source != part.Source || column.Position != part.Position:
			sole = false
		}
		return part.Value == nil
	})
	if !sole {
		return nil, varies
	}
	return column, varies
}

// withoutVariables pins a term's variables. It returns nil if one follows the clock.
func withoutVariables(t *expr.Term) *expr.Term {
	fixed := true
	t = t.Rewrite(func(part *expr.Term) *expr.Term {
		if part.Op != expr.OpVariable {
			return nil
		}
		if value := part.Fixed(); value != nil {
			return expr.Literal(part.Type, *value)
		}
		fixed = false
		return part
	})
	if !fixed {
		return nil
	}
	return t
}

// overFirst returns a term that reads its one column from the start of a frame.
func overFirst(t *expr.Term) *expr.Term {
	return t.Rewrite(func(part *expr.Term) *expr.Term {
		if part.Op == expr.OpColumn {
			return expr.Column(part.Type, 0, 0)
		}
		return nil
	})
}

func (r *runner) column(t *expr.Term, coded bool) (*vector, error) {
	return r.columns(t.Source, []int{t.Position}, t.Type, coded)
}

// columns compiles one column, or the codes of several together.
func (r *runner) columns(source int, positions []int, typ schema.Type, coded bool) (v *vector, err error) {
	if source > 0 {
		if v, err = r.joined(source-1, positions, coded); err == nil {
			v.typ = typ
		}
		return v, err
	}
	field, err := r.table.Field(coded, positions...)
	if err != nil {
		return nil, err
	}
	if r.reads |= field.Bit(); !r.summarising.inArgument {
		r.summarising.fields |= field.Bit()
	}
	out := r.buffer()
	values := func(rows slice.Rows) []int64 { return r.chunk.Fields[field.ID].Gather(out, rows) }
	return &vector{values: values, typ: typ, dictionary: field.Dictionary, field: field}, nil
}

// constant compiles a term that is the same for all rows.
func (r *runner) constant(t *expr.Term) (*vector, error) {
	evaluate, err := r.compiler.Compile(t)
	if err != nil {
		return nil, err
	}
	out, value, filled := r.buffer(), int64(0), 0
	r.binders = append(r.binders, func() {
		if value, filled = toNumber(t.Type.Kind, evaluate(&r.frame)), 0; value == failed {
			r.frame.GiveUp()
		}
	})
	return &vector{typ: t.Type, values: func(rows slice.Rows) []int64 {
		for ; filled < len(rows); filled++ {
			out[filled] = value
		}
		return out[:len(rows)]
	}}, nil
}
