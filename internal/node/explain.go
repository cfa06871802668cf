package node

import (
	"context"
	"strings"

	"tarn/internal/base/sqltext"
	"tarn/internal/node/upkeep"
)

func (q *queries) explain(ctx context.Context, r *reading, explain sqltext.Statement) (Reply, error) {
	path, err := q.describePath(ctx, r)
	if err != nil {
		return Reply{}, err
	}
	body := q.cache.NewBuilder()
	defer body.Discard()
	read, err := q.executor.Explain(ctx, r.shape.Plan, explain.String(), r.settings(), path, upkeep.Sink(body, r.Format))
	if err != nil {
		return Reply{}, err
	}
	return Reply{Body: body.Finish(), Commit: read.Commit}, nil
}

func (q *queries) describePath(ctx context.Context, r *reading) (string, error) {
	plan := r.shape.Plan
	var names []string
	for _, id := range plan.Tables {
		names = append(names, r.head.Table(id).Name)
	}
	path := "path: cache; the answer is cached until a write to " + strings.Join(names, " or ")
	switch {
	case r.isPoint():
		return "path: lookup; the query is answered by key, without the executor", nil
	case plan.Volatile != "":
		return "path: bypass; the query is not cached, because " + plan.Volatile, nil
	case plan.ExactClock:
		path = "path: executor; the query reads the clock, so it is cached only for requests with stale_ms"
	case len(names) == 0:
		path = "path: cache; the answer is cached until the schema changes"
	}
	if plan.ReadsClock && !plan.ExactClock {
		path += ", or its rounded clock moves on"
	}
	if len(names) == 0 {
		return path, nil
	}
	patching, err := q.keeper.Explain(ctx, &q.newJob(r).Query)
	return path + "\npatching: " + patching, err
}
