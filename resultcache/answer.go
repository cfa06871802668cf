package resultcache

import (
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
)

// Answer is the result of one run, with what it depends on. It is immutable.
type Answer[S any] struct {
	Body *Body
	// Commit is the commit at which the query ran, and Versions are its tables' then.
	Commit   schema.Commit
	Versions []*version.Version
	// Catalog is the last commit that had changed a definition which the query uses.
	Catalog schema.Commit
	// Clock is no later than the query's reading of the clock. It is 0 if there was none.
	Clock version.Instant
	// Until is when a rounded clock that the query has read moves on. It is zero if there is none.
	Until  time.Time
	Origin Origin
	// State is the maker's, for making the next answer.
	State S

	took time.Duration
}

// Origin says how an answer came about.
type Origin uint8

// The origins.
const (
	// Run is by the executor.
	Run Origin = iota
	// Patched is from what the maker keeps in memory.
	Patched
	// Unchanged is the answer before it, which the writes since then have turned out not to affect.
	Unchanged
)

// Bound says which answers a request may be given.
type Bound struct {
	// Head is the newest commit once the request had Arrived. Catalog is what an Answer from there would have.
	Head, Catalog schema.Commit
	Arrived       version.Instant
	// Stale is for how long before Arrived the answer may have been out of date.
	Stale time.Duration
	// After is the oldest commit that the answer may be from.
	After schema.Commit
}

// Result is an answer as one request sees it. Its Body must be released.
type Result[S any] struct {
	Answer *Answer[S]
	// Commit is a commit at which the answer is true.
	Commit schema.Commit
	// Age is for how long, at most, the answer has been out of date. It is 0 for a current one.
	Age time.Duration
	// Ran is set if the request waited for the answer to be made.
	Ran bool
}

// Judge holds an answer to a bound (R1).
func (a *Answer[S]) Judge(bound *Bound) (Result[S], bool) {
	result := Result[S]{Answer: a, Commit: max(a.Commit, bound.Head)}
	for _, read := range a.Versions {
		if by, at := read.Ended(); by != 0 && by <= bound.Head {
			result.Commit = min(result.Commit, by-1)
			result.Age = max(result.Age, time.Duration(bound.Arrived-at), 1)
		}
	}
	return a.judgeRest(result, bound)
}

// JudgeAt is Judge for an answer whose rows are known to be the same at a commit, from the bound's head on.
func (a *Answer[S]) JudgeAt(commit schema.Commit, bound *Bound) (Result[S], bool) {
	return a.judgeRest(Result[S]{Answer: a, Commit: commit}, bound)
}

func (a *Answer[S]) judgeRest(result Result[S], bound *Bound) (Result[S], bool) {
	if a.Clock != 0 {
		result.Age = max(result.Age, time.Duration(bound.Arrived-a.Clock))
	}
	if !a.Until.IsZero() {
		// This goes by the wall clock, as now() does, since that can jump.
		sinceArrival := time.Duration(version.Now() - bound.Arrived)
		result.Age = max(result.Age, time.Since(a.Until)-sinceArrival)
	}
	return result, a.Catalog >= bound.Catalog && result.Age <= bound.Stale && result.Commit >= bound.After
}
