package loadgen

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrTableExists means that the server has a table kv, and Config.ReplaceTable is not set.
var ErrTableExists = errors.New("the server already has a table named kv")

// makeRoom makes sure that the server has no table kv.
func (s *server) makeRoom(ctx context.Context, replace bool) error {
	var tables []struct {
		Name string `json:"name"`
	}
	if err := s.callJSON(ctx, "/tables", "", &tables); err != nil {
		return err
	}
	for _, table := range tables {
		if !strings.EqualFold(table.Name, "kv") {
			continue
		}
		if !replace {
			return ErrTableExists
		}
		_, err := s.execute(ctx, "DROP TABLE kv")
		return err
	}
	return nil
}

// load creates kv, fills it and moves it into the lake. It returns the commit that added the rows.
func (s *server) load(ctx context.Context, keys int) (commit int64, err error) {
	if _, err := s.execute(ctx, createTableSQL); err != nil {
		return 0, err
	}
	inserted, err := s.execute(ctx, insertRowsSQL(keys))
	if err != nil {
		return 0, err
	}
	if inserted.Rows != keys {
		return 0, fmt.Errorf("the INSERT of %d rows reported %d", keys, inserted.Rows)
	}
	return inserted.Commit, s.checkpoint(ctx)
}

func (s *server) checkpoint(ctx context.Context) error {
	_, err := s.execute(ctx, "CHECKPOINT")
	return err
}

// settle empties the tail, and waits up to limit for the background work to end.
func (s *server) settle(ctx context.Context, limit time.Duration) error {
	if err := s.checkpoint(ctx); err != nil {
		return err
	}
	return s.awaitQuiet(ctx, limit)
}
