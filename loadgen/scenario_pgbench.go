package loadgen

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"tarn/loadgen/peer"
)

// pgbenchScaleRows is the number of accounts for each unit of pgbench's scale.
const pgbenchScaleRows = 100_000

// pgbench compares pgbench -S on tarn's Postgres port with the same on Postgres.
func (b *bench) pgbench(ctx context.Context, _ workload) (Result, error) {
	scale := max(1, int64(b.config.Keys)/pgbenchScaleRows)
	postgres, err := b.postgres(ctx)
	if err != nil {
		return Result{}, err
	}
	if _, err := postgres.Pgbench(ctx, "-i", "-I", "dtGp", "-s", strconv.FormatInt(scale, 10)); err != nil {
		return Result{}, err
	}
	if err := postgres.Warm(ctx, "pgbench_accounts"); err != nil {
		return Result{}, err
	}
	tables := []table{
		{name: "pgbench_branches", columns: "bid INTEGER PRIMARY KEY, bbalance INTEGER, filler VARCHAR", values: "i + 1, 0, NULL", rows: scale},
		{
			name: "pgbench_accounts", columns: "aid INTEGER PRIMARY KEY, bid INTEGER, abalance INTEGER, filler VARCHAR",
			values: fmt.Sprintf("i + 1, i // %d + 1, 0, repeat(' ', 84)", pgbenchScaleRows), rows: scale * pgbenchScaleRows,
		},
	}
	return b.withTables(ctx, tables, func() (r Result, err error) {
		logins := []peer.Login{{Addr: b.server.pgAddr}, postgres.Login}
		for _, login := range logins {
			// pgbench does not look at its answers.
			got, err := login.Value(ctx, fmt.Sprintf("SELECT bid FROM pgbench_accounts WHERE aid = %d", scale*pgbenchScaleRows))
			if err != nil {
				return r, err
			}
			if got != strconv.FormatInt(scale, 10) {
				return r, fmt.Errorf("wrong answer from %s: the last account is in branch %d, not %s", login.Addr, scale, got)
			}
		}
		for _, mode := range []string{"simple", "prepared"} {
			for _, clients := range []int{8, 32} {
				if err := b.comparePgbench(ctx, &r, logins, mode, clients); err != nil {
					return r, err
				}
			}
		}
		return r, nil
	})
}

// comparePgbench takes turns of one second, which is the least that pgbench runs. The first warms up.
func (b *bench) comparePgbench(ctx context.Context, r *Result, logins []peer.Login, mode string, clients int) error {
	const target = 1.5
	var rates [2]series
	for round := range 1 + max(1, int(b.config.Duration/time.Second)) {
		for _, i := range inTurn(round, []int{0, 1}) {
			rate, err := logins[i].SelectRate(ctx, mode, clients, 1)
			if err != nil {
				return err
			}
			rates[i] = append(rates[i], rate)
		}
	}
	what := fmt.Sprintf("%s, %d clients", mode, clients)
	r.record("tarn, "+what, PerSecond, rates[0][1:]...)
	r.record("Postgres, "+what, PerSecond, rates[1][1:]...)
	r.compareRepeats(Comparison{What: "the rate over Postgres, " + what, Peer: Postgres, Target: target}, rates[0][1:], rates[1][1:])
	return nil
}
