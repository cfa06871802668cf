package sqlexec

import (
	"context"
	"slices"
	"strings"

	"tarn/internal/fault"
	"tarn/internal/schema"
	"tarn/internal/sqltext"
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
	// ignoresConflicts is INSERT OR IGNORE, and setsKey an UPDATE of a column of the key.
	ignoresConflicts, setsKey bool
}

func (c *change) meetsConflicts() bool { return c.ignoresConflicts || c.onConflict.Len() > 0 }

// readsTarget reports whether the outcome depends on the rows that the target has.
func (c *change) readsTarget() bool {
	return c.table != nil && (c.verb != sqltext.Insert || c.meetsConflicts())
}

func (c *change) reads(table *schema.Table) bool {
	return slices.Contains(c.plan.Tables, table.ID) || c.table == table && c.readsTarget()
}

// emptiesTable reports whether the statement deletes every row and says nothing of them.
func (c *change) emptiesTable() bool {
	return (c.verb == sqltext.Truncate || c.verb == sqltext.Delete) && c.body.Len() == 0 && c.returning.Len() == 0
}

func (e *Executor) analyseChange(ctx context.Context, catalog *schema.Catalog, statement sqltext.Statement) (c *change, err error) {
	verb, at := statement.Verb()
	c = &change{verb: verb, body: statement}
	if verb == sqltext.Query {
		c.plan, err = e.Analyze(ctx, catalog, statement)
		return c, err
	}
	c.plan, err = e.analyse(ctx, catalog, func(a *analysis) error {
		cutErr := c.cut(catalog, statement, at)
		if verb == sqltext.Truncate {
			return cutErr
		}
		// Only a query can be serialised, but a query can hold a write.
		const opening = "WITH w AS ("
		tree, err := a.session.parse(ctx, opening+parseable(withoutPlainRows(statement, at))+"\n) SELECT 1", len(opening))
		if err != nil {
			return err
		}
		if cutErr != nil {
			return cutErr
		}
		write := tree.Child("cte_map").Children("map")[0].Child("value").Child("query_node")
		if err := c.readTree(write); err != nil {
			return err
		}
		return a.walkNode(write, nil, true)
	})
	if err == nil && c.plan.onCatalog {
		err = fault.Unsupported("a write cannot read the catalog")
	}
	return c, err
}

// withoutPlainRows leaves out the rows of a long INSERT … VALUES if they hold nothing but literals.
// The gate has nothing to find in them, and their parse tree would be many times their size.
func withoutPlainRows(statement sqltext.Statement, verbAt int) sqltext.Statement {
	values := statement.Find(verbAt, "VALUES")
	if !statement.Is(verbAt, "INSERT") || !statement.Is(values+1, "(") {
		return statement
	}
	firstEnd := statement.Closing(values + 1)
	for i := firstEnd + 1; i < statement.Len(); i++ {
		if kind := statement.Kind(i); (kind < sqltext.Number || kind > sqltext.Parameter) && !statement.IsAny(i, ",", "(", ")", "-", "NULL", "TRUE", "FALSE") {
			return statement
		}
	}
	return statement.Slice(0, min(firstEnd+1, statement.Len()))
}

// cut finds the target and the clauses among the tokens.
func (c *change) cut(catalog *schema.Catalog, statement sqltext.Statement, verbAt int) error {
	if err := checkTokens(statement); err != nil {
		return err
	}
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

func findTable(catalog *schema.Catalog, path []string) (*schema.Table, error) {
	if len(path) == 0 {
		return nil, fault.Bad(fault.StateSyntax, "syntax error: the name of a table is missing")
	}
	name, isUsers := userName(path)
	if table := catalog.Table(name); isUsers && table != nil {
		return table, nil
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
