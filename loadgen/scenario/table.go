package scenario

import (
	"context"
	"fmt"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
)

// A table's rows are a function of the row number i.
type table struct {
	name, columns, values string
	rows                  int64
	options               string // follows the columns
}

func likeKV(name string, keys int64) table { return table{name, kv.Columns, kv.ValuesSQL, keys, ""} }

// selectRows is a query for the values of the row numbers from one up to another.
func selectRows(values string, from, to int64) string {
	return fmt.Sprintf("SELECT %s FROM generate_series(%d, %d) t(i)", values, from, to-1)
}

func (t table) create(ctx context.Context, s *drive.Server) error {
	return s.Execute(ctx, fmt.Sprintf("CREATE TABLE %s (%s)%s", t.name, t.columns, t.options))
}

func (t table) fill(ctx context.Context, s *drive.Server) (commit int64, err error) {
	if t.rows == 0 {
		return 0, nil
	}
	var inserted drive.Outcome
	err = s.CallJSON(ctx, "/sql", "INSERT INTO "+t.name+" "+selectRows(t.values, 0, t.rows), &inserted)
	if err == nil && inserted.Rows != t.rows {
		err = fmt.Errorf("the INSERT of %d rows reported %d", t.rows, inserted.Rows)
	}
	return inserted.Commit, err
}

// vacate drops a table that an earlier run left, if that is allowed.
func (b *bench) vacate(ctx context.Context, name string) error {
	if !b.config.ReplaceTable {
		return nil
	}
	return b.server.Execute(ctx, "DROP TABLE IF EXISTS "+name)
}

// drop is tried even after an interruption, so that a running server is left as it was found.
func (b *bench) drop(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return b.server.Execute(ctx, "DROP TABLE "+name)
}
