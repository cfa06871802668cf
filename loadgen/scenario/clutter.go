package scenario

import (
	"context"
	"fmt"

	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

// clutterKeys is the most rows in kv beside the clutter, which is what is being measured.
const clutterKeys = 200_000

// clutterCount is full from the usual size on, and smaller in a small trial.
func clutterCount(t *trial, full int) int {
	return max(2, full*min(t.config.Keys, usualKeys)/usualKeys)
}

func manyTables(ctx context.Context, t *trial) error {
	tables := clutterCount(t, 1000)
	return besideClutter(ctx, t, fmt.Sprintf("%d tables", tables), func(b *bench) error {
		for i := range tables - 1 {
			name := fmt.Sprint("bench_table_", i)
			if err := likeKV(name, 0).create(ctx, b.server); err != nil {
				return err
			}
			if _, err := b.server.Call(ctx, "/append/"+name, string(kv.Row{}.AppendJSON(nil))); err != nil {
				return err
			}
		}
		return nil
	})
}

func manyFiles(ctx context.Context, t *trial) error {
	const rowsEach = 10
	files := clutterCount(t, 10_000)
	return besideClutter(ctx, t, fmt.Sprintf("%d attached files", files), func(b *bench) error {
		d, err := newParquetDir(t.config, files, rowsEach)
		if err != nil {
			return err
		}
		return d.attach(ctx, b)
	})
}

// besideClutter compares lookups and commits on two new servers, of which one has only kv.
func besideClutter(ctx context.Context, t *trial, clutter string, add func(*bench) error) error {
	const lookupClients, target = 8, 0.9 // not slower, within the noise
	bare, err := t.addBench(ctx, min(t.config.Keys, clutterKeys))
	if err != nil {
		return err
	}
	cluttered, err := t.addBench(ctx, bare.config.Keys)
	if err != nil {
		return err
	}
	var setUp report.Series
	if err := setUp.Time(func() error { return add(cluttered) }); err != nil {
		return err
	}
	t.note("%d clients look up, and one commits", lookupClients)
	t.Record("making "+clutter, report.Seconds, setUp...)
	if err := cluttered.server.Settle(ctx, quietAfterLoad); err != nil {
		return err
	}
	compare := func(work string, clients int, newProbe kv.NewProbe) error {
		with, without := cluttered.side(clients, newProbe, 0), bare.side(clients, newProbe, 0)
		with.After, without.After = cluttered.settle, bare.settle
		err := t.contest(ctx, report.AtLeast(target, work+" with "+clutter+" over those without"), with, without)
		t.addRival(work+" with "+clutter, with)
		t.addRival(work+" without", without)
		return err
	}
	if err := compare("lookups", lookupClients, kv.Lookup); err != nil {
		return err
	}
	return compare("commits", 1, kv.Upsert(1))
}
