package sqlexec

import (
	"context"
	"errors"
	"fmt"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// Expire deletes the rows that have outlived their table's ttl, with one ordinary commit a table.
func (e *Executor) Expire(ctx context.Context) (failures error) {
	catalog := e.store.Head().Catalog
	for _, table := range catalog.Tables {
		if table.Options.TTLColumn == 0 || e.store.Follows() {
			continue
		}
		if err := e.expire(ctx, catalog, table); err != nil && !errors.Is(err, ErrRetry) {
			failures = errors.Join(failures, fmt.Errorf("expire rows of table %q: %w", table.Name, err))
		}
	}
	return failures
}

// expire looks before it deletes, because a DELETE holds up the table's writers.
func (e *Executor) expire(ctx context.Context, catalog *schema.Catalog, table *schema.Table) error {
	column := table.Columns[table.Position(table.Options.TTLColumn)]
	// The limit takes the column's type, since not every DATE has a timestamp. A DATE counts from
	// its start.
	expired := fmt.Sprintf("FROM %s WHERE %s <= (now() - %s::INTERVAL)::%s",
		schema.Quote(table.Name), schema.Quote(column.Name), sqltext.Quote(table.Options.TTL), column.Type)
	var found []byte
	_, err := e.inReplica(ctx, catalog, []schema.TableID{table.ID}, "", readOnly, func(s *session) (err error) {
		found, err = s.Row(ctx, "SELECT 1 "+expired+" LIMIT 1", nil)
		return err
	})
	if err != nil || found == nil {
		return err
	}
	statement, err := sqltext.Lex(nil, []byte("DELETE "+expired))
	if err == nil {
		_, err = e.write(ctx, catalog, Transaction{Statements: []sqltext.Statement{statement}})
	}
	return err
}
