package differential_test

import (
	"fmt"
	"slices"
)

// trial asks one question, for as long as that can show something.
type trial struct {
	*question
	total *tally
	// subjects are those that are still asked. slow counts each one's answers in a row that DuckDB has made.
	subjects []*subject
	slow     map[*subject]int
	first    *subject
}

// maxSlow is well past the runs that come before a program or a patch.
const maxSlow = 10

func newTrial(q *question, subjects []*subject, total *tally) *trial {
	if q.pattern == patched {
		// Patches do not depend on the settings in which the subjects differ.
		subjects = subjects[:1]
	}
	return &trial{q, total, slices.Clone(subjects), map[*subject]int{}, subjects[0]}
}

// compare asks with the next values. It describes an answer that differs, and then asks no more.
func (t *trial) compare() string {
	r := t.next()
	if len(t.subjects) == 0 {
		return ""
	}
	want, asked := t.first.run(r), t.subjects
	// These cost a run or a compilation in each node, and depend little on its settings.
	if want.err != nil || r.isOdd && t.pattern == varied {
		asked = asked[t.asked%len(asked):][:1]
	}
	t.total.counts[requests]++
	for _, s := range asked {
		got, paths := s.ask(r)
		// A row may have left a range by the clock since the run.
		if !got.equals(want) && (!t.readsClock || !got.equals(s.run(r))) {
			t.subjects = nil
			return fmt.Sprintf("%s, %s, by %v\n got %.1500s\nwant %.1500s", r, s, paths, got, want)
		}
		t.total.add(paths)
		if t.slow[s]++; paths[withoutDuckDB] {
			t.slow[s] = 0
		} else if t.slow[s] == maxSlow && s == t.first && want.err == nil {
			t.total.noteSlow(s.explain(r), r)
		}
	}
	t.subjects = slices.DeleteFunc(t.subjects, func(s *subject) bool { return t.slow[s] == maxSlow })
	return ""
}
