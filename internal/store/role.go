package store

import (
	"context"
	"encoding/json"
	"math"
	"runtime/debug"
	"sync/atomic"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/version"
	"tarn/tail"
)

// Role says whether this node may write, and how current it is. A single node always leads, unless it
// has halted. In a cluster, the package cluster keeps the Role informed.
//
// Invariants:
//   - M1: A commit or a compaction counts only in the term in which it began, since the IDs and the
//     files that it took may be another leader's to reuse or collect in between.
//   - M2: A leader publishes and collects only after the log has stored its manifest's announcement.
//     So every later leader starts from that manifest.
//   - M3: A follower applies only what the leader's own readers see, and never writes to the lake.
//   - M4: The head has every write that any node acknowledged before currentAt.
type Role struct {
	config Config
	halted atomic.Pointer[error]

	// term is nil on a follower.
	term      atomic.Pointer[term]
	currentAt atomic.Int64
	leader    atomic.Pointer[Leader]
	// news is closed and replaced when any of those changes.
	news            atomic.Pointer[chan struct{}]
	readIndexWanted wakeup
}

func newRole(config Config) *Role {
	r := &Role{config: config, readIndexWanted: newWakeup()}
	r.news.Store(new(make(chan struct{})))
	r.currentAt.Store(int64(never))
	return r
}

// Follows reports whether changes come from another node.
func (r *Role) Follows() bool { return r.term.Load() == nil }

// Leads reports whether this node takes writes now, with its head up to date.
func (r *Role) Leads() bool { return !r.Follows() && r.Lag() == 0 }

// CheckLeads tells a writer on a follower where to go.
func (r *Role) CheckLeads() error { return r.checkTerm(r.term.Load()) }

// checkTerm refuses work that did not begin under this node's present leadership (M1), and all
// work after a halt (S8).
func (r *Role) checkTerm(began *term) error {
	if err := r.Halted(); err != nil {
		return err
	}
	if began != nil && began == r.term.Load() {
		return nil
	}
	if leader := r.leader.Load(); leader != nil && began == nil {
		return fault.New(fault.Unavailable, fault.StateReadOnly,
			"this node follows the one at %s, and nothing was written; "+
				"connect to that one, or write over HTTP, which any node passes on", leader.URL)
	}
	return errLeaderChanged
}

var errLeaderChanged = unavailable("the cluster's leader has changed, and nothing was written; send it again")

// halt is for a panic after which memory may differ from the log (S8). Call it before the locks are
// given back.
func (r *Role) halt(cause any) error {
	r.config.Logger.Error("the store panicked and takes no more writes; acknowledged writes are safe",
		"cause", cause, "stack", string(debug.Stack()))
	err := unavailable("the server has met a fault in tarn, and must be started again; its log has the details")
	if r.halted.CompareAndSwap(nil, &err) && r.config.OnHalt != nil {
		r.config.OnHalt()
	}
	return err
}

// Halted returns an error once the store takes no more writes until it is opened again.
func (r *Role) Halted() error {
	if err := r.halted.Load(); err != nil {
		return *err
	}
	return nil
}

// never is before every instant, with room to subtract it from one.
const never = version.Instant(math.MinInt64 / 2)

// Lag is for how long, at most, the head has lacked an acknowledged write (M4).
func (r *Role) Lag() time.Duration {
	if !r.config.Shared {
		return 0
	}
	return r.lagAt(version.Now())
}

func (r *Role) lagAt(now version.Instant) time.Duration {
	return max(0, time.Duration(now-version.Instant(r.currentAt.Load())))
}

// Confirm returns once the head has every write that was acknowledged more than stale before the
// call, and says how far it may lag. It waits only in a cluster, and not under a valid lease.
func (r *Role) Confirm(ctx context.Context, stale time.Duration) (lag time.Duration, err error) {
	if !r.config.Shared {
		return 0, nil
	}
	arrived := version.Now()
	if lag = r.lagAt(arrived); lag <= stale {
		return lag, nil
	}
	r.readIndexWanted.signal()
	if r.await(ctx, func() bool { return r.lagAt(arrived) <= stale }) {
		return r.lagAt(arrived), nil
	} else if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return 0, unavailable("this node has not been able to confirm for %s that it is up to date; "+
		"ask another node, or allow that with stale_ms", r.Lag().Round(time.Millisecond))
}

func (r *Role) await(ctx context.Context, holds func() bool) bool {
	held, _ := await(ctx, awaitLimit, func() (<-chan struct{}, bool) {
		news := *r.news.Load()
		return news, holds()
	})
	return held
}

func (r *Role) tell() { close(*r.news.Swap(new(make(chan struct{})))) }

// ReadIndexWanted receives when a read waits in Confirm. The read index is the leader's newest commit
// when it is asked: a head that has reached it is current as of the asking.
func (r *Role) ReadIndexWanted() <-chan struct{} { return r.readIndexWanted }

// MarkCurrent declares that the head has every write acknowledged before an instant, which a leader's
// lease puts in the future. It must not overlap another MarkCurrent or a StepDown.
func (r *Role) MarkCurrent(at version.Instant) {
	if int64(at) > r.currentAt.Load() {
		r.currentAt.Store(int64(at))
		r.tell()
	}
}

// Leader is another node that takes writes.
type Leader struct {
	URL string
	// Term ends when this node learns of another leader, or gives up on this one.
	Term context.Context

	end        context.CancelFunc
	answeredAt atomic.Int64
}

// SetLeader says who has just answered as the leader, or with "" that nobody else is known to lead.
func (r *Role) SetLeader(url string) {
	if known := r.leader.Load(); known != nil && known.URL == url {
		// The news would wake every read that waits, and none is for them.
		if now := int64(version.Now()); time.Duration(now-known.answeredAt.Swap(now)) > silenceLimit/2 {
			r.tell()
		}
		return
	}
	defer r.tell()
	var next *Leader
	if url != "" {
		next = &Leader{URL: url}
		next.Term, next.end = context.WithCancel(context.Background())
		next.answeredAt.Store(int64(version.Now()))
	}
	if former := r.leader.Swap(next); former != nil {
		former.end()
	}
}

// silenceLimit is how long after its last answer a leader is still sent writes.
const silenceLimit = time.Second

// AwaitLeader returns nil if this node leads.
func (r *Role) AwaitLeader(ctx context.Context) (leader *Leader, err error) {
	known := func() bool {
		if r.Leads() {
			leader = nil
			return true
		}
		leader = r.leader.Load()
		return leader != nil && time.Duration(version.Now()-version.Instant(leader.answeredAt.Load())) < silenceLimit
	}
	if known() || r.await(ctx, known) {
		return leader, nil
	}
	return nil, unavailable("this node knows of no leader, and nothing was written; send it again, or to another node")
}

// term is one node's time as the leader. A single node has one for as long as it is open.
type term struct {
	log tail.Log
	// shared is the same log, or nil on a single node, which has nobody to tell of its rounds.
	shared tail.SharedLog
	// listed is set once the lake has been taken over. Tiering.mu guards it and the rest.
	listed bool
	// unusedSeal is the position of a seal that has no manifest, or 0. announced is that of the last
	// announcement.
	unusedSeal, announced tail.Position
}

// note is what a leader tells its followers of a tiering round, as JSON.
type note struct {
	// Sealed means that the commits before this note are to go into a manifest.
	Sealed bool `json:"sealed,omitempty"`
	// Installed is the position of the seal whose manifest is now in force.
	Installed uint64 `json:"installed,omitempty"`
}

// writeNote sets at to the note's position. It needs headMu.
func (t *term) writeNote(n note, at *tail.Position) error {
	body, err := json.Marshal(n)
	if err == nil {
		err = t.shared.Note(body)
	}
	if err == nil {
		*at = t.shared.Position()
	}
	return err
}

// seal cuts the log, and in a cluster returns the position of a note that says so. It uses that of a
// round that failed again, if nothing has come since. Otherwise the retries would use up what room a
// full log has left for notes.
func (t *term) seal() (position *uint64, err error) {
	if err := t.log.Cut(); err != nil || t.shared == nil {
		return nil, err
	}
	if t.unusedSeal == 0 || t.unusedSeal != t.shared.Position() {
		err = t.writeNote(note{Sealed: true}, &t.unusedSeal)
	}
	return new(uint64(t.unusedSeal)), err
}

// logHasGrown is true even without a commit if a full log has taken only some pieces of one.
func (t *term) logHasGrown() bool { return t.shared != nil && t.shared.Position() != t.announced }
