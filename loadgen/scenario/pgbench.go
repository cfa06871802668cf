package scenario

import (
	"context"
	"fmt"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/peer"
	"tarn/loadgen/report"
)

// pgbench compares pgbench -S on tarn's Postgres port with the same on Postgres.
func pgbench(ctx context.Context, t *trial) error {
	const perBranch = 100_000 // accounts; pgbench's scale is the number of branches
	branches := max(1, int64(t.config.Keys)/perBranch)
	postgres, err := t.peers.Postgres(ctx)
	if err != nil {
		return err
	}
	if _, err := postgres.Pgbench(ctx, fmt.Sprint("-i -I dtGp -s ", branches)); err != nil {
		return err
	}
	if err := postgres.Warm(ctx, "pgbench_accounts"); err != nil {
		return err
	}
	err = t.loadTables(ctx, t.bench, table{
		"pgbench_branches", "bid INTEGER PRIMARY KEY, bbalance INTEGER, filler VARCHAR", "i + 1, 0, NULL", branches, "",
	}, table{
		"pgbench_accounts", "aid INTEGER PRIMARY KEY, bid INTEGER, abalance INTEGER, filler VARCHAR",
		fmt.Sprintf("i + 1, i // %d + 1, 0, repeat(' ', 84)", perBranch), branches * perBranch, "",
	})
	if err != nil {
		return err
	}
	logins := []peer.Login{{Addr: t.pgAddr}, postgres.Login}
	for _, login := range logins {
		// pgbench does not look at its answers.
		got, err := login.Value(ctx, fmt.Sprint("SELECT bid FROM pgbench_accounts WHERE aid = ", branches*perBranch))
		if err != nil {
			return err
		}
		if got != fmt.Sprint(branches) {
			return fmt.Errorf("wrong answer from %s: the last account is in branch %d, not %s",
				login.Addr, branches, got)
		}
	}
	for _, mode := range []string{"simple", "prepared"} {
		for _, clients := range []int{8, 32} {
			if err := comparePgbench(ctx, t, logins, mode, clients); err != nil {
				return err
			}
		}
	}
	return nil
}

// comparePgbench takes turns of one second. The first warms up.
func comparePgbench(ctx context.Context, t *trial, logins []peer.Login, mode string, clients int) error {
	var rates [2]report.Series
	for round := range 1 + max(1, int(t.config.Duration/time.Second)) {
		for _, i := range drive.InTurn(round, 0, 1) {
			rate, err := logins[i].SelectRate(ctx, mode, clients)
			if err != nil {
				return err
			}
			rates[i] = append(rates[i], rate)
		}
	}
	what, own, theirs := fmt.Sprintf("%s, %d clients", mode, clients), rates[0][1:], rates[1][1:]
	t.Record("tarn, "+what, report.PerSecond, own...)
	t.Record("Postgres, "+what, report.PerSecond, theirs...)
	t.CompareRepeats(report.AtLeast(1.5, "the rate over Postgres, "+what).With(report.Postgres), own, theirs)
	return nil
}
