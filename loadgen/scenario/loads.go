package scenario

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"tarn/internal/base/wait"
	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/peer"
	"tarn/loadgen/report"
)

// startEmpty times a server from its start on an empty directory, and weighs it when it is idle.
func startEmpty(ctx context.Context, t *trial) error {
	starts, idle := make(report.Series, repeats), make(report.Series, repeats)
	for i := range repeats {
		b, err := startBench(ctx, t.config)
		if err != nil {
			return err
		}
		err = b.server.ExpectRow(ctx, "SELECT 1 AS one", `{"one":1}`)
		starts[i] = b.secondsUp()
		if err == nil {
			err = wait.For(ctx, t.config.Warmup)
		}
		if err == nil {
			idle[i], err = b.server.Metric(ctx, residentMemoryMetric)
		}
		if err := b.server.Close(err); err != nil {
			return err
		}
	}
	t.Record("from the start to the first SQL answer", report.Seconds, starts...)
	t.Record("resident memory when idle", report.Bytes, idle...)
	return nil
}

const bulkTable = "bench_bulk"

func keysInOrder(count int64) iter.Seq[int64] { return kv.KeyRange(0, count) }

// shuffledKeys has the same order in every run.
func shuffledKeys(count int64) iter.Seq[int64] {
	keys := slices.Collect(keysInOrder(count))
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return slices.Values(keys)
}

// bulkLoad times a keyed table from its creation to its first lookup. Each side reads the rows of
// kv, in the given order, from a file in its binary format.
func bulkLoad(order func(count int64) iter.Seq[int64]) measure {
	return func(ctx context.Context, t *trial) error { return measureBulkLoad(ctx, t, order(int64(t.config.Keys))) }
}

func measureBulkLoad(ctx context.Context, t *trial, order iter.Seq[int64]) error {
	const target = 0.6
	keys, parquetFile, copyFile := int64(t.config.Keys), t.tempPath("bulk.parquet"), t.tempPath("bulk.copy")
	if err := errors.Join(t.vacate(ctx, bulkTable), kv.WriteParquet(parquetFile, order)); err != nil {
		return err
	}
	var own, theirs, keyLast report.Series
	loads := []func() error{func() error { return timeAppend(ctx, t.bench, parquetFile, keys, &own) }}
	if t.config.hasPeer(report.Postgres) {
		postgres, err := t.peers.Postgres(ctx)
		if err := errors.Join(err, peer.WriteCopy(copyFile, order)); err != nil {
			return err
		}
		for _, times := range []*report.Series{&theirs, &keyLast} {
			c := peer.Copy{Table: bulkTable, Path: copyFile, Keys: keys, KeyLast: times == &keyLast}
			loads = append(loads, func() error { return postgres.TimeCopy(ctx, c, times) })
		}
	}
	if err := repeatInTurn(loads); err != nil {
		return err
	}
	t.Record("tarn, from Parquet", report.Seconds, own...)
	if theirs != nil {
		t.Record("Postgres, by binary COPY", report.Seconds, theirs...)
		t.Record("Postgres, adding its key last", report.Seconds, keyLast...)
		t.CompareRepeats(report.AtMost(target, "the time over Postgres COPY").With(report.Postgres), own, theirs)
		t.CompareRepeats(report.AtMost(0, "the time over Postgres adding its key last").With(report.Postgres), own, keyLast)
	}
	return nil
}

func repeatInTurn(loads []func() error) error {
	for round := range repeats {
		for _, load := range drive.InTurn(round, loads...) {
			if err := load(); err != nil {
				return err
			}
		}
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

const attachedTable = "bench_attached"

// A parquetDir is a directory of files that hold the first keys of kv.
type parquetDir struct {
	path  string
	files int
	keys  int64
}

func newParquetDir(c Config, files int, rowsEach int64) (*parquetDir, error) {
	path, err := os.MkdirTemp(c.attachDir(), "table-")
	d := &parquetDir{path: path}
	for err == nil && d.files < files {
		err = d.addFile(rowsEach)
	}
	return d, err
}

func (d *parquetDir) addFile(rows int64) error {
	d.files++
	d.keys += rows
	path := filepath.Join(d.path, fmt.Sprintf("part-%05d.parquet", d.files))
	return kv.WriteParquet(path, kv.KeyRange(d.keys-rows, d.keys))
}

// attach returns when the server has indexed the directory.
func (d *parquetDir) attach(ctx context.Context, b *bench) error {
	body, err := json.Marshal(map[string]any{"path": d.path, "key": []string{"id"}})
	if err != nil {
		return err
	}
	attached, err := b.server.Post(ctx, "/attach/"+attachedTable, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if attached.Rows != d.keys {
		return fmt.Errorf("attaching %d rows reported %d", d.keys, attached.Rows)
	}
	return b.expectLoaded(ctx, attachedTable, d.keys-1)
}

// attached compares lookups in attached files with those in kv, and a refresh with the first indexing.
func attached(ctx context.Context, t *trial) error {
	const files, smallFileRows, lookupTarget, refreshTarget = 8, 1000, 0.95, 0.05
	d, err := newParquetDir(t.config, files, int64(t.config.Keys/files))
	if err != nil {
		return err
	}
	var indexing, refreshes report.Series
	if err := indexing.Time(func() error { return d.attach(ctx, t.bench) }); err != nil {
		return err
	}
	t.dropAfter(t.bench, attachedTable)
	if err := t.server.AwaitQuiet(ctx, quietAfterLoad); err != nil {
		return err
	}
	inFiles := t.server.Side(drive.Probes(t.Clients, kv.LookupIn(attachedTable), kv.NewModel(int(d.keys), 0)), 0)
	own := t.side(t.Clients, kv.Lookup, 0)
	err = t.contest(ctx, report.AtLeast(lookupTarget, "lookups over those in tarn's own table"), inFiles, own)
	if err != nil {
		return err
	}
	for range repeats {
		if err := errors.Join(d.addFile(smallFileRows), t.quiet(ctx)); err != nil {
			return err
		}
		if err := refreshes.Time(func() error {
			if _, err := t.server.Post(ctx, "/refresh/"+attachedTable, http.NoBody); err != nil {
				return err
			}
			return t.expectLoaded(ctx, attachedTable, d.keys-1)
		}); err != nil {
			return err
		}
	}
	t.Figures = inFiles.Figures()
	t.addRival("tarn's own table", own)
	t.Record("first indexing", report.Seconds, indexing...)
	t.Record(fmt.Sprintf("refresh after a file of %d rows", smallFileRows), report.Seconds, refreshes...)
	t.Compare(report.AtMost(refreshTarget, "a refresh over the first indexing"), refreshes.Median(), indexing[0])
	return nil
}
