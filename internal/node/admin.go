package node

import (
	"context"
	"errors"

	"tarn/internal/store"
	"tarn/sqlexec"
)

// Check verifies all stored data, and that the index and the executor's copy agree with it.
func Check(ctx context.Context, data *store.Store, executor *sqlexec.Executor) (*store.Report, error) {
	report, err := data.Check(ctx)
	if err != nil {
		return nil, err
	}
	for _, table := range data.Head().Tables {
		err := sqlexec.ErrRetry
		for attempt := 0; attempt < maxRetries && errors.Is(err, sqlexec.ErrRetry); attempt++ {
			err = executor.Check(ctx, table.ID)
		}
		report.Note(err)
	}
	return report, ctx.Err()
}
