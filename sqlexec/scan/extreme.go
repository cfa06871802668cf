package scan

import (
	"math"
	"strconv"

	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// extremes gives the order in which a better value stands to a worse one.
var extremes = map[string]int{
	"min": -1, "bool_and": -1, "arg_min": -1, "argmin": -1, "min_by": -1,
	"max": 1, "bool_or": 1, "arg_max": 1, "argmax": 1, "max_by": 1,
}

// best is an extreme. Once its ties are taken back, it is only a bound that no row passes.
type best struct {
	value, ties, count int64
	// payload is what arg_min or arg_max gives. ambiguous is set if a tie has had another.
	payload   int64
	ambiguous bool
}

type bests struct {
	states[best]
	null int64
	// flip turns the order of numbers over, so that the least is best. isBetter is set for codes instead.
	flip     int64
	isBetter func(a, b int64) bool
	// payloads has the payloads of the values that add is about to get. It is nil without any.
	payloads []int64
	// isPair is set for arg_min and arg_max.
	isPair, kept bool
}

func (b *bests) reset(kept bool) { b.of, b.kept = b.of[:0], kept }

// addForGood is add for numbers that are never taken back, so that nothing has to be counted.
func (b *bests) addForGood(to *placing, values []int64) {
	of, flip := b.of, b.flip
	if to.groups == nil {
		// Less one, a Null is the greatest of numbers. So it is when they are turned over.
		least, less := int64(math.MaxInt64), 1+flip
		for _, v := range values {
			least = min(least, (v^flip)-less)
		}
		values = []int64{(least + less) ^ flip}
	}
	for i, v := range values {
		if state := &of[to.groupOf(i)]; (v^flip < state.value^flip || state.count == 0) && v != slice.Null {
			*state = best{value: v, ties: 1, count: 1}
		}
	}
}

// empty is only for numbers, since the order of codes needs a decoder, which is for one runner.
func (b *bests) empty() merger {
	if b.isPair || b.isBetter != nil {
		return nil
	}
	return &bests{null: b.null, flip: b.flip}
}

func (b *bests) merge(to *placing, from merger, places slice.Rows) {
	b.finish(to.count)
	others := from.(*bests).of
	for i, place := range places {
		if state, other := &b.of[to.groupOf(i)], &others[place]; other.count > 0 &&
			(state.count == 0 || other.value^b.flip < state.value^b.flip) {
			*state = *other
		}
	}
}

func (b *bests) canSkip(values *slice.Packed, group int64) bool {
	if b.isBetter != nil || group >= int64(len(b.of)) || b.of[group].count == 0 {
		return false
	}
	// Either zero may stand for the other, so they have to be looked at.
	best := b.of[group].value
	return best != 0 && min(values.Low^b.flip, values.High^b.flip) >= best^b.flip
}

func (b *bests) add(to *placing, values []int64) {
	b.finish(to.count)
	of, null, flip, sign := b.of, b.null, b.flip, to.sign
	if !b.kept && b.isBetter == nil && b.payloads == nil {
		b.addForGood(to, values)
		return
	}
	for i, v := range values {
		if v == null {
			continue
		}
		state := &of[to.groupOf(i)]
		if state.count += sign; v^flip > state.value^flip && state.count > 1 && b.isBetter == nil {
			continue
		}
		var payload int64
		if b.payloads != nil {
			payload = b.payloads[to.start+i]
		}
		switch {
		case state.count == 0:
			*state = best{}
		case v == state.value && state.ties > 0:
			state.ties, state.ambiguous = state.ties+sign, state.ambiguous || payload != state.payload
		case sign < 0:
		case state.count == 1 || v == state.value || b.isBetter == nil || b.isBetter(v, state.value):
			*state = best{value: v, ties: 1, count: state.count, payload: payload}
		}
	}
}

func (g *groups) extreme(t *expr.AggregateTerm) (output, error) {
	r, ordered, shown := g.r, *t, t.Argument
	if t.By != nil {
		ordered.Argument = t.By
	}
	kind := ordered.Argument.Type.Kind
	if isPair := t.Name[0] == 'a' || t.Name[len(t.Name)-1] == 'y'; isPair != (t.By != nil) || kind == 0 ||
		!kind.CanBeKey() || !shown.Type.Equal(t.Type) {
		return output{}, t.Refusal()
	}
	made := &bests{isPair: t.By != nil}
	var decode func(int64) expr.Value
	compile := func(by *expr.Term) (*vector, error) {
		v, err := r.natural(by)
		if err != nil {
			return nil, err
		}
		v = r.withOneZero(v)
		if decode = v.decoder(); v.dictionary != nil {
			of := decode
			made.isBetter = func(a, b int64) bool { return expr.Compare(kind, of(a), of(b)) == extremes[t.Name] }
		}
		if made.null, made.flip = v.null(), -truth(extremes[t.Name] > 0); t.By == nil {
			return v, nil
		}
		payloads, err := r.natural(shown)
		if err != nil {
			return nil, err
		}
		decode = payloads.decoder()
		return r.withPayloads(v, payloads, &made.payloads), nil
	}
	// Each has its own decoder, so none is shared.
	_, err := accumulate(g, t.Name+strconv.Itoa(len(g.inputs)), &ordered, compile, func(*vector) *bests { return made })
	return output{from: made, value: func(group int) expr.Value {
		switch state := &made.of[group]; {
		case state.count == 0:
			return expr.Null
		case state.ties == 0 || state.ambiguous:
			return r.frame.GiveUp()
		case t.By != nil:
			return decode(state.payload)
		default:
			return decode(state.value)
		}
	}}, err
}

// withPayloads leaves the payloads of its rows in dst. It gives NULL where a payload is, since such a row does not
// count.
func (r *runner) withPayloads(v, payloads *vector, dst *[]int64) *vector {
	out, null, none := r.buffer(), v.null(), payloads.null()
	return &vector{typ: v.typ, dictionary: v.dictionary, values: func(rows slice.Rows) []int64 {
		*dst = payloads.values(rows)
		for i, value := range v.values(rows) {
			if out[i] = value; (*dst)[i] == none {
				out[i] = null
			}
		}
		return out[:len(rows)]
	}}
}
