package sqlexec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tarn/internal/fault"
	"tarn/internal/schema"
	"tarn/internal/sqltext"
)

// Plan is what analysis has proved of every query of one shape, under one catalog. It is immutable.
type Plan struct {
	Catalog *schema.Catalog
	// Tables lists, in order, the tables whose rows the query may read, through views too.
	Tables []schema.TableID
	// Volatile says why no two runs need agree, if that is so.
	Volatile   string
	ReadsClock bool
	// Point is set if the query can be answered by key.
	Point *Point

	onCatalog bool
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

func (a *analysis) walkQuery(query sqltext.Statement) (Node, error) {
	tree, err := a.session.parse(a.ctx, parseable(query), 0)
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
	if cause := a.broken[view]; cause != nil {
		reason, _, _ := strings.Cut(cause.Error(), "\n")
		return fault.Bad(fault.StateBadStatement, "view %q no longer fits the tables that it reads; replace or drop it: %s", view.Name, reason)
	}
	a.views[use] = true
	if err := a.walkText(view.Query); err != nil {
		return fmt.Errorf("view %q: %w", view.Name, err)
	}
	a.views[use] = false
	return nil
}

// parseable returns a statement's text for json_serialize_sql, which cannot show a PIVOT whose
// values are not listed. Such a PIVOT gets a list. Nothing is taken out, so the gate sees it all.
func parseable(statement sqltext.Statement) string {
	before, after := map[int]string{}, map[int]string{}
	for i := range statement.Len() {
		if !statement.IsAny(i, "PIVOT", "PIVOT_WIDER") {
			continue
		}
		start, end := pivotColumns(statement, i)
		for start < end {
			stop := min(statement.Find(start, ","), end)
			in := statement.Find(start, "IN")
			if in >= stop || statement.IsAny(in+2, "SELECT", "FROM", "WITH") {
				before[start] += "("
				after[stop-1] += ") IN (NULL)"
			}
			start = stop + 1
		}
	}
	if len(before) == 0 {
		return statement.String()
	}
	var text strings.Builder
	for i := range statement.Len() {
		text.WriteString(before[i] + string(statement.Token(i)) + after[i] + " ")
	}
	return text.String()
}

// pivotColumns returns the span after the ON of a PIVOT statement, or an empty one.
func pivotColumns(statement sqltext.Statement, pivot int) (start, end int) {
	// The other form of PIVOT follows a table, and always lists its values.
	if statement.Is(pivot+1, "(") && statement.Find(pivot+2, "FOR") < statement.Closing(pivot+1) {
		return 0, 0
	}
	depth, joins := statement.Tokens[pivot].Depth, 0
	for end = pivot + 1; end < statement.Len() && statement.Tokens[end].Depth >= depth; end++ {
		switch {
		case statement.Tokens[end].Depth > depth:
		case start == 0 && statement.Is(end, "JOIN") && !statement.IsAny(end-1, "CROSS", "NATURAL", "POSITIONAL"):
			joins++
		case joins > 0 && statement.IsAny(end, "ON", "USING"):
			joins--
		case start == 0 && statement.Is(end, "ON"):
			start = end + 1
		case statement.IsAny(end, "USING", "GROUP", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT"):
			return start, end * min(start, 1)
		}
	}
	return start, end * min(start, 1)
}
