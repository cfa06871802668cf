package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/cmd/tarn/client"
	"tarn/internal/query"
	"tarn/internal/store"
	"tarn/sqlexec"
)

type checkCommand struct {
	Data   string       `placeholder:"DIR" help:"Check the directory of a stopped server, in place of a running one."`
	Remote client.Check `embed:""`
}

func (checkCommand) Help() string {
	return `Examples:

  tarn check
  tarn check --data /var/lib/tarn`
}

func (c *checkCommand) Run() error {
	if c.Data == "" {
		return c.Remote.Run()
	}
	// Opening a store would create one.
	_, lakeErr := os.Stat(filepath.Join(c.Data, "lake"))
	if _, logErr := os.Stat(filepath.Join(c.Data, "log")); lakeErr != nil && logErr != nil {
		return fmt.Errorf("%s is not a data directory of tarn: %w", c.Data, lakeErr)
	}
	location, err := store.LakeLocation(vfs.Default, c.Data)
	if err != nil {
		return err
	}
	openLake, err := (&lakeFlags{location, defaultFileCacheGB}).opener()
	if err != nil {
		return err
	}
	memory, logger := divideMemory(0), slog.New(slog.NewTextHandler(os.Stderr, nil))
	data, err := store.Open(store.Config{FS: vfs.Default, Dir: c.Data, Lake: openLake, IndexBytes: memory.index, SortBytes: int(memory.sort), Logger: logger})
	if err != nil {
		return err
	}
	executor, err := sqlexec.Open(sqlexec.Config{Store: data, MemoryBytes: memory.executor, Logger: logger})
	if err != nil {
		return errors.Join(err, data.Close())
	}
	report, err := query.Check(context.Background(), data, executor)
	if err == nil {
		err = client.PrintReport(report)
	}
	executor.Close()
	return errors.Join(err, data.Close())
}

type restoreCommand struct {
	File string `arg:"" help:"The archive that tarn backup wrote, or - for standard input."`
	Data string `default:"./tarn-data" env:"TARN_DATA" placeholder:"DIR" help:"The data directory to make (${default}). It must be missing or empty."`
}

func (restoreCommand) Help() string {
	return `Examples:

  tarn restore tarn.tar --data /var/lib/tarn
  zstd -dc tarn.tar.zst | tarn restore - --data /var/lib/tarn`
}

func (c *restoreCommand) Run() (err error) {
	archive := os.Stdin
	if c.File != "-" {
		if archive, err = os.Open(c.File); err != nil {
			return err
		}
	}
	inventory, err := store.Restore(context.Background(), vfs.Default, c.Data, archive)
	if err == nil {
		_, err = fmt.Printf("Restored commit %d into %s.\n", inventory.Commit, c.Data)
	}
	return errors.Join(err, archive.Close())
}
