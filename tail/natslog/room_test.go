package natslog

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/internal/testkit/natstest"
	"tarn/tail"
)

func TestAFullStoreRefusesOnlyCommits(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, limits := range map[string]natstest.Limits{
		"a server's limit":    {Server: "4MB"},
		"an unreported limit": {Server: "4MB", Unreported: true},
		"an account's limit":  {Account: "12MB"},
	} {
		cases.Go(func() { t.Run(name, func(t *testing.T) { fillAndTrim(t, natstest.StartLimited(t, limits).URLs()) }) })
	}
}

// A cluster that ran without a reserve must not need one to go on.
func aRefusedReserveStopsNoTerm(p pair) {
	_, err := p.b.js.CreateStream(p.Context(), jetstream.StreamConfig{
		Name: "other-" + p.b.streamName(), Subjects: []string{p.b.subject("reserve")},
	})
	check(p.T, err)
	term, err := p.a.Fence(p.Context(), 0, 0)
	check(p.T, err)
	check(p.T, term.Append(records("a")))
}

func TestAnAccountThatIsPromisedToOtherStreamsTakesCommits(t *testing.T) {
	t.Parallel()
	log := connect(t, natstest.StartLimited(t, natstest.Limits{Account: "12MB"}).URLs(), uuid.New())
	_, err := log.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "other", MaxBytes: 12 << 20})
	check(t, err)
	term, _ := takeOver(t, log, mark{})
	check(t, term.Append(records("a")))
}

func fillAndTrim(t *testing.T, servers string) {
	database := uuid.New()
	first := connect(t, servers, database)
	holder := hold(t, first)
	term, _ := takeOver(t, first, mark{})
	// It has three pieces, so that the store fills in the middle of one.
	large := make([]byte, 2*maxPieceBytes+1000)
	var stored [][]byte
	fill := func() error {
		for {
			if err := term.Append([][]byte{large}); err != nil {
				expectError(t, err, tail.ErrFull)
				return err
			}
			stored = append(stored, large)
		}
	}
	err := fill()
	if errors.Is(err, tail.ErrInDoubt) || term.Context().Err() != nil || len(stored) == 0 {
		t.Fatalf("after %d commits, %v ends the term or is in doubt", len(stored), err)
	}
	check(t, term.Note([]byte("note")))
	holder.expectRenewal(t)

	// A node that starts now can fence and write notes, and must not use up their room.
	check(t, term.Close())
	// Waiting for the lease would give an account's usage the time to catch up.
	for wait.For(t.Context(), retryPause) == nil {
		if account, err := first.js.AccountInfo(t.Context()); err == nil && account.Store >= uint64(replicas*(len(stored)*len(large)+reserveBytes)) || first.room.lacksReserve() {
			break
		}
	}
	second, err := Open(t.Context(), Config{Servers: servers, Database: database, Keep: time.Hour, Logger: first.config.Logger})
	check(t, err)
	defer second.Close()
	term, replayed := takeOver(t, second, mark{})
	expectRecords(t, replayed, stored)
	err = fill()
	end := cutAt(t, term, schema.Commit(len(stored)))
	check(t, errors.Join(term.Note([]byte("note")), term.Trim(end.commit)))
	for errors.Is(err, tail.ErrFull) && wait.For(t.Context(), retryPause) == nil {
		err = term.Append([][]byte{large})
	}
	check(t, err)
	_, replayed = takeOver(t, second, end)
	expectRecords(t, replayed, [][]byte{large})
}
