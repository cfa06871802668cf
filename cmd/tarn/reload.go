package main

import (
	"context"
	"log/slog"
	"os"

	"tarn/serve"
)

// reloadOn reads the tokens and the certificate again at each signal, until ctx ends. If any of
// them cannot be read, all stay as they were.
func (f *accessFlags) reloadOn(ctx context.Context, signals <-chan os.Signal, http *serve.Server, postgres postgresDoor, logger *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		access, secure, err := f.read()
		if err != nil {
			logger.Error("the tokens and the certificate could not be read again, so the old ones still count", "cause", err)
			continue
		}
		http.SetAccess(access, secure)
		if postgres.server != nil {
			postgres.server.SetAccess(access.Tokens, secure)
		}
		logger.Info("read the tokens and the certificate again")
	}
}
