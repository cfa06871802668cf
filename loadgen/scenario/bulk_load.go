package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/peer"
	"tarn/loadgen/report"
)

const bulkTable = "bench_bulk"

// bulkLoad times a keyed table from its creation to its first lookup. Each side reads the rows of
// kv from a file in its binary format.
func bulkLoad(ctx context.Context, t *trial) (err error) {
	keys := int64(t.config.Keys)
	parquetFile, copyFile := filepath.Join(t.config.Dir, "bulk.parquet"), filepath.Join(t.config.Dir, "bulk.copy")
	defer func() { err = errors.Join(err, os.RemoveAll(parquetFile), os.RemoveAll(copyFile)) }()
	if err := errors.Join(t.vacate(ctx, bulkTable), kv.WriteParquet(parquetFile, 0, keys)); err != nil {
		return err
	}
	var own, theirs report.Series
	loads := []func() error{func() error { return timeAppend(ctx, t.bench, parquetFile, keys, &own) }}
	if t.config.hasPeer(report.Postgres) {
		postgres, err := t.peers.Postgres(ctx)
		if err := errors.Join(err, peer.WriteCopy(copyFile, keys)); err != nil {
			return err
		}
		loads = append(loads, func() error { return postgres.TimeCopy(ctx, bulkTable, copyFile, keys, &theirs) })
	}
	for round := range repeats {
		for _, load := range drive.InTurn(round, loads...) {
			if err := load(); err != nil {
				return err
			}
		}
	}
	t.Record("tarn, from Parquet", report.Seconds, own...)
	if theirs != nil {
		t.Record("Postgres, by binary COPY", report.Seconds, theirs...)
		t.CompareRepeats(report.AtMost(1, "the time over Postgres COPY").With(report.Postgres), own, theirs)
	}
	return nil
}

func timeAppend(ctx context.Context, b *bench, path string, keys int64, times *report.Series) error {
	start := time.Now()
	if err := likeKV(bulkTable, 0).create(ctx, b.server); err != nil {
		return err
	}
	loaded, err := b.server.AppendFile(ctx, bulkTable, path)
	if err == nil && loaded.Rows != keys {
		err = fmt.Errorf("the load of %d rows reported %d", keys, loaded.Rows)
	}
	if err == nil {
		err = b.expectLoaded(ctx, bulkTable, keys-1)
	}
	*times = append(*times, time.Since(start).Seconds())
	if err := errors.Join(err, b.drop(bulkTable)); err != nil {
		return err
	}
	return b.server.Settle(ctx, quietBeforeWorkload)
}
