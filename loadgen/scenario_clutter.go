package loadgen

import (
	"context"
	"fmt"
)

// clutterKeys is the most rows in kv beside the clutter, which is what is being measured.
const clutterKeys = 200_000

// clutterCount is full from the usual size on, and smaller in a small trial.
func (b *bench) clutterCount(full int) int {
	return max(2, full*min(b.config.Keys, usualKeys)/usualKeys)
}

func (b *bench) manyTables(ctx context.Context, _ workload) (Result, error) {
	tables := b.clutterCount(1000)
	return b.besideClutter(ctx, fmt.Sprintf("%d tables", tables), func(s *server) error {
		for i := range tables - 1 {
			name := fmt.Sprint("bench_table_", i)
			if _, err := s.execute(ctx, "CREATE TABLE "+name+" ("+kvColumns+")"); err != nil {
				return err
			}
			if _, err := s.call(ctx, "/append/"+name, string(row{}.appendJSON(nil))); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *bench) manyFiles(ctx context.Context, _ workload) (Result, error) {
	const rowsEach = 10
	files := b.clutterCount(10_000)
	return b.besideClutter(ctx, fmt.Sprintf("%d attached files", files), func(s *server) error {
		d, err := b.newParquetDir(files, rowsEach)
		if err != nil {
			return err
		}
		return s.attach(ctx, d)
	})
}

// besideClutter compares lookups and commits on two new servers, of which one has only kv.
func (b *bench) besideClutter(ctx context.Context, clutter string, add func(*server) error) (Result, error) {
	const lookupClients = 8
	keys := min(b.config.Keys, clutterKeys)
	return b.withBench(ctx, keys, func(bare *bench) (Result, error) {
		return b.withBench(ctx, keys, func(cluttered *bench) (r Result, err error) {
			var setUp series
			if err := setUp.time(func() error { return add(cluttered.server) }); err != nil {
				return r, err
			}
			r.Notes = []string{fmt.Sprintf("%d clients look up, and one commits", lookupClients)}
			r.record("making "+clutter, Seconds, setUp...)
			if err := cluttered.server.settle(ctx, quietAfterLoad); err != nil {
				return r, err
			}
			if err := r.compareBenches(ctx, "lookups", clutter, cluttered, bare, lookupClients, newLookupProbe); err != nil {
				return r, err
			}
			err = r.compareBenches(ctx, "commits", clutter, cluttered, bare, 1, newOneRowProbe)
			return r, err
		})
	})
}

func (r *Result) compareBenches(ctx context.Context, work, clutter string, cluttered, bare *bench, clients int, newProbe func(*model) probe) error {
	const target = 0.9 // not slower, within the noise
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	var sides []*side
	for _, b := range []*bench{cluttered, bare} {
		s, err := dialSide(ctx, b.server.endpoint, b.model, clients, newProbe, 0)
		if err != nil {
			return err
		}
		s.after = func(ctx context.Context) error { return b.server.settle(ctx, quietBetweenSlices) }
		sides = append(sides, s)
	}
	if err := bare.contest(ctx, sides...); err != nil {
		return err
	}
	r.addRival(work+" with "+clutter, sides[0].crowd)
	r.addRival(work+" without", sides[1].crowd)
	r.compareCrowds(Comparison{What: fmt.Sprintf("%s with %s over those without", work, clutter), Target: target}, sides[0].crowd, sides[1].crowd)
	return nil
}
