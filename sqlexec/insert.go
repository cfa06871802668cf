package sqlexec

import (
	"fmt"
	"strings"

	"tarn/internal/row"
	"tarn/internal/schema"
)

// insert lets DuckDB work out the rows in an empty table, so casts and defaults are its business.
func (t *trial) insert(c *change, into *target, readLater bool, sink Sink) error {
	name, incoming := schema.Quote(c.name), hidden(c.table, newSuffix)
	if err := t.session.Run(t.ctx, fmt.Sprintf("%s INSERT INTO %s AS %s %s", c.with, incoming, name, c.body), t.params); err != nil {
		return err
	}
	if c.meetsConflicts() {
		if err := t.settleConflicts(c); err != nil {
			return err
		}
	}
	if c.returning.Len() > 0 {
		if err := t.session.stream(t.ctx, fmt.Sprintf("%s SELECT %s FROM %s AS %s", c.with, c.returning, incoming, name), t.params, sink); err != nil {
			return err
		}
	}
	visit := func([]byte) error { return nil }
	if !readLater {
		if err := t.collect(into); err != nil {
			return err
		}
		visit = into.put
	}
	err := t.session.Each(t.ctx, "FROM "+incoming, nil, func(fields []byte) error {
		t.written.Rows++
		t.written.Inserted++
		return visit(fields)
	})
	if err == nil && readLater {
		err = t.showInserted(into)
	}
	if err != nil || len(t.changes) == 1 {
		return err
	}
	return t.session.Run(t.ctx, "DELETE FROM "+incoming, nil)
}

func sameKey(table *schema.Table, left, right string) string {
	var equalities []string
	for _, name := range table.KeyNames() {
		equalities = append(equalities, fmt.Sprintf("%[1]s.%[3]s = %[2]s.%[3]s", left, right, schema.Quote(name)))
	}
	return strings.Join(equalities, " AND ")
}

// settleConflicts replaces the incoming rows by those that ON CONFLICT writes. It runs the user's
// clause on a table with a real key, which holds the stored rows that the incoming ones meet.
func (t *trial) settleConflicts(c *change) error {
	incoming, keyed, clause := hidden(c.table, newSuffix), hidden(c.table, keyedSuffix), "ON CONFLICT DO NOTHING"
	if set := c.onConflict.Find(0, "DO", "UPDATE", "SET") + 3; set < c.onConflict.Len() {
		clause = fmt.Sprintf("%s %s = 0, %s", c.onConflict.Slice(0, set), rowID, c.onConflict.From(set))
	} else if c.onConflict.Len() > 0 {
		clause = c.onConflict.String()
	}
	for _, statement := range []string{
		fmt.Sprintf("INSERT INTO %s SELECT s.* REPLACE (1 AS %s) FROM %s s SEMI JOIN %s n ON %s", keyed, rowID, hidden(c.table, ""), incoming, sameKey(c.table, "s", "n")),
		fmt.Sprintf("%s INSERT INTO %s AS %s SELECT *, 0 FROM %s %s", c.with, keyed, schema.Quote(c.name), incoming, clause),
		"DELETE FROM " + incoming,
		fmt.Sprintf("INSERT INTO %s SELECT * EXCLUDE (%s) FROM %s WHERE %[2]s = 0", incoming, rowID, keyed),
		"DELETE FROM " + keyed,
	} {
		if err := t.session.Run(t.ctx, statement, t.params); err != nil {
			return err
		}
	}
	return nil
}

// showInserted puts the incoming rows in the table's copy, for later statements to see.
func (t *trial) showInserted(into *target) error {
	rows, incoming := hidden(into.table, ""), hidden(into.table, newSuffix)
	into.pending = true
	if !into.table.Keyed() {
		return t.session.Run(t.ctx, "INSERT INTO "+rows+" SELECT *, 0 FROM "+incoming, nil)
	}
	err := t.session.Each(t.ctx, fmt.Sprintf("DELETE FROM %s s USING %s n WHERE %s RETURNING s.%s", rows, incoming, sameKey(into.table, "s", "n"), rowID), nil, func(fields []byte) error {
		into.end(row.At(fields, 0))
		return nil
	})
	if err != nil {
		return err
	}
	order := rowID + " DESC"
	if position := into.table.Position(into.table.Options.VersionColumn); position >= 0 {
		order = schema.Quote(into.table.Columns[position].Name) + " DESC, " + order
	}
	return t.session.Run(t.ctx, fmt.Sprintf(
		"INSERT INTO %s SELECT * EXCLUDE (%s), 0 FROM (SELECT *, row_number() OVER () AS %[2]s FROM %s) QUALIFY row_number() OVER (PARTITION BY %s ORDER BY %s) = 1",
		rows, rowID, incoming, quoteAll(into.table.KeyNames()), order), nil)
}
