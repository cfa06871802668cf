package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"tarn/internal/base/wait"
	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/peer"
	"tarn/loadgen/report"
)

const mirroredTable = "bench_mirrored"

// A mirror is a Postgres whose log can be followed, and a server that is connected to it.
type mirror struct {
	postgres *peer.Postgres
	server   *drive.Server
}

// addMirror gives Postgres a table like kv. Both servers last until the trial ends.
func (t *trial) addMirror(ctx context.Context, rows int64) (m mirror, err error) {
	if m.postgres, err = peer.StartPostgres(ctx, t.config.Dir, t.soFar.BudgetBytes, peer.LogicalSettings...); err != nil {
		return m, err
	}
	t.cleanups = append(t.cleanups, func(err error) error { return errors.Join(err, m.postgres.Stop()) })
	if err := m.postgres.LoadLikeKV(ctx, mirroredTable, rows); err != nil {
		return m, err
	}
	if m.server, err = startTarn(ctx, t.config, "", "--connection", "peer="+m.postgres.URL("postgres")); err == nil {
		t.cleanups = append(t.cleanups, func(err error) error {
			t.takePeak(m.server)
			return m.server.Close(err)
		})
	}
	return m, err
}

// follow returns once the table has been copied.
func (m mirror) follow(ctx context.Context) error {
	if err := m.server.Execute(ctx, "CREATE SOURCE bench FROM peer WITH (tables='"+mirroredTable+"')"); err != nil {
		return err
	}
	for {
		var sources []struct{ State, Error string }
		if err := m.server.CallJSON(ctx, "/sources", "", &sources); err != nil || sources[0].State == "following" {
			return err
		} else if sources[0].Error != "" {
			return errors.New(sources[0].Error)
		}
		if err := wait.For(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

func (m mirror) expectEqual(ctx context.Context) error {
	const query = "SELECT count(*) || ' ' || sum(id * amount) || ' ' || sum(length(name)) || ' ' || max(ts) AS totals FROM " + mirroredTable
	want, err := m.postgres.Value(ctx, query)
	if err != nil {
		return err
	}
	return m.server.ExpectRow(ctx, query, `{"totals":%q}`, want)
}

// sourceCopy compares a source's first copy with a COPY whose rows are thrown away.
func sourceCopy(ctx context.Context, t *trial) error {
	const target = 0.5
	rows := int64(t.config.Keys) * 5 / 2
	m, err := t.addMirror(ctx, rows)
	if err != nil {
		return err
	}
	conn, err := m.postgres.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	var alone, copied report.Series
	copyAlone := func() error {
		_, err := conn.CopyTo(ctx, io.Discard, "COPY "+mirroredTable+" TO STDOUT")
		return err
	}
	err = repeatInTurn([]func() error{func() error { return alone.Time(copyAlone) }, func() error {
		err := m.server.Profile(ctx, t.config.ProfileDir, t.Name, func() error { return copied.Time(func() error { return m.follow(ctx) }) })
		if err != nil {
			return err
		}
		return errors.Join(m.expectEqual(ctx), m.server.Execute(ctx, "DROP SOURCE bench; DROP TABLE "+mirroredTable), m.server.Settle(ctx, quietAfterLoad))
	}})
	if err != nil {
		return err
	}
	t.note("%d rows", rows)
	t.Record("COPY TO STDOUT alone", report.Seconds, alone...)
	t.Record("from CREATE SOURCE until it follows", report.Seconds, copied...)
	t.CompareRepeats(report.AtLeast(target, "the rate over COPY alone").With(report.Postgres), alone, copied)
	return nil
}

// An update is one that Postgres has acknowledged. A key's amounts rise.
type update struct {
	key, amount int64
	at          drive.Instant
}

const updatesPerSecond = 1000

// sourceLag times every transaction from Postgres's acknowledgement to the first lookup that shows it.
func sourceLag(ctx context.Context, t *trial) error {
	const targetMicros = 50_000
	m, err := t.addMirror(ctx, int64(t.config.Keys))
	if err != nil {
		return err
	}
	if err := cmp.Or(m.follow(ctx), m.server.Settle(ctx, quietAfterLoad)); err != nil {
		return err
	}
	// It lasts through a few tiering rounds.
	length := 4 * t.config.Duration
	start, lags := drive.Now(), drive.NewLatencies()
	count := int64((t.config.Warmup + length).Seconds() * updatesPerSecond)
	updates := make(chan update, count)
	group, running := errgroup.WithContext(ctx)
	for writer := range int64(t.Clients) {
		group.Go(func() error {
			return m.write(running, start, writer, int64(t.Clients), count, int64(t.config.Keys), updates)
		})
	}
	group.Go(func() error {
		for range count {
			select {
			case <-running.Done():
				return running.Err()
			case u := <-updates:
				if err := m.await(running, u); err != nil {
					return err
				} else if u.at.Sub(start) >= t.config.Warmup {
					_ = lags.RecordValue(drive.Now().Sub(u.at).Nanoseconds()) // None is out of its range.
				}
			}
		}
		return nil
	})
	if err := m.server.Profile(ctx, t.config.ProfileDir, t.Name, group.Wait); err != nil {
		return err
	}
	t.Figures = lags.Figures(drive.Now().Sub(start) - t.config.Warmup)
	t.discount(behindPlan(t.Figures, updatesPerSecond)...)
	t.Compare(report.AtMost(1, "p99 over 50 ms"), t.P99Micros, targetMicros)
	return m.expectEqual(ctx)
}

// write makes the updates whose number leaves a remainder, each at its time and to a key of its own.
func (m mirror) write(ctx context.Context, start drive.Instant, writer, writers, count, keys int64, out chan<- update) error {
	conn, err := m.postgres.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	for n := writer; n < count; n += writers {
		time.Sleep(start.Add(time.Duration(n) * time.Second / updatesPerSecond).Sub(drive.Now()))
		u := update{key: rand.Int64N(keys/writers)*writers + writer, amount: kv.Amounts + n}
		if err := conn.Exec(ctx, fmt.Sprintf("UPDATE %s SET amount = %d WHERE id = %d", mirroredTable, u.amount, u.key)).Close(); err != nil {
			return err
		}
		u.at = drive.Now()
		out <- u
	}
	return nil
}

func (m mirror) await(ctx context.Context, u update) error {
	const pause, patience = 100 * time.Microsecond, 30 * time.Second
	for drive.Now().Sub(u.at) < patience {
		var found [1]struct{ Amount int64 }
		if err := m.server.CallJSON(ctx, fmt.Sprintf("/lookup/%s/%d", mirroredTable, u.key), "", &found); err != nil || found[0].Amount >= u.amount {
			return err
		}
		time.Sleep(pause)
	}
	return fmt.Errorf("the update of key %d has not arrived in %s", u.key, patience)
}
