package store

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/version"
)

// never is before every instant, with room to subtract it from one.
const never = version.Instant(math.MinInt64 / 2)

// Lag is for how long, at most, the head has lacked an acknowledged write (M4).
func (s *Store) Lag() time.Duration {
	if s.member == nil {
		return 0
	}
	return s.member.lagAt(version.Now())
}

func (m *member) lagAt(now version.Instant) time.Duration {
	return max(0, time.Duration(now-version.Instant(m.currentAt.Load())))
}

// Confirm returns once the head has every write that was acknowledged more than stale before the
// call, and says how far it may lag. It waits only in a cluster, and not under a valid lease.
func (s *Store) Confirm(ctx context.Context, stale time.Duration) (lag time.Duration, err error) {
	m := s.member
	if m == nil {
		return 0, nil
	}
	arrived := version.Now()
	if lag = m.lagAt(arrived); lag <= stale {
		return lag, nil
	}
	signal(m.doubts)
	if m.await(ctx, func() bool { return m.lagAt(arrived) <= stale }) {
		return m.lagAt(arrived), nil
	} else if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return 0, fault.New(fault.Unavailable, fault.StateUnavailable,
		"this node has not been able to confirm for %s that it is up to date; ask another node, or allow that with stale_ms", s.Lag().Round(time.Millisecond))
}

func (m *member) await(ctx context.Context, holds func() bool) bool {
	timer := time.NewTimer(awaitLimit)
	defer timer.Stop()
	for news := *m.news.Load(); !holds(); news = *m.news.Load() {
		select {
		case <-news:
		case <-timer.C:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (m *member) tell() { close(*m.news.Swap(new(make(chan struct{})))) }

// Doubts receives when a read waits for a Vouch of a later instant than now.
func (s *Store) Doubts() <-chan struct{} { return s.member.doubts }

// Vouch declares that the head has every write acknowledged before an instant, which a leader's lease
// puts in the future. It must not overlap another Vouch or a StepDown.
func (s *Store) Vouch(at version.Instant) {
	if m := s.member; int64(at) > m.currentAt.Load() {
		m.currentAt.Store(int64(at))
		m.tell()
	}
}

// Leader is another node that takes writes.
type Leader struct {
	URL string
	// Reign ends when this node learns of another leader, or gives up on this one.
	Reign context.Context

	end     context.CancelFunc
	heardAt atomic.Int64
}

// Heard says who has just answered as the leader, or with "" that nobody else is known to lead.
func (s *Store) Heard(url string) {
	m := s.member
	if known := m.leader.Load(); known != nil && known.URL == url {
		// The news would wake every read that waits, and none is for them.
		if now := int64(version.Now()); time.Duration(now-known.heardAt.Swap(now)) > silenceLimit/2 {
			m.tell()
		}
		return
	}
	defer m.tell()
	var next *Leader
	if url != "" {
		next = &Leader{URL: url}
		next.Reign, next.end = context.WithCancel(context.Background())
		next.heardAt.Store(int64(version.Now()))
	}
	if former := m.leader.Swap(next); former != nil {
		former.end()
	}
}

// Leads reports whether this node takes writes now, with its head up to date.
func (s *Store) Leads() bool { return !s.Follows() && s.Lag() == 0 }

// silenceLimit is how long after its last answer a leader is still sent writes.
const silenceLimit = time.Second

// AwaitLeader returns nil if this node leads.
func (s *Store) AwaitLeader(ctx context.Context) (leader *Leader, err error) {
	known := func() bool {
		if leader = nil; s.Leads() {
			return true
		}
		leader = s.member.leader.Load()
		return leader != nil && time.Duration(version.Now()-version.Instant(leader.heardAt.Load())) < silenceLimit
	}
	if known() || s.member.await(ctx, known) {
		return leader, nil
	}
	return nil, fault.New(fault.Unavailable, fault.StateUnavailable, "this node knows of no leader, and nothing was written; send it again, or to another node")
}
