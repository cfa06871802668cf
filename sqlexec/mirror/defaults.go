package mirror

import (
	"context"
	"fmt"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/instance"
)

// maxDefaultBatch is how many values of one default are worked out at once.
const maxDefaultBatch = 4096

// supply holds the values of a default that are yet to be used, and how many were worked out last.
type supply struct {
	fields []byte
	batch  int
}

// DefaultQuery spells the query of a column's default.
func DefaultQuery(column *schema.Column) string {
	return "SELECT CAST((" + column.Default + ") AS " + column.Type.String() + ")"
}

// Defaults gives one write, in its time zone, the next field for the column at a position, whose default is
// not a constant. A default that only reads the clock has the same value for all the write's rows.
func (m *Mirror) Defaults(ctx context.Context, table *schema.Table, zone string) func(position int) ([]byte, error) {
	var supplies []supply
	return func(position int) ([]byte, error) {
		if supplies == nil {
			supplies = make([]supply, len(table.Columns))
		}
		column, next := &table.Columns[position], &supplies[position]
		if len(next.fields) == 0 {
			next.batch = min(8*next.batch+1, maxDefaultBatch)
			query := fmt.Sprintf("%s FROM range(%d)", DefaultQuery(column), next.batch)
			err := m.holder.WithSession(zone, func(s *instance.Session) error {
				return s.Each(ctx, query, nil, func(field []byte) error {
					next.fields = append(next.fields, field...)
					return nil
				})
			})
			if err != nil {
				return nil, err
			}
		}
		_, rest := row.Next(next.fields)
		field := next.fields[:len(next.fields)-len(rest)]
		if column.DefaultVaries {
			next.fields = rest
		}
		return field, nil
	}
}
