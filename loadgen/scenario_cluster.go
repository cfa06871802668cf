package loadgen

import (
	"context"
	"fmt"
	"math/rand/v2"
)

const (
	clusterRowsPerKey  = 4
	clusterRowsPerUser = 80
	clusterTimeRanges  = 100
	// clusterShuffle is a prime that puts the rows out of time order. In order, they would be
	// clustered by time without being asked.
	clusterShuffle = 2_654_435_761
)

// clustered compares a query for one user, and one for a range of time, on a table that is clustered
// for it and on one that is not.
func (b *bench) clustered(ctx context.Context, _ workload) (Result, error) {
	rows := int64(min(b.config.Keys, usualKeys)) * clusterRowsPerKey
	user, rangeSeconds := spread{7919, rows / clusterRowsPerUser}, (rows+clusterTimeRanges-1)/clusterTimeRanges
	byUser, byRange := make([]totals, user.size), make([]totals, clusterTimeRanges)
	for i := range rows {
		event, u, span := totals{1, eventAmount.of(i)}, user.of(i), i*clusterShuffle%rows/rangeSeconds
		byUser[u], byRange[span] = byUser[u].plus(event), byRange[span].plus(event)
	}
	newTable := func(name, options string) table {
		values := fmt.Sprintf("%s, make_timestamp(%d + i * %d %% %d * 1000000), %s", user.sql(), rowDateMicros, clusterShuffle, rows, eventAmount.sql())
		return table{name, "user_id BIGINT, ts TIMESTAMP, amount BIGINT", values, rows, options}
	}
	plain := newTable("bench_unclustered", "")
	users, times := newTable("bench_by_user", " WITH (cluster_by='user_id')"), newTable("bench_by_time", " WITH (cluster_by='ts')")
	oneUser := func() (string, totals) {
		u := rand.Int64N(user.size)
		return fmt.Sprint("user_id = ", u), byUser[u]
	}
	oneRange := func() (string, totals) {
		span := rand.Int64N(clusterTimeRanges)
		from := rowDateMicros + span*rangeSeconds*1e6
		return fmt.Sprintf("ts >= make_timestamp(%d) AND ts < make_timestamp(%d)", from, from+rangeSeconds*1e6), byRange[span]
	}
	tables := []table{users, times, plain}
	return b.withTables(ctx, tables, func() (r Result, err error) {
		for _, t := range tables {
			if err := b.server.expect(ctx, "SELECT count(*) AS n FROM "+t.name, fmt.Sprintf(`[{"n":%d}]`, rows)); err != nil {
				return r, err
			}
		}
		if err := b.server.awaitQuiet(ctx, quietAfterLoad); err != nil {
			return r, err
		}
		r.Notes = []string{fmt.Sprintf("%d rows of %d users; a range is 1%% of the time", rows, user.size)}
		if err := b.compareLayouts(ctx, &r, "one user", oneUser, users, plain); err != nil {
			return r, err
		}
		err = b.compareLayouts(ctx, &r, "one time range", oneRange, times, plain)
		return r, err
	})
}

func (b *bench) compareLayouts(ctx context.Context, r *Result, what string, choose func() (filter string, want totals), clustered, plain table) error {
	var answers journal
	var sides []*side
	for _, t := range []table{clustered, plain} {
		ask := &questionProbe{journal: &answers, uncached: true, choose: func() question {
			filter, want := choose()
			return expectRows("SELECT count(*) AS n, coalesce(sum(amount), 0) AS total FROM "+t.name+" WHERE "+filter,
				func() []string { return []string{fmt.Sprintf(`{"n":%d,"total":%d}`, want.count, want.sum)} })
		}}
		s, err := dialSide(ctx, b.server.endpoint, b.model, 1, func(*model) probe { return ask }, 0)
		if err != nil {
			return err
		}
		sides = append(sides, s)
	}
	if err := b.contest(ctx, sides...); err != nil {
		return err
	}
	r.addRival(what+", clustered", sides[0].crowd)
	r.addRival(what+", not clustered", sides[1].crowd)
	r.compareCrowds(Comparison{What: "queries for " + what + ", clustered over not"}, sides[0].crowd, sides[1].crowd)
	return nil
}
