package sqlexec

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// Plan is what analysis has proved of every query of one shape, under one catalog. It is immutable.
type Plan struct {
	Catalog *schema.Catalog
	// Tables lists, in order, the tables whose rows the query may read, through views too.
	Tables []schema.TableID
	// Volatile says why no two runs need agree, if that is so.
	Volatile string
	// ExactClock is set unless every reading of the clock is rounded.
	ReadsClock, ExactClock bool
	// Point is set if the query can be answered by key.
	Point *Point

	onCatalog bool
	clockStep time.Duration
	views     []*schema.View
}

// Narrowed returns the plan with a Catalog of only the tables and views that the query names. That
// plan can be run under any catalog that includes them, so it outlasts other changes of schema.
func (p *Plan) Narrowed() *Plan {
	narrowed := *p
	if !p.onCatalog {
		narrowed.Catalog = p.Catalog.Part(p.Tables, p.views)
	}
	return &narrowed
}

type analysis struct {
	ctx     context.Context
	session *session
	broken  map[*schema.View]error
	plan    *Plan
	// describing counts the DESCRIBEs around the node, under which no rows are read.
	describing int
	// views holds the views that were entered: true until they are left again.
	views map[viewUse]bool
	// noteColumn, if it is not nil, is told of each reference to a column.
	noteColumn func(path []string)
}

type viewUse struct {
	view      *schema.View
	described bool
}

// analyse runs steps in the mirror, and returns the plan that they have filled in.
func (e *Executor) analyse(ctx context.Context, catalog *schema.Catalog, steps func(*analysis) error) (*Plan, error) {
	release, err := e.admit(ctx, &e.parses)
	if err != nil {
		return nil, err
	}
	defer release()
	plan := &Plan{Catalog: catalog}
	err = e.inMirror(ctx, catalog, "", func(s *session, current *declared) error {
		return steps(&analysis{ctx: ctx, session: s, broken: current.broken, plan: plan, views: map[viewUse]bool{}})
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(plan.Tables)
	if plan.Tables = slices.Compact(plan.Tables); plan.onCatalog && len(plan.Tables) > 0 {
		return nil, fault.Unsupported("one query cannot read both the catalog and a table's rows; send two queries")
	}
	return plan, nil
}

// Analyze passes a query through the gate (X1) and finds out what its answer depends on.
func (e *Executor) Analyze(ctx context.Context, catalog *schema.Catalog, query sqltext.Statement) (*Plan, error) {
	return e.analyse(ctx, catalog, func(a *analysis) error {
		tree, err := a.walkQuery(query)
		if err == nil {
			a.plan.Point = a.findPoint(tree, query)
		}
		return err
	})
}

// maxTokens bounds what DuckDB parses at once. Its parser takes some kilobytes for each token,
// outside its memory limit, and cannot be interrupted.
const maxTokens = 100_000

func checkLength(statement sqltext.Statement) error {
	if statement.Len() > maxTokens {
		return fault.Bad(fault.StateLimit, "the statement has %d tokens, and the limit is %d; pass a long list as a parameter, and many rows as INSERT … VALUES or to /append", statement.Len(), maxTokens)
	}
	return nil
}

// parse returns the tree of a statement, between text that is not the user's.
func (a *analysis) parse(opening string, statement sqltext.Statement, closing string) (Node, error) {
	if err := checkLength(statement); err != nil {
		return nil, err
	}
	text, queries, err := withPivotLists(statement)
	for i := 0; i < len(queries) && err == nil; i++ {
		_, err = a.walkQuery(queries[i])
	}
	if err != nil {
		return nil, err
	}
	return a.session.parse(a.ctx, opening, text, closing)
}

func (a *analysis) walkQuery(query sqltext.Statement) (Node, error) {
	tree, err := a.parse("", query, "")
	if err != nil {
		return nil, err
	}
	return tree, a.walkNode(tree, nil, false)
}

func (a *analysis) walkText(text string) error {
	query, err := sqltext.Lex(nil, []byte(text))
	if err == nil {
		_, err = a.walkQuery(query)
	}
	return err
}

func (a *analysis) walkView(view *schema.View) error {
	use := viewUse{view, a.describing > 0}
	if inside, seen := a.views[use]; inside {
		return fault.Bad(fault.StateBadStatement, "view %q would depend on itself", view.Name)
	} else if seen {
		return nil
	}
	a.views[use], a.plan.views = true, append(a.plan.views, view)
	if err := a.walkText(view.Query); err != nil {
		return fmt.Errorf("view %q: %w", view.Name, err)
	}
	// The walk comes first, so that the view at fault is named and not one that reads it.
	if cause := a.broken[view]; cause != nil {
		reason, _, _ := strings.Cut(cause.Error(), "\n")
		return fault.Bad(fault.StateBadStatement, "view %q no longer fits the tables that it reads; replace or drop it: %s", view.Name, reason)
	}
	a.views[use] = false
	return nil
}
