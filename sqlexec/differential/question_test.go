package differential_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// request is a question with values.
type request struct {
	sql, zone string
	params    map[string]any
}

func (r request) String() string {
	params, _ := json.Marshal(r.params)
	return fmt.Sprintf("%s with %s in zone %q", r.sql, params, r.zone)
}

// pattern says how the values of a question change from one request to the next.
type pattern int

const (
	varied pattern = iota
	// sliding keeps its values, but for the ends of its range.
	sliding
	// alternating goes back and forth between a few sets of values.
	alternating
	repeated
)

// question is a shape: a text with holes such as {city}, in which values go.
type question struct {
	world      *world
	text, zone string
	pattern    pattern
	seed       uint64
	// spellings has one for each hole.
	spellings  map[string]spelling
	readsClock bool

	// fast counts the requests that the first node has answered without DuckDB.
	asked, fast int
	last        request
	differed    bool
}

var (
	// A digit at the end tells holes of one kind apart. With a question mark the value is often NULL.
	holePattern  = regexp.MustCompile(`\{([a-z]+)\d?\??\}`)
	rulePattern  = regexp.MustCompile(`<[a-z]+>`)
	clockPattern = regexp.MustCompile(`now\(|current_`)
)

func (w *world) question() *question {
	q := &question{world: w, seed: w.Uint64(), zone: w.some(2, w.zone, ""), spellings: map[string]spelling{}}
	q.pattern = oneOf(w, varied, varied, varied, sliding, alternating, repeated, repeated)
	e := expansion{world: w, rules: map[string][]string{}}
	if q.pattern == sliding {
		e.rules["scope"] = slidingScopes
	}
	if w.IntN(3) == 0 {
		e.join(oneOf(w, joins...))
	}
	// Patches follow only the plainest form.
	if q.text = e.expand("<query>"); q.pattern == repeated && w.IntN(2) == 0 {
		q.text = e.expand("<plain>")
	}
	usual := w.spelling()
	for _, hole := range holePattern.FindAllString(q.text, -1) {
		q.spellings[hole] = oneOf(w, usual, usual, usual, w.spelling())
	}
	q.readsClock = clockPattern.MatchString(q.text)
	return q
}

// expansion has the rules that one question has in place of the grammar's.
type expansion struct {
	*world
	rules map[string][]string
}

// join has about half of the keys, conditions and numbers read the joined tables.
func (e *expansion) join(j join) {
	e.rules["joins"] = j.clauses
	for rule, own := range map[string][]string{"key": j.keys, "condition": j.conditions, "number": j.numbers} {
		e.rules[rule] = slices.Concat(grammar[rule], slices.Repeat(own, 1+len(grammar[rule])/len(own)))
	}
}

func (e *expansion) expand(text string) string {
	return rulePattern.ReplaceAllStringFunc(text, func(rule string) string {
		name := strings.Trim(rule, "<>")
		choices := e.rules[name]
		if choices == nil {
			choices = grammar[name]
		}
		return e.expand(oneOf(e.world, choices...))
	})
}

func (q *question) asksInRound() int {
	return [...]int{varied: 8, sliding: 4, alternating: 3, repeated: 1}[q.pattern]
}

// next fills the holes.
func (q *question) next() request {
	q.asked++
	source := *q.world
	variant := [...]int{varied: q.asked, sliding: 0, alternating: q.world.IntN(3), repeated: 0}[q.pattern]
	source.Rand = rand.New(rand.NewPCG(q.seed, uint64(variant)))
	d := drawing{world: &source}
	if q.pattern == sliding {
		d.slid = q.asked + q.world.IntN(4)
	}
	r, filled := request{zone: q.zone, params: map[string]any{}}, map[string]string{}
	r.sql = holePattern.ReplaceAllStringFunc(q.text, func(hole string) string {
		if filled[hole] == "" {
			name, how := strings.ReplaceAll(strings.Trim(hole, "{}"), "?", "_or_null"), q.spellings[hole]
			value := d.draw(holePattern.FindStringSubmatch(hole)[1], how)
			if strings.Contains(hole, "?") && d.IntN(3) == 0 {
				value = nil
			}
			filled[hole] = how.spell("p_"+name, value, r.params)
		}
		return filled[hole]
	})
	q.last = r
	return r
}
