package loadgen

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
)

const attachedTable = "bench_attached"

func (c Config) attachDir() string { return filepath.Join(c.Dir, "attached") }

// A parquetDir is a directory of files that hold the first keys of kv.
type parquetDir struct {
	path  string
	files int
	keys  int64
}

func (b *bench) newParquetDir(files int, rowsEach int64) (*parquetDir, error) {
	path, err := os.MkdirTemp(b.config.attachDir(), "table-")
	d := &parquetDir{path: path}
	for err == nil && d.files < files {
		err = d.addFile(rowsEach)
	}
	return d, err
}

func (d *parquetDir) addFile(rows int64) error {
	d.files++
	d.keys += rows
	return writeParquet(filepath.Join(d.path, fmt.Sprintf("part-%05d.parquet", d.files)), d.keys-rows, d.keys)
}

// attach returns when the server has indexed the directory.
func (s *server) attach(ctx context.Context, d *parquetDir) error {
	body, err := json.Marshal(map[string]any{"path": d.path, "key": []string{"id"}})
	if err != nil {
		return err
	}
	attached, err := s.post(ctx, "/attach/"+attachedTable, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if int64(attached.Rows) != d.keys {
		return fmt.Errorf("attaching %d rows reported %d", d.keys, attached.Rows)
	}
	return s.expectLoaded(ctx, attachedTable, d.keys-1)
}

// attached compares lookups in attached files with those in kv, and a refresh with the first indexing.
func (b *bench) attached(ctx context.Context, w workload) (r Result, err error) {
	const files, smallFileRows, lookupTarget, refreshTarget = 8, 1000, 0.95, 0.05
	d, err := b.newParquetDir(files, int64(b.config.Keys/files))
	if err != nil {
		return r, err
	}
	var indexing, refreshes series
	if err := indexing.time(func() error { return b.server.attach(ctx, d) }); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, b.server.drop(ctx, attachedTable)) }()
	if err := b.server.awaitQuiet(ctx, quietAfterLoad); err != nil {
		return r, err
	}
	inFiles, err := dialSide(ctx, b.server.endpoint, newModel(int(d.keys), 0), w.clients,
		func(m *model) probe { return lookupIn(attachedTable, m, m.randomKey) }, 0)
	if err != nil {
		return r, err
	}
	own, err := dialSide(ctx, b.server.endpoint, b.model, w.clients, newLookupProbe, 0)
	if err != nil {
		return r, err
	}
	if err := b.contest(ctx, inFiles, own); err != nil {
		return r, err
	}
	for range repeats {
		if err := errors.Join(d.addFile(smallFileRows), b.server.awaitQuiet(ctx, quietBetweenSlices)); err != nil {
			return r, err
		}
		if err := refreshes.time(func() error {
			if _, err := b.server.post(ctx, "/refresh/"+attachedTable, http.NoBody); err != nil {
				return err
			}
			return b.server.expectLoaded(ctx, attachedTable, d.keys-1)
		}); err != nil {
			return r, err
		}
	}
	r.Figures = inFiles.figures()
	r.addRival("tarn's own table", own.crowd)
	r.compareCrowds(Comparison{What: "lookups over those in tarn's own table", Target: lookupTarget}, inFiles.crowd, own.crowd)
	r.record("first indexing", Seconds, indexing...)
	r.record(fmt.Sprintf("refresh after a file of %d rows", smallFileRows), Seconds, refreshes...)
	r.compare(Comparison{What: "a refresh over the first indexing", Target: refreshTarget, AtMost: true}, refreshes.median(), indexing[0])
	return r, nil
}
