package node

import (
	"context"
	"strings"

	"tarn/internal/base/sqltext"
)

func (e *Engine) explain(ctx context.Context, r *reading, explain sqltext.Statement) (Reply, error) {
	path, err := e.describePath(ctx, r)
	if err != nil {
		return Reply{}, err
	}
	body := e.cache.NewBuilder()
	defer body.Discard()
	read, err := e.Executor.Explain(ctx, r.shape.plan, explain.String(), r.Settings, path, sinkInto(body, r.Format))
	if err != nil {
		return Reply{}, err
	}
	return Reply{Body: body.Finish(), Commit: read.Commit}, nil
}

func (e *Engine) describePath(ctx context.Context, r *reading) (string, error) {
	plan := r.shape.plan
	var names []string
	for _, id := range plan.Tables {
		names = append(names, r.head.Table(id).Name)
	}
	path := "path: cache; the answer is cached until a write to " + strings.Join(names, " or ")
	switch {
	case plan.Point != nil && plan.Point.Bind(&r.work.keys, r.statement, r.Params, r.Zone):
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
	program, err := e.Keeper.Compile(ctx, plan, r.statement, r.Settings)
	switch {
	case err != nil:
		return "", err
	case program.Slides():
		return path + "\npatching: yes; it is patched from the changed rows, and when its range of time moves only the ends are read", nil
	case program.Refusal == "":
		return path + "\npatching: yes; it is patched from the changed rows", nil
	case program.Sieves():
		return path + "\npatching: no, because " + program.Refusal + "; a write outside its filters or its columns still leaves it current", nil
	}
	return path + "\npatching: no, because " + program.Refusal, nil
}
