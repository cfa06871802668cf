package upkeep

import (
	"context"
	"strings"
)

// Explain says whether a query can be patched, for EXPLAIN.
func (k *Keeper) Explain(ctx context.Context, q *Query) (string, error) {
	program, err := k.builder.Compile(ctx, q.Plan, q.Statement, q.Settings)
	switch {
	case err != nil:
		return "", err
	case program.Refusal == "":
		return "yes; it is patched from the changed rows", nil
	case program.Sieves():
		return "no, because " + program.Refusal + "; a write outside its filters or its columns still leaves it current", nil
	}
	return "no, because " + program.Refusal, nil
}

// WhyMade says why Make was needed for answer, when the cache had previous, which may be nil.
func (q *Query) WhyMade(previous, answer *Answer) string {
	plan := q.Plan
	switch {
	case !answer.Body.InMemory():
		return "its answer is too large to cache"
	case answer.Patched:
		return "its range of time moved, so the ends of the range were read"
	case previous == nil:
		return "it was the first run with these literals and parameters, or the cache had no room for its answer"
	case previous.Catalog != plan.Catalog.Version:
		return "the schema changed"
	case plan.ExactClock:
		return "it reads the clock; round the clock with date_trunc, or send stale_ms"
	case !previous.Until.Equal(answer.Until):
		return "its rounded clock moved on"
	}
	var written []string
	for i, read := range previous.Versions {
		if by, _ := read.Ended(); by != 0 {
			position, _ := plan.Catalog.Position(plan.Tables[i])
			written = append(written, plan.Catalog.Tables[position].Name)
		}
	}
	if len(written) == 0 {
		return "it was refreshed ahead of its stale_ms"
	}
	return "a write to " + strings.Join(written, " and ") + " outdated it, and " + answer.State.whyNotPatched()
}

func (r *record) whyNotPatched() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.refusal != "":
		return "it cannot be patched, because " + r.refusal
	case r.builds <= 1:
		return "it had not yet been asked often enough to be patched"
	}
	return "its state could not follow the change, or did not fit in memory"
}
