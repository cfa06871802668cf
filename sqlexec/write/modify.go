package write

import (
	"context"
	"fmt"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// modify runs an UPDATE, DELETE or TRUNCATE on the table's copy itself.
func (t *trial) modify(c *analyze.Change, into *target, sink instance.Sink) error {
	name := schema.Quote(c.Name)
	head, body, own := c.Head.String(), c.Body.String(), name+"."+rowID
	deletesByKey := c.Verb != sqltext.Update && c.Table.Keyed()
	switch c.Verb {
	case sqltext.Update:
		body, into.pending = fmt.Sprintf("SET %s = -abs(%s), %s", rowID, own, c.Body.From(1)), true
	case sqltext.Truncate:
		head = "DELETE FROM"
	}
	ownColumns := 1
	if deletesByKey {
		for _, column := range c.Table.Columns {
			own += ", " + name + "." + schema.Quote(column.Name)
		}
		ownColumns += len(c.Table.Columns)
	}
	if c.Returning.Len() > 0 {
		own += ", " + c.Returning.String()
	}
	rows, err := t.session.Query(t.ctx, fmt.Sprintf("%s %s AS %s %s\nRETURNING %s", head, replica.Copy(c.Table), name, body, own), t.settings.Params)
	if err != nil {
		return err
	}
	err = t.drainModified(rows, ownColumns, into, sink)
	rows.Close()
	if err != nil || !c.SetsKey {
		return err
	}
	// A moved row that came late to its new key would be lost, were it skipped.
	into.rekeyed, into.observed = true, true
	key, err := repeatedKey(t.ctx, t.session, c.Table, replica.Copy(c.Table))
	if key != nil {
		return fault.Bad(fault.StateConstraint, "the UPDATE would give two rows of table %q the key %s = %s",
			c.Table.Name, strings.Join(c.Table.KeyNames(), ", "), fault.Excerpt(key))
	}
	return err
}

// drainModified splits each row into the columns that tarn asked for and those that the user did.
func (t *trial) drainModified(rows *duck.Rows, ownColumns int, into *target, sink instance.Sink) error {
	var shown []schema.Field
	for _, column := range rows.Columns[ownColumns:] {
		if column.Name != rowID {
			shown = append(shown, column)
		}
	}
	writer, err := sink(shown)
	if err != nil {
		return err
	}
	var values [][]byte
	var fields []byte
	err = rows.Each(func(returned []byte) error {
		t.written.Rows++
		values = row.Split(values[:0], returned)
		into.end(values[0])
		if ownColumns > 1 {
			fields = appendValues(fields[:0], values[1:ownColumns])
			if err := into.batch.Delete(fields); err != nil {
				return err
			}
		}
		fields = fields[:0]
		for i := ownColumns; i < len(values); i++ {
			if rows.Columns[i].Name != rowID {
				fields = row.AppendValue(fields, values[i])
			}
		}
		return writer.Write(fields)
	})
	if err != nil {
		return err
	}
	return writer.Close()
}

// repeatedKey returns a key that two rows of a relation have, as text, or nil.
func repeatedKey(ctx context.Context, s *instance.Session, table *schema.Table, relation string) ([]byte, error) {
	const query = "SELECT concat_ws(', ', %s) FROM %s GROUP BY %[1]s HAVING count(*) > 1 LIMIT 1"
	found, err := s.Row(ctx, fmt.Sprintf(query, instance.QuoteAll(table.KeyNames()), relation), nil)
	if found == nil {
		return nil, err
	}
	return row.At(found, 0), nil
}
