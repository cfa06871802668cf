package scenario

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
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
func clustered(ctx context.Context, t *trial) error {
	rows := int64(min(t.config.Keys, usualKeys)) * clusterRowsPerKey
	user, rangeSeconds := spread{7919, rows / clusterRowsPerUser}, (rows+clusterTimeRanges-1)/clusterTimeRanges
	byUser, byRange := make([]kv.Totals, user.size), make([]kv.Totals, clusterTimeRanges)
	for i := range rows {
		byUser[user.of(i)].Add(eventAmount.of(i))
		byRange[i*clusterShuffle%rows/rangeSeconds].Add(eventAmount.of(i))
	}
	newTable := func(name, options string) table {
		values := fmt.Sprintf("%s, make_timestamp(%d + i * %d %% %d * 1000000), %s",
			user.sql(), kv.DateMicros, clusterShuffle, rows, eventAmount.sql())
		return table{name, "user_id BIGINT, ts TIMESTAMP, amount BIGINT", values, rows, options}
	}
	plain := newTable("bench_unclustered", "")
	users, times := newTable("bench_by_user", " WITH (cluster_by='user_id')"), newTable("bench_by_time", " WITH (cluster_by='ts')")
	oneUser := func() (string, kv.Totals) {
		u := rand.Int64N(user.size)
		return fmt.Sprint("user_id = ", u), byUser[u]
	}
	oneRange := func() (string, kv.Totals) {
		span := rand.Int64N(clusterTimeRanges)
		from := kv.DateMicros + span*rangeSeconds*1e6
		return fmt.Sprintf("ts >= make_timestamp(%d) AND ts < make_timestamp(%d)", from, from+rangeSeconds*1e6), byRange[span]
	}
	if err := t.loadTables(ctx, t.bench, users, times, plain); err != nil {
		return err
	}
	for _, each := range slices.Repeat([]table{users, times, plain}, readsForACopy) {
		if err := t.server.ExpectRow(ctx, "SELECT count(*) AS n FROM "+each.name, `{"n":%d}`, rows); err != nil {
			return err
		}
	}
	if err := t.server.AwaitQuiet(ctx, quietAfterLoad); err != nil {
		return err
	}
	t.note("%d rows of %d users; a range is 1%% of the time", rows, user.size)
	if err := compareLayouts(ctx, t, "one user", oneUser, users, plain); err != nil {
		return err
	}
	return compareLayouts(ctx, t, "one time range", oneRange, times, plain)
}

// A filter gives a condition in SQL, and the totals of the rows that meet it.
type filter func() (string, kv.Totals)

func compareLayouts(ctx context.Context, t *trial, what string, choose filter, clustered, plain table) error {
	sideOn := func(name string) *drive.Side {
		ask := &questionProbe{journal: &journal{}, uncached: true, choose: func() question {
			condition, want := choose()
			return expectRows("SELECT count(*) AS n, coalesce(sum(amount), 0) AS total FROM "+name+" WHERE "+condition,
				func() []string { return []string{fmt.Sprintf(totalsRow, want.Count, want.Sum)} })
		}}
		return t.server.Side([]drive.Probe{ask}, 0)
	}
	with, without := sideOn(clustered.name), sideOn(plain.name)
	err := t.contest(ctx, report.AtLeast(0, "queries for "+what+", clustered over not"), with, without)
	t.addRival(what+", clustered", with)
	t.addRival(what+", not clustered", without)
	return err
}
