package loadgen

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// repeats is how often a single long action is timed.
const repeats = 3

// startEmpty times a server from its start on an empty directory, and weighs it when it is idle.
func (b *bench) startEmpty(ctx context.Context, _ workload) (r Result, err error) {
	var starts, idle series
	for range repeats {
		s, err := startTarn(ctx, b.config)
		if err != nil {
			return r, err
		}
		var resident float64
		err = s.expect(ctx, "SELECT 1 AS one", `[{"one":1}]`)
		starts = append(starts, time.Since(s.child.StartedAt).Seconds())
		if err == nil {
			err = pause(ctx, b.config.Warmup)
		}
		if err == nil {
			resident, err = s.metric(ctx, residentMemoryMetric)
		}
		if err := s.close(err); err != nil {
			return r, err
		}
		idle = append(idle, resident)
	}
	r.record("from the start to the first SQL answer", Seconds, starts...)
	r.record("resident memory when idle", Bytes, idle...)
	return r, nil
}

const bulkTable = "bench_bulk"

// bulkLoad times a keyed table from its creation to its first lookup. Each side reads the rows of
// kv from a file in its binary format.
func (b *bench) bulkLoad(ctx context.Context, _ workload) (r Result, err error) {
	keys, dir := int64(b.config.Keys), b.config.Dir
	parquetFile, copyFile := filepath.Join(dir, "bulk.parquet"), filepath.Join(dir, "bulk.copy")
	defer func() { err = errors.Join(err, os.RemoveAll(parquetFile), os.RemoveAll(copyFile)) }()
	if err := errors.Join(b.vacate(ctx, bulkTable), writeParquet(parquetFile, 0, keys)); err != nil {
		return r, err
	}
	var own, theirs series
	loads := []func() error{func() error { return b.timeAppend(ctx, parquetFile, &own) }}
	if b.config.hasPeer(Postgres) {
		if err := writeCopy(copyFile, keys); err != nil {
			return r, err
		}
		loads = append(loads, func() error { return b.timeCopy(ctx, copyFile, &theirs) })
	}
	for round := range repeats {
		for _, load := range inTurn(round, loads) {
			if err := load(); err != nil {
				return r, err
			}
		}
	}
	r.record("tarn, from Parquet", Seconds, own...)
	if theirs != nil {
		r.record("Postgres, by binary COPY", Seconds, theirs...)
		r.compareRepeats(Comparison{What: "the time over Postgres COPY", Peer: Postgres, Target: 1, AtMost: true}, own, theirs)
	}
	return r, nil
}

func (b *bench) timeAppend(ctx context.Context, path string, times *series) error {
	last, created := int64(b.config.Keys-1), false
	err := times.time(func() error {
		if _, err := b.server.execute(ctx, "CREATE TABLE "+bulkTable+" ("+kvColumns+")"); err != nil {
			return err
		}
		created = true
		loaded, err := b.server.postFile(ctx, "/append/"+bulkTable, path)
		if err != nil {
			return err
		}
		if loaded.Rows != b.config.Keys {
			return fmt.Errorf("the load of %d rows reported %d", b.config.Keys, loaded.Rows)
		}
		return b.server.expectLoaded(ctx, bulkTable, last)
	})
	if created {
		err = errors.Join(err, b.server.drop(ctx, bulkTable))
	}
	if err != nil {
		return err
	}
	return b.server.settle(ctx, quietBeforeWorkload)
}

// expectLoaded checks that a lookup finds generation 0 of the key.
func (s *server) expectLoaded(ctx context.Context, table string, key int64) error {
	target := fmt.Sprintf("/lookup/%s/%d", table, key)
	a, err := s.ask(ctx, target, "", 0)
	if err != nil {
		return err
	}
	if err := checkBody(a, row{key: key}.appendAnswer(nil)); err != nil {
		return wrongAnswer(err, &request{target: []byte(target)}, a)
	}
	return nil
}

// timeCopy creates and fills the table in one transaction, which spares Postgres its log.
func (b *bench) timeCopy(ctx context.Context, path string, times *series) error {
	p, err := b.postgres(ctx)
	if err != nil {
		return err
	}
	conn, err := p.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	err = times.time(func() error {
		if err := conn.Exec(ctx, "BEGIN; CREATE TABLE "+bulkTable+" ("+kvColumns+")").Close(); err != nil {
			return err
		}
		if _, err := conn.CopyFrom(ctx, file, "COPY "+bulkTable+" FROM STDIN (FORMAT binary, FREEZE)"); err != nil {
			return err
		}
		return conn.Exec(ctx, "COMMIT").Close()
	})
	if err != nil {
		return err
	}
	last := row{key: int64(b.config.Keys - 1)}
	got, err := p.Value(ctx, fmt.Sprintf("SELECT (SELECT count(*) FROM %s) || ' ' || row_to_json(t) FROM %[1]s t WHERE id = %d", bulkTable, last.key))
	if want := fmt.Sprintf("%d %s", b.config.Keys, last.appendJSON(nil)); err == nil && got != want {
		err = fmt.Errorf("wrong count and last row in Postgres: got %s, want %s", got, want)
	}
	return errors.Join(err, p.Exec(ctx, "DROP TABLE "+bulkTable))
}
