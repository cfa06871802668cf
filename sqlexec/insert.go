package sqlexec

import (
	"context"
	"fmt"
	"strings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// insert lets DuckDB work out the rows in an empty table, so casts and defaults are its business.
func (t *trial) insert(c *change, into *target, readLater bool, sink Sink) error {
	if !readLater && !c.meetsConflicts() && c.returning.Len() == 0 {
		return t.insertUnseen(c, into)
	}
	if c.values == nil {
		if err := t.stage(c, c.body.String()); err != nil {
			return err
		}
	}
	for i := 0; c.values != nil && i < len(c.values.pieces); i++ {
		if err := t.stage(c, c.values.source(i)); err != nil {
			return err
		}
	}
	if c.meetsConflicts() {
		if err := t.settleConflicts(c); err != nil {
			return err
		}
	}
	if err := t.dropLate(c.table); err != nil {
		return err
	}
	if c.returning.Len() > 0 {
		query := fmt.Sprintf("%s SELECT %s FROM %s AS %s", c.with, c.returning, hidden(c.table, newSuffix), schema.Quote(c.name))
		if err := t.session.stream(t.ctx, query, t.params, sink); err != nil {
			return err
		}
	}
	if readLater {
		if err := t.showInserted(into); err != nil {
			return err
		}
		return t.unstage(c.table, func([]byte) error { return nil })
	}
	if err := t.collect(into); err != nil {
		return err
	}
	return t.unstage(c.table, into.put)
}

// insertUnseen hands the batch rows that nothing else in the transaction looks at.
func (t *trial) insertUnseen(c *change, into *target) error {
	if err := t.collect(into); err != nil {
		return err
	}
	pass := func(source string) error {
		if err := t.stage(c, source); err != nil {
			return err
		}
		return t.unstage(c.table, into.put)
	}
	if c.values == nil {
		return pass(c.body.String())
	}
	literals := newLiteralRows(c.table, c.values.head)
	for i, piece := range c.values.pieces {
		var rows [][]byte
		if literals != nil && t.zone == "" {
			rows = literals.read(piece)
		}
		err := context.Cause(t.ctx)
		if rows == nil {
			err = pass(c.values.source(i))
		}
		for j := 0; j < len(rows) && err == nil; j++ {
			t.countInserted()
			err = into.put(rows[j])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) countInserted() {
	t.written.Rows++
	t.written.Inserted++
}

// stage adds the rows of source to the incoming ones.
func (t *trial) stage(c *change, source string) error {
	return t.session.Run(t.ctx, fmt.Sprintf("%s INSERT INTO %s AS %s %s", c.with, hidden(c.table, newSuffix), schema.Quote(c.name), source), t.params)
}

// unstage counts and visits the incoming rows, and removes them if more can follow.
func (t *trial) unstage(table *schema.Table, visit func(fields []byte) error) error {
	incoming := hidden(table, newSuffix)
	err := t.session.Each(t.ctx, "FROM "+incoming, nil, func(fields []byte) error {
		t.countInserted()
		return visit(fields)
	})
	if only := t.changes[0]; err != nil || len(t.changes) == 1 && (only.values == nil || len(only.values.pieces) == 1) {
		return err
	}
	return t.session.Run(t.ctx, "DELETE FROM "+incoming, nil)
}

// dropLate removes the incoming rows whose key holds a later version, before anything sees them.
func (t *trial) dropLate(table *schema.Table) error {
	position := table.Position(table.Options.VersionColumn)
	if position < 0 {
		return nil
	}
	return t.session.Run(t.ctx, fmt.Sprintf("DELETE FROM %s n USING %s s WHERE %s AND n.%[4]s < s.%[4]s",
		hidden(table, newSuffix), hidden(table, ""), sameKey(table, "s", "n"), schema.Quote(table.Columns[position].Name)), nil)
}

// lastPerKey selects the incoming row that wins for each key.
func lastPerKey(table *schema.Table) string {
	order := rowID + " DESC"
	if position := table.Position(table.Options.VersionColumn); position >= 0 {
		order = schema.Quote(table.Columns[position].Name) + " DESC, " + order
	}
	return fmt.Sprintf("SELECT * EXCLUDE (%s), 0 FROM (SELECT *, row_number() OVER () AS %[1]s FROM %s) QUALIFY row_number() OVER (PARTITION BY %s ORDER BY %s) = 1",
		rowID, hidden(table, newSuffix), quoteAll(table.KeyNames()), order)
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
	source := "SELECT *, 0 FROM " + incoming
	if set := c.onConflict.Find(0, "DO", "UPDATE", "SET") + 3; set < c.onConflict.Len() {
		source, clause = "FROM ("+lastPerKey(c.table)+")", fmt.Sprintf("%s %s = 0, %s", c.onConflict.Slice(0, set), rowID, c.onConflict.From(set))
	} else if c.onConflict.Len() > 0 {
		clause = c.onConflict.String()
	}
	for _, statement := range []string{
		fmt.Sprintf("INSERT INTO %s SELECT s.* REPLACE (1 AS %s) FROM %s s SEMI JOIN %s n ON %s", keyed, rowID, hidden(c.table, ""), incoming, sameKey(c.table, "s", "n")),
		fmt.Sprintf("%s INSERT INTO %s AS %s %s %s", c.with, keyed, schema.Quote(c.name), source, clause),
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
	return t.session.Run(t.ctx, "INSERT INTO "+rows+" "+lastPerKey(into.table), nil)
}
