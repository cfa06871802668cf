package scenario

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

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
	return kv.WriteParquet(filepath.Join(d.path, fmt.Sprintf("part-%05d.parquet", d.files)), d.keys-rows, d.keys)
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
