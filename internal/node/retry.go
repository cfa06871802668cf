package node

import (
	"context"
	"errors"
	"fmt"

	"tarn/internal/store/attach"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// maxRetries bounds how often a statement starts over because the catalog changed under it.
const maxRetries = 100

func retrying(attempt func() error) (err error) {
	for range maxRetries {
		if err = attempt(); errors.Is(err, instance.ErrReopened) {
			return attempt()
		}
		if !errors.Is(err, instance.ErrRetry) {
			return err
		}
	}
	return err
}

// maxRefreshes bounds how often a statement starts over because attached files changed under it.
const maxRefreshes = 3

// refreshing is retrying, which also refreshes an attached table whose files have moved on.
func refreshing(ctx context.Context, attached *attach.Manager, attempt func() error) error {
	for refreshes := 0; ; refreshes++ {
		err := retrying(attempt)
		changed, hasChanged := errors.AsType[*replica.FilesChanged](err)
		if !hasChanged || refreshes == maxRefreshes {
			return err
		}
		if failure := attached.Recheck(ctx, changed.Table); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if failure != nil {
			return fmt.Errorf("%w. A refresh failed: %s", err, failure.Error())
		}
	}
}
