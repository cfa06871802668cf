package upkeep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tarn/resultcache"
	"tarn/sqlexec/slice"
)

// Explain says how a query is kept current, and how it is answered with other values, for EXPLAIN.
func (k *Keeper) Explain(ctx context.Context, q *Query) (string, error) {
	patched, err := k.builder.Compile(ctx, q.Plan, q.Statement, q.Settings)
	if err != nil {
		return "", err
	}
	k.prepare(q)
	sliced, err := k.programs.compile(ctx, q)
	if err != nil {
		return "", err
	}
	var repeated string
	switch {
	case patched.Refusal == "":
		repeated = "yes; it is patched from the changed rows"
	case sliced.refusal == nil:
		repeated = "yes; it is patched from slices"
	case patched.Sieves():
		repeated = "no, because " + sliced.refusal.Error() +
			"; a write outside its filters or its columns still leaves it current"
	default:
		repeated = "no, because " + sliced.refusal.Error()
	}
	return "patching: " + repeated + "\nwith other values: " + q.describe(sliced), nil
}

// lasting are the failures that the next request will meet too.
var lasting = []error{slice.ErrUnfit, slice.ErrFarTime, slice.ErrNoRoom, errLoses}

func (q *Query) describe(p *program) string {
	if p.refusal != nil {
		return "each is run, because " + p.refusal.Error()
	}
	failure := q.lastFailure.Load()
	if failure != nil && slices.ContainsFunc(lasting, func(err error) bool { return errors.Is(*failure, err) }) {
		return "each is run, because " + (*failure).Error()
	}
	text := "answered from slices of " + strings.Join(p.query.Layouts(), ", and of ")
	if pinned := q.inputs.Spell(p.pinned, q.request()); len(pinned) > 0 {
		text += "; it is compiled anew for each value in the place of " + strings.Join(pinned, ", ")
	}
	if fixed := q.inputs.FixedTexts(q.Statement); len(fixed) > 0 {
		text += "; another text in the place of " + strings.Join(fixed, ", ") +
			" makes another query, so send one that varies as a parameter"
	}
	if failure != nil {
		text += fmt.Sprintf("; the last was run, because %v", *failure)
	}
	return text
}

// WhyMade says why Make needed the executor for answer, when the cache had previous, which may be nil.
// It is empty if it did not.
func (q *Query) WhyMade(previous, answer *Answer) string {
	plan, why := q.Plan, ""
	switch {
	case answer.Origin != resultcache.Run:
		return ""
	case answer.State.isSliced():
		return "its rows were being loaded into slices"
	case !answer.Body.InMemory():
		return "its answer is too large to cache"
	case previous == nil:
		why = "it was the first run with these literals and parameters, or the cache had no room for its answer"
	case previous.Catalog != plan.Catalog.Version:
		return "the schema changed"
	case plan.ExactClock:
		why = "it reads the clock; round the clock with date_trunc, or send stale_ms"
	case !previous.Until.Equal(answer.Until):
		why = "its rounded clock moved on"
	default:
		return q.whyOutdated(previous, answer)
	}
	if failure := q.lastFailure.Load(); failure != nil {
		why += fmt.Sprintf("; slices did not answer, because %v", *failure)
	}
	return why
}

func (q *Query) whyOutdated(previous, answer *Answer) string {
	var written []string
	for i, read := range previous.Versions {
		if by, _ := read.Ended(); by != 0 {
			position, _ := q.Plan.Catalog.Position(q.Plan.Tables[i])
			written = append(written, q.Plan.Catalog.Tables[position].Name)
		}
	}
	if len(written) == 0 {
		return "it was refreshed ahead of its stale_ms"
	}
	why := answer.State.whyNotPatched()
	if failure := q.lastFailure.Load(); failure != nil {
		why = fmt.Sprintf("it cannot be patched, because %v", *failure)
	}
	return "a write to " + strings.Join(written, " and ") + " outdated it, and " + why
}

func (r *record) whyNotPatched() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.builds <= 1 {
		return "it had not yet been asked often enough to be patched"
	}
	return "its state could not follow the change, or did not fit in memory"
}
