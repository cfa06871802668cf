package differential_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// request is a question with values.
type request struct {
	sql, zone string
	params    map[string]any
	// isOdd is set if a value is unlike the usual ones.
	isOdd bool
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
	// patched is repeated, in a form that patches can mostly follow.
	patched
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
	asked      int
}

var (
	// A digit at the end tells holes of one kind apart. With a question mark the value is often NULL.
	holePattern  = regexp.MustCompile(`\{([a-z]+)\d?\??\}`)
	rulePattern  = regexp.MustCompile(`<[a-z]+>`)
	unpatchable  = regexp.MustCompile(`regexp_|props|ANY|TRY_|split|length|lower|upper|trim|substr|md5|IN \(SELECT`)
	clockPattern = regexp.MustCompile(`now\(|current_`)
)

// patterns has each as often as it is to be used.
var patterns = []pattern{varied, patched, sliding, varied, patched, sliding, alternating, varied, patched, repeated}

func (w *world) question(p pattern) *question {
	q := &question{world: w, pattern: p, seed: w.Uint64(), zone: w.some(2, w.zone, "")}
	e := expansion{world: w, rules: map[string][]string{}}
	switch p {
	case sliding:
		e.rules = maps.Clone(keepable)
	case patched:
		e.rules = maps.Clone(patchable)
	}
	if w.tenant == "UUID" {
		e.rules["among"] = []string{"= ANY({tenants}::UUID[])"}
	}
	if isJoined := w.IntN(3) == 0; isJoined && p == patched {
		e.join(joins[0])
	} else if isJoined {
		e.join(oneOf(w, joins...))
	}
	for q.text = e.expand("<query>"); p == patched && unpatchable.MatchString(q.text); {
		q.text = e.expand("<query>")
	}
	usual := w.spelling()
	q.spellings = map[string]spelling{}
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
	if e.rules["joins"] = j.clauses; j.scopes != nil {
		e.rules["scope"] = j.scopes
	}
	for rule, own := range map[string][]string{"key": j.keys, "condition": j.conditions, "number": j.numbers} {
		e.rules[rule] = slices.Concat(e.choices(rule), slices.Repeat(own, 1+len(e.choices(rule))/len(own)))
	}
}

func (e *expansion) choices(rule string) []string {
	if own := e.rules[rule]; own != nil {
		return own
	}
	return grammar[rule]
}

func (e *expansion) expand(text string) string {
	return rulePattern.ReplaceAllStringFunc(text, func(rule string) string {
		return e.expand(oneOf(e.world, e.choices(strings.Trim(rule, "<>"))...))
	})
}

func (q *question) asksInRound(most int) int {
	return [...]int{varied: most, sliding: most, alternating: 3, repeated: 1, patched: 1}[q.pattern]
}

// next fills the holes.
func (q *question) next() request {
	q.asked++
	source := *q.world
	variant := map[pattern]int{varied: q.asked, alternating: q.world.IntN(3)}[q.pattern]
	source.Rand = rand.New(rand.NewPCG(q.seed, uint64(variant)))
	d := drawing{world: &source}
	if q.pattern == sliding {
		d.slid = q.asked + q.world.IntN(3)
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
	r.isOdd = d.isOdd
	return r
}
