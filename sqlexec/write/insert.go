package write

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// insert lets DuckDB work out the rows in an empty table, so casts and defaults are its business.
func (t *trial) insert(c *analyze.Change, into *target, readLater bool, sink instance.Sink) error {
	if !readLater && !c.MeetsConflicts() && c.Returning.Len() == 0 {
		return t.insertUnseen(c, into)
	}
	if c.Values == nil {
		if err := t.stage(c, c.Body.String()); err != nil {
			return err
		}
	}
	for i := 0; c.Values != nil && i < len(c.Values.Pieces); i++ {
		if err := t.stage(c, c.Values.Source(i)); err != nil {
			return err
		}
	}
	if c.MeetsConflicts() {
		if err := t.resolveConflicts(c); err != nil {
			return err
		}
	}
	if err := t.dropLate(c.Table); err != nil {
		return err
	}
	if c.Returning.Len() > 0 {
		query := fmt.Sprintf("%s SELECT %s FROM %s AS %s", c.With, c.Returning, replica.Incoming(c.Table), schema.Quote(c.Name))
		if err := t.session.Stream(t.ctx, query, t.settings.Params, sink); err != nil {
			return err
		}
	}
	if readLater {
		if err := t.showInserted(into); err != nil {
			return err
		}
		return t.unstage(c.Table, func([]byte) error { return nil })
	}
	if err := t.collect(into); err != nil {
		return err
	}
	return t.unstage(c.Table, into.put)
}

// insertUnseen hands the batch rows that nothing else in the transaction looks at.
func (t *trial) insertUnseen(c *analyze.Change, into *target) error {
	if err := t.collect(into); err != nil {
		return err
	}
	pass := func(source string) error {
		if err := t.stage(c, source); err != nil {
			return err
		}
		return t.unstage(c.Table, into.put)
	}
	if c.Values == nil {
		return pass(c.Body.String())
	}
	head := valuesReader{Settings: t.settings, statement: c.Values.Head, reserved: t.writer.reserved, table: c.Table}
	head.readHead()
	for i, piece := range c.Values.Pieces {
		rows := head.readPiece(piece)
		err := context.Cause(t.ctx)
		if rows == nil {
			err = pass(c.Values.Source(i))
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

// load hands the batch the rows of a load, with the defaults of the step's time zone.
func (t *trial) load(rows Rows, into *target) error {
	if err := t.collect(into); err != nil {
		return err
	}
	computed := t.writer.mirror.Defaults(t.ctx, into.table, t.settings.Zone)
	var filled []byte
	return rows.Each(into.table, func(fields []byte, given []bool) (err error) {
		filled = filled[:0]
		for position := range given {
			_, rest := row.Next(fields)
			field := fields[:len(fields)-len(rest)]
			if !given[position] {
				field = constantDefault(&into.table.Columns[position])
			}
			if field == nil {
				if field, err = computed(position); err != nil {
					return fmt.Errorf("the default of column %q: %w", into.table.Columns[position].Name, err)
				}
			}
			filled, fields = append(filled, field...), rest
		}
		t.countInserted()
		return cmp.Or(t.ctx.Err(), into.put(filled))
	})
}

func (t *trial) countInserted() {
	t.written.Rows++
	t.written.Inserted++
}

// stage adds the rows of source to the incoming ones.
func (t *trial) stage(c *analyze.Change, source string) error {
	return t.session.Run(t.ctx, fmt.Sprintf("%s INSERT INTO %s AS %s %s", c.With, replica.Incoming(c.Table), schema.Quote(c.Name), source), t.settings.Params)
}

// unstage counts and visits the incoming rows, and removes them if more can follow.
func (t *trial) unstage(table *schema.Table, visit func(fields []byte) error) error {
	incoming := replica.Incoming(table)
	err := t.session.Each(t.ctx, "FROM "+incoming, nil, func(fields []byte) error {
		t.countInserted()
		return visit(fields)
	})
	if only := t.steps[0].change; err != nil || len(t.steps) == 1 && (only.Values == nil || len(only.Values.Pieces) == 1) {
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
		replica.Incoming(table), replica.Copy(table), sameKey(table, "s", "n"), schema.Quote(table.Columns[position].Name)), nil)
}

// lastPerKey selects the incoming row that wins for each key.
func lastPerKey(table *schema.Table) string {
	order := rowID + " DESC"
	if position := table.Position(table.Options.VersionColumn); position >= 0 {
		order = schema.Quote(table.Columns[position].Name) + " DESC, " + order
	}
	return fmt.Sprintf("SELECT * EXCLUDE (%s), 0 FROM (SELECT *, row_number() OVER () AS %[1]s FROM %s) QUALIFY row_number() OVER (PARTITION BY %s ORDER BY %s) = 1",
		rowID, replica.Incoming(table), instance.QuoteAll(table.KeyNames()), order)
}

func sameKey(table *schema.Table, left, right string) string {
	var equalities []string
	for _, name := range table.KeyNames() {
		equalities = append(equalities, fmt.Sprintf("%[1]s.%[3]s = %[2]s.%[3]s", left, right, schema.Quote(name)))
	}
	return strings.Join(equalities, " AND ")
}

// resolveConflicts replaces the incoming rows by those that ON CONFLICT writes. It runs the user's
// clause on a table with a real key, which holds the stored rows that the incoming ones meet.
func (t *trial) resolveConflicts(c *analyze.Change) error {
	incoming, keyed, clause := replica.Incoming(c.Table), replica.Keyed(c.Table), "ON CONFLICT DO NOTHING"
	source := "SELECT *, 0 FROM " + incoming
	if set := c.OnConflict.Find(0, "DO", "UPDATE", "SET") + 3; set < c.OnConflict.Len() {
		source, clause = "FROM ("+lastPerKey(c.Table)+")", fmt.Sprintf("%s %s = 0, %s", c.OnConflict.Slice(0, set), rowID, c.OnConflict.From(set))
	} else if c.OnConflict.Len() > 0 {
		clause = c.OnConflict.String()
	}
	for _, statement := range []string{
		fmt.Sprintf("INSERT INTO %s SELECT s.* REPLACE (1 AS %s) FROM %s s SEMI JOIN %s n ON %s", keyed, rowID, replica.Copy(c.Table), incoming, sameKey(c.Table, "s", "n")),
		fmt.Sprintf("%s INSERT INTO %s AS %s %s %s", c.With, keyed, schema.Quote(c.Name), source, clause),
		"DELETE FROM " + incoming,
		fmt.Sprintf("INSERT INTO %s SELECT * EXCLUDE (%s) FROM %s WHERE %[2]s = 0", incoming, rowID, keyed),
		"DELETE FROM " + keyed,
	} {
		if err := t.session.Run(t.ctx, statement, t.settings.Params); err != nil {
			return err
		}
	}
	return nil
}

// showInserted puts the incoming rows in the table's copy, for later statements to see.
func (t *trial) showInserted(into *target) error {
	rows, incoming := replica.Copy(into.table), replica.Incoming(into.table)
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
