package drive

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"tarn/internal/base/wait"
)

// profileTarget asks for a short piece, because a profile's length is fixed when it starts.
const profileTarget = "/debug/pprof/profile?seconds=2"

// Profile runs work, and meanwhile saves the processor profile in dir, if that is set, as NAME.01.pprof and so on.
func (s *Server) Profile(ctx context.Context, dir, name string, work func() error) error {
	if dir == "" {
		return work()
	}
	var finished atomic.Bool
	saved := make(chan error, 1)
	go func() { saved <- s.savePieces(ctx, dir, name, &finished) }()
	err := work()
	finished.Store(true)
	return errors.Join(err, <-saved)
}

func (s *Server) savePieces(ctx context.Context, dir, name string, finished *atomic.Bool) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	path := func(piece int) string { return filepath.Join(dir, fmt.Sprintf("%s.%02d.pprof", name, piece)) }
	// The pieces of an earlier run would be read as part of this one.
	for piece := 1; os.Remove(path(piece)) == nil; {
		piece++
	}
	for piece := 1; !finished.Load(); {
		profile, err := s.Call(ctx, profileTarget, "")
		var unreachable *url.Error
		switch {
		case err == nil:
			err = os.WriteFile(path(piece), profile.Body, 0o644)
			piece++
		case errors.As(err, &unreachable) || piece > 1: // the workload may be restarting the server
			err = wait.For(ctx, 100*time.Millisecond)
		}
		if err != nil {
			return fmt.Errorf("save a profile: %w", err)
		}
	}
	return nil
}
