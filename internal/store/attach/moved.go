package attach

import (
	"errors"
	"log/slog"

	"tarn/internal/store"
	"tarn/sqlexec"
)

// Deprecated: use Start, with a FileReader.
func Open(config Config, data *store.Store, executor *sqlexec.Executor, logger *slog.Logger) *Manager {
	return Start(config, data, executorReader{executor}, logger)
}

type executorReader struct{ *sqlexec.Executor }

func (executorReader) Transient(err error) bool {
	return errors.As(err, new(*sqlexec.FilesChanged)) || errors.Is(err, sqlexec.ErrReopened)
}
