//go:build external

package systemtest

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tarn/internal/base/wait"
	"tarn/internal/testkit/natstest"
	"tarn/loadgen/peer"
)

// bank is a Postgres with pgbench's tables.
type bank struct {
	*peer.Postgres
	t *testing.T
}

const followBank = "CREATE SOURCE bank FROM shop WITH (tables='pgbench_accounts, pgbench_tellers, pgbench_branches, pgbench_history')"

func startBank(t *testing.T) bank {
	postgres, err := peer.StartPostgres(t.Context(), t.TempDir(), 0, peer.LogicalSettings...)
	check(t, err)
	t.Cleanup(func() { check(t, postgres.Stop()) })
	_, err = postgres.Pgbench(t.Context(), "-i -s 2")
	check(t, err)
	check(t, postgres.Exec(t.Context(), "ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY"))
	return bank{postgres, t}
}

func (b bank) flags() []string { return []string{"--connection", "shop=" + b.URL("postgres")} }

// Every transaction of pgbench adds one amount to each of the tables.
const balancesSQL = `SELECT (SELECT sum(abalance) FROM pgbench_accounts) AS accounts, (SELECT sum(tbalance) FROM pgbench_tellers) AS tellers,
	(SELECT sum(bbalance) FROM pgbench_branches) AS branches, (SELECT sum(delta) FROM pgbench_history) AS history,
	(SELECT count(*) FROM pgbench_history) AS transactions, (SELECT count(*) FROM pgbench_accounts) AS opened`

// audit runs pgbench, and has a reader of each server hold every answer to the balances, while disturb runs.
func (b bank) audit(servers []*server, disturb func(awaitProgress func())) {
	ctx, stop := context.WithCancel(b.t.Context())
	var group sync.WaitGroup
	var answers, newest atomic.Int64
	defer group.Wait()
	defer stop()
	group.Go(func() {
		for ctx.Err() == nil {
			_, _ = b.Pgbench(ctx, "-n -c 3 -R 600 -T 600") // It fails whenever Postgres does.
		}
	})
	for _, s := range servers {
		group.Go(func() {
			for seen := int64(0); wait.For(ctx, 10*time.Millisecond) == nil; {
				var rows []struct{ Accounts, Tellers, Branches, History, Transactions, Opened int64 }
				answer, err := s.send("/sql", balancesSQL)
				if err != nil || json.Unmarshal([]byte(answer.body), &rows) != nil {
					continue
				}
				r := rows[0]
				if r.Accounts != r.History || r.Tellers != r.History || r.Branches != r.History || r.Opened%200_000 != 0 || r.Transactions < seen {
					b.t.Errorf("after %d transactions, an answer is %s", seen, answer.body)
					return
				}
				seen = r.Transactions
				answers.Add(1)
				newest.Store(max(newest.Load(), seen))
			}
		})
	}
	disturb(func() {
		from := newest.Load()
		eventually(b.t, "more transactions arrive", func() bool { return newest.Load() > from })
	})
	b.t.Logf("%d answers, up to %d transactions", answers.Load(), newest.Load())
}

func (b bank) expectEqual(s *server) {
	for table, columns := range map[string]string{"accounts": "aid, abalance, filler", "tellers": "tid, tbalance", "branches": "bid, bbalance", "history": "id, aid, delta"} {
		query := fmt.Sprintf("SELECT md5(string_agg(concat_ws(' ', %s), ',' ORDER BY %[1]s)) AS digest FROM pgbench_%s", columns, table)
		eventually(b.t, table+" is equal", func() bool {
			want, err := b.Value(b.t.Context(), query)
			answer, _ := s.send("/sql", query)
			return err == nil && strings.Contains(answer.body, want)
		})
	}
}

// killSender has Postgres end all its processes, and recover from its log.
func (b bank) killSender() {
	eventually(b.t, "a sender is killed", func() bool {
		text, _ := b.Value(b.t.Context(), "SELECT active_pid FROM pg_replication_slots")
		id, err := strconv.Atoi(text)
		return err == nil && syscall.Kill(id, syscall.SIGKILL) == nil
	})
}

func TestExternalNoKillOfTarnOrPostgresShowsHalfATransaction(t *testing.T) {
	b, random := startBank(t), rand.New(rand.NewPCG(1, 1))
	s := serve(t, t.TempDir(), b.flags()...)
	b.audit([]*server{s}, func(awaitProgress func()) {
		go func() { _, _ = s.send("/sql", followBank) }() // The first kill comes during the copy.
		eventually(t, "the source is there", func() bool { return s.must("/sources", "") != "[]" })
		for round := range 14 {
			time.Sleep(time.Duration(random.Int64N(int64(100*time.Millisecond) * int64(1+round%5*3))))
			switch kind := random.IntN(5); {
			case kind < 3 || round < 2:
				s.kill()
				s.start()
			case kind == 3:
				check(t, b.Crash(t.Context()))
			default:
				b.killSender()
			}
			if round == 8 {
				s.sql("ALTER SOURCE bank RESTART")
			} else if round%2 == 1 {
				awaitProgress()
			}
		}
	})
	b.expectEqual(s)
	run(t, 0, "check", "--url", s.url())
}

func TestExternalASourceGoesOnUnderTheNextLeader(t *testing.T) {
	b := startBank(t)
	c := &cluster{t: t, nats: natstest.Start(t, "always"), flags: append(b.flags(), "--lake", t.TempDir())}
	nodes := c.add(2)
	_, followers := c.roles()
	followers[0].sql(followBank)
	b.audit([]*server{nodes[0].server, nodes[1].server}, func(awaitProgress func()) {
		for range 3 {
			awaitProgress()
			leader, followers := c.roles()
			expectIn(t, followers[0].must("/sources", ""), `"state":"following"`)
			leader.kill()
			eventually(t, "the next leader follows", func() bool {
				answer, _ := followers[0].send("/sources", "")
				return strings.Contains(answer.body, `"state":"following"`)
			})
			leader.launch()
			leader.await()
		}
		awaitProgress()
	})
	for _, n := range nodes {
		b.expectEqual(n.server)
	}
}

func TestExternalABackupHasNoAddressAndItsSourceNoGap(t *testing.T) {
	b := startBank(t)
	s, archive, restored := serve(t, t.TempDir(), b.flags()...), filepath.Join(t.TempDir(), "backup.tar"), t.TempDir()
	s.sql(followBank)
	check(t, b.Crash(t.Context()))
	b.audit([]*server{s}, func(awaitProgress func()) {
		awaitProgress()
		run(t, 0, "backup", archive, "--url", s.url())
		end, err := b.Value(t.Context(), "SELECT pg_current_wal_lsn()")
		check(t, err)
		eventually(t, "the slot has moved on", func() bool {
			moved, _ := b.Value(t.Context(), "SELECT confirmed_flush_lsn > '"+end+"' FROM pg_replication_slots")
			return moved == "t"
		})
	})
	stored, err := os.ReadFile(archive)
	check(t, err)
	shown := s.must("/sources", "") + s.must("/metrics", "") + s.must("/debug/pprof/cmdline", "") + run(t, 0, "sources", "--url", s.url(), "-f", "table")
	expectIn(t, shown, "Postgres")
	for _, secret := range []string{b.Addr, b.Password} {
		if strings.Contains(shown+s.logged()+string(stored), secret) {
			t.Errorf("%s shows", secret)
		}
	}
	s.stop()
	run(t, 0, "restore", archive, "--data", restored)
	s = serve(t, restored, b.flags()...)
	eventually(t, "the source stops", func() bool { return strings.Contains(s.must("/sources", ""), "has moved past") })
	s.sql("ALTER SOURCE bank RESTART")
	b.expectEqual(s)
}
