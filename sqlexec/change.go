package sqlexec

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// change is an analysed statement of a transaction.
type change struct {
	verb sqltext.Verb
	plan *Plan
	// table is the target, and name is what the statement calls it. A query has neither.
	table *schema.Table
	name  string
	// head ends before the target, and body starts after the target and its alias. body has
	// no RETURNING or ON CONFLICT clause. A query is all body.
	head, body, onConflict, returning sqltext.Statement
	// with holds the common table expressions that start the statement.
	with sqltext.Statement
	// values is set if body is a list of VALUES.
	values *valuesList
	// ignoresConflicts is INSERT OR IGNORE, and setsKey an UPDATE of a column of the key.
	ignoresConflicts, setsKey bool
}

func (c *change) meetsConflicts() bool { return c.ignoresConflicts || c.onConflict.Len() > 0 }

// readsTarget reports whether the outcome depends on the rows that the target has.
func (c *change) readsTarget() bool {
	return c.table != nil && (c.verb != sqltext.Insert || c.meetsConflicts() || c.returning.Len() > 0 && c.table.Options.VersionColumn != 0)
}

func (c *change) reads(table *schema.Table) bool {
	return slices.Contains(c.plan.Tables, table.ID) || c.table == table && c.readsTarget()
}

// emptiesTable reports whether the statement deletes every row and says nothing of them.
func (c *change) emptiesTable() bool {
	return (c.verb == sqltext.Truncate || c.verb == sqltext.Delete) && c.body.Len() == 0 && c.returning.Len() == 0
}

func (e *Executor) analyseChange(ctx context.Context, catalog *schema.Catalog, statement sqltext.Statement) (c *change, err error) {
	if statement, err = respell(catalog, statement); err != nil {
		return nil, err
	}
	verb, at := statement.Verb()
	c = &change{verb: verb, body: statement}
	if verb == sqltext.Query {
		c.plan, err = e.Analyze(ctx, catalog, statement)
		return c, err
	}
	if err := checkTokens(statement); err != nil {
		return nil, err
	}
	c.plan, err = e.analyse(ctx, catalog, func(a *analysis) error {
		cutErr := c.cut(catalog, statement, at)
		if verb == sqltext.Truncate {
			return cutErr
		}
		checked, err := c.withFirstRowOnly(statement)
		if err != nil {
			return err
		}
		// Only a query can be serialised, but a query can hold a write.
		tree, err := a.parse("WITH w AS (", checked, "\n) SELECT 1")
		if err = cmp.Or(err, cutErr); err != nil {
			return err
		}
		return c.walk(a, statement, tree.Child("cte_map").Children("map")[0].Child("value").Child("query_node"))
	})
	if err == nil && c.plan.onCatalog {
		err = fault.Unsupported("a write cannot read the catalog")
	}
	return c, err
}

// withFirstRowOnly shortens a list of VALUES, whose rows pass the gate piece by piece.
func (c *change) withFirstRowOnly(statement sqltext.Statement) (sqltext.Statement, error) {
	if c.values == nil {
		return statement, nil
	}
	first, last := c.values.pieces[0], c.body.Tokens[c.body.Len()-1]
	start, end := statement.Tokens[0].Start, statement.Tokens[statement.Len()-1].End
	return sqltext.Lex(nil, slices.Concat(statement.Source[start:first.Tokens[first.Closing(0)].End], statement.Source[last.End:end]))
}

// walk passes a write through the gate.
func (c *change) walk(a *analysis, statement sqltext.Statement, write Node) error {
	if err := c.readTree(write); err != nil {
		return err
	}
	used := map[string]bool{}
	a.noteColumn = func(path []string) {
		if name := schema.Fold(path[len(path)-1]); name == "rowid" || len(path) == 1 && name == schema.Fold(c.name) {
			used[name] = true
		}
	}
	if err := a.walkNode(write, nil, true); err != nil {
		return err
	}
	for i := 0; c.values != nil && i < len(c.values.pieces); i++ {
		if rows := c.values.pieces[i]; !isPlain(rows) || rows.Len() > maxTokens {
			tree, err := a.parse("VALUES ", rows, "")
			if err = cmp.Or(err, a.walkNode(tree, nil, false)); err != nil {
				return err
			}
		}
	}
	for name := range used {
		if c.readsTarget() && !c.mayBeColumn(a.plan, statement, name) {
			return fault.Unsupported("a write can use neither rowid nor a whole row, and %q is not a column; name the columns", name)
		}
	}
	return nil
}

// mayBeColumn tells a column from rowid and from the target's whole row. Those two would be of the
// hidden table, so they would not match what a query in the same statement sees.
func (c *change) mayBeColumn(plan *Plan, statement sqltext.Statement, name string) bool {
	for i := c.head.Len() + 3; i < statement.Len(); i++ {
		if statement.Is(i-1, "AS") && schema.Fold(statement.Unquoted(i)) == name {
			return true
		}
	}
	return slices.ContainsFunc(plan.Catalog.Tables, func(table *schema.Table) bool {
		_, has := table.ColumnIndex([]byte(name))
		return has && (table == c.table || slices.Contains(plan.Tables, table.ID))
	})
}

// cut finds the target and the clauses among the tokens.
func (c *change) cut(catalog *schema.Catalog, statement sqltext.Statement, verbAt int) error {
	at := verbAt + 1
	c.ignoresConflicts = statement.Is(at, "OR", "IGNORE")
	for _, words := range [][]string{{"OR", "IGNORE"}, {"OR", "REPLACE"}, {"INTO"}, {"FROM"}, {"TABLE"}} {
		at = statement.Skip(at, words...)
	}
	path, next := statement.Name(at)
	var err error
	if c.table, err = findTable(catalog, path); err != nil {
		return err
	}
	c.with, c.head, c.name = statement.Slice(0, verbAt), statement.Slice(0, at), c.table.Name
	bareAlias := (c.verb == sqltext.Update || c.verb == sqltext.Delete) && !statement.IsAny(next, "SET", "USING", "WHERE", "RETURNING")
	if statement.Is(next, "AS") || bareAlias && next < statement.Len() {
		next = statement.Skip(next, "AS")
		c.name, next = statement.Unquoted(next), next+1
	}
	next = min(next, statement.Len())
	end := statement.Find(verbAt, "RETURNING")
	conflict := min(statement.Find(verbAt, "ON", "CONFLICT"), end)
	c.body, c.onConflict, c.returning = statement.Slice(next, max(next, conflict)), statement.Slice(conflict, end), statement.From(end+1)
	if c.verb == sqltext.Insert && c.with.Len() == 0 {
		c.values = cutValues(c.body)
	}
	if c.verb == sqltext.Truncate && next < statement.Len() {
		return fault.Bad(fault.StateSyntax, "TRUNCATE takes the name of one table and nothing else")
	}
	if c.meetsConflicts() && !c.table.Keyed() {
		return fault.Bad(fault.StateBadStatement, "ON CONFLICT needs a primary key, and table %q has none", c.table.Name)
	}
	return nil
}

// checkTokens refuses what would let a statement reach out of the text that tarn puts around it.
func checkTokens(statement sqltext.Statement) error {
	depth := 0
	for i, token := range statement.Tokens {
		if kind := token.Kind; kind != sqltext.Symbol && kind != sqltext.Number && len(statement.Token(i)) <= len(schema.RowIDColumn)+2 &&
			strings.EqualFold(statement.Unquoted(i), schema.RowIDColumn) && (kind != sqltext.String || statement.IsAny(i-1, "SET", ".")) {
			return fault.Bad(fault.StateUndefinedColumn, "the name %s is reserved", schema.RowIDColumn)
		}
		if statement.IsAny(i, "(", "[", "{") {
			depth++
		} else if statement.IsAny(i, ")", "]", "}") {
			depth--
		}
		if depth < 0 {
			break
		}
	}
	if depth != 0 {
		return fault.Bad(fault.StateSyntax, "the brackets of the statement do not match")
	}
	return nil
}

// findTable finds the table that a statement changes.
func findTable(catalog *schema.Catalog, path []string) (*schema.Table, error) {
	if len(path) == 0 {
		return nil, fault.Bad(fault.StateSyntax, "syntax error: the name of a table is missing")
	}
	name, isUsers := userName(path)
	if table := catalog.Table(name); isUsers && table != nil {
		return table, table.CheckWritable()
	}
	if isUsers && catalog.View(name) != nil {
		return nil, fault.Bad(fault.StateBadStatement, "%q is a view, not a table", name)
	}
	return nil, errNoTable(catalog, strings.Join(path, "."))
}

func (c *change) readTree(write Node) error {
	setsKey := func(assignments Node) bool {
		return slices.ContainsFunc(assignments.Texts("columns"), func(name string) bool {
			position, found := c.table.ColumnIndex([]byte(name))
			return found && slices.Contains(c.table.Key, position)
		})
	}
	c.setsKey = setsKey(write.Child("set_info"))
	conflict := write.Child("on_conflict_info").Child("set_info")
	for i, name := range conflict.Texts("columns") {
		// Setting a key column to what it is, as many ORMs do, changes nothing.
		source := conflict.Children("expressions")[i].Texts("column_names")
		if setsKey(Node{"columns": []any{name}}) && (len(source) == 0 || !strings.EqualFold(source[len(source)-1], name)) {
			return fault.Unsupported("ON CONFLICT cannot change %q, a column of the key; use UPDATE", name)
		}
	}
	return nil
}
