// Package differential_test holds every fast path to DuckDB. A seed makes a world: a schema, changes to it,
// and queries whose values vary. Each request is run once with cache=off, and then asked of several nodes that
// share the tables but differ in the size of their chunks and their memory.
package differential_test

import (
	"fmt"
	"os"
	"testing"
)

// TestAnswersEqualDuckDBs compares answers and errors. DIFFERENTIAL_SEEDS=first:count runs other seeds.
func TestAnswersEqualDuckDBs(t *testing.T) {
	first, count := uint64(1), uint64(4)
	if given := os.Getenv("DIFFERENTIAL_SEEDS"); given != "" {
		if _, err := fmt.Sscanf(given, "%d:%d", &first, &count); err != nil {
			t.Fatal(err)
		}
	}
	total := newTally()
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { compareOneWorld(t, newWorld(seed), total) })
	}
	total.report(t)
	// One world may lack a path.
	if count >= 4 {
		total.requireEveryPath(t)
	}
}

const questionsInWorld, rounds = 24, 16

func compareOneWorld(t *testing.T, w *world, total *tally) {
	db := openDatabase(t, w)
	subjects := newSubjects(t, w, db.server)
	questions := make([]*question, questionsInWorld)
	for i := range questions {
		questions[i] = w.question()
	}
	for round := range rounds {
		db.change()
		for _, q := range questions {
			for i := 0; i < q.asksInRound() && !q.differed; i++ {
				if difference := compare(q, subjects, total); difference != "" {
					t.Errorf("round %d in %s\n%s", round, w, difference)
					q.differed = true
				}
			}
		}
	}
	for _, q := range questions {
		if 2*q.fast < q.asked {
			total.noteSlow(subjects[0].explain(q.last), q.last)
		}
	}
}

// compare asks a question with its next values, and describes the first answer that differs.
func compare(q *question, subjects []*subject, total *tally) string {
	r := q.next()
	want := subjects[0].run(r)
	total.counts[requests]++
	for i, s := range subjects {
		got, paths := s.ask(r)
		// A row may have left a range by the clock since the run.
		if !got.equals(want) && !(q.readsClock && got.equals(s.run(r))) {
			return fmt.Sprintf("%s, %s, by %v\n got %.1500s\nwant %.1500s", r, s, paths, got, want)
		}
		total.add(paths)
		if i == 0 && paths[withoutDuckDB] {
			q.fast++
		}
	}
	return ""
}
