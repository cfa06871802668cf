package loadgen

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

// profileTarget asks for a short piece, because a profile's length is fixed when it starts.
const profileTarget = "/debug/pprof/profile?seconds=2"

// profiled saves the server's processor profile while work runs, as NAME.01.pprof and so on.
func (b *bench) profiled(ctx context.Context, name string, work func(context.Context) error) error {
	if b.config.ProfileDir == "" {
		return work(ctx)
	}
	var finished atomic.Bool
	saved := make(chan error, 1)
	go func() { saved <- b.savePieces(ctx, name, &finished) }()
	err := work(ctx)
	finished.Store(true)
	return errors.Join(err, <-saved)
}

func (b *bench) savePieces(ctx context.Context, name string, finished *atomic.Bool) error {
	dir := b.config.ProfileDir
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	path := func(piece int) string { return filepath.Join(dir, fmt.Sprintf("%s.%02d.pprof", name, piece)) }
	// The pieces of an earlier run would be read as part of this one.
	for piece := 1; os.Remove(path(piece)) == nil; {
		piece++
	}
	for piece := 1; !finished.Load(); {
		profile, err := b.server.call(ctx, profileTarget, "")
		var unreachable *url.Error
		switch {
		case err == nil:
			err = os.WriteFile(path(piece), profile, 0o644)
			piece++
		case errors.As(err, &unreachable) || piece > 1: // the workload may be restarting the server
			err = pause(ctx, 100*time.Millisecond)
		}
		if err != nil {
			return fmt.Errorf("save a profile: %w", err)
		}
	}
	return nil
}
