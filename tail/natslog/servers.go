package natslog

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"sync"
	"time"
)

// usageLag covers the 1.5 s after which NATS servers tell one another what an account has stored. They
// enforce its limit by that figure, so a fast writer could pass it by far more than the reserve.
const usageLag = 2 * time.Second

const noLimit int64 = math.MaxInt64

// gauge turns what NATS reports into limits on room.written. A limit stays while its report fails.
type gauge struct {
	mu sync.Mutex
	// Either is noLimit until it has been reported.
	servers, account int64
	// samples is in the order of time.
	samples []sample
}

type sample struct {
	written int64
	at      time.Time
}

// counted returns how much of what has been written an account's usage is sure to include.
func (g *gauge) counted(written int64) int64 {
	g.samples = append(g.samples, sample{written, time.Now()})
	for len(g.samples) > 1 && time.Since(g.samples[1].at) >= usageLag {
		g.samples = g.samples[1:]
	}
	return g.samples[0].written
}

func (l *Log) measure() {
	g := &l.room.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	written, free := l.room.written.Load(), noLimit
	counted := g.counted(written)
	reports, _, _ := l.askServers(tendEvery)
	for _, report := range reports {
		if report.Data.Config.MaxStorage > 0 {
			free = min(free, report.Data.Config.MaxStorage-report.Data.Storage)
		}
	}
	if free != noLimit {
		g.servers = written + free - spareBytes
	}
	ctx, cancel := context.WithTimeout(context.Background(), tendEvery)
	defer cancel()
	if account, err := l.js.AccountInfo(ctx); err == nil {
		if g.account = noLimit; account.Limits.MaxStore > 0 {
			g.account = counted + (account.Limits.MaxStore-int64(account.Store))/replicas - spareBytes
		}
	}
	l.room.limit.Store(min(g.servers, g.account))
}

// settingsSubject belongs to the system account, which must export it to tarn's.
const settingsSubject = "$SYS.REQ.SERVER.PING.JSZ"

// report is what a server says of its JetStream.
type report struct {
	Server struct{ Name string }
	Data   struct {
		Storage int64
		Config  struct {
			SyncAlways bool  `json:"sync_always"`
			MaxStorage int64 `json:"max_storage"`
		}
	}
}

// askServers returns the reports of the servers that held the log when it was opened, and counts those
// that were silent for longer than patience after another's reply.
func (l *Log) askServers(patience time.Duration) (reports []report, silent int, err error) {
	replies, err := l.requestMany(settingsSubject, nil)
	if err != nil {
		return nil, 0, err
	}
	defer unsubscribe(replies)
	cluster := l.stream.CachedInfo().Cluster
	awaited := map[string]bool{cluster.Leader: true}
	for _, peer := range cluster.Replicas {
		awaited[peer.Name] = true
	}
	for wait := attemptLimit; len(awaited) > 0; wait = patience {
		reply, err := replies.NextMsg(wait)
		var next report
		if err != nil || json.Unmarshal(reply.Data, &next) != nil {
			break
		}
		if awaited[next.Server.Name] {
			reports = append(reports, next)
		}
		delete(awaited, next.Server.Name)
	}
	return reports, len(awaited), nil
}

// checkSync refuses a server that acknowledges what it has not synced. That is a setting of the
// server, two minutes by default, which a stream cannot ask for.
func (l *Log) checkSync() error {
	reports, silent, err := l.askServers(attemptLimit)
	for _, each := range reports {
		if !each.Data.Config.SyncAlways {
			return fmt.Errorf("%w: the server %q acknowledges writes before it has synced them; set sync_interval: always in its jetstream block", errUnfit, each.Server.Name)
		}
	}
	if silent > 0 {
		l.config.Logger.Warn("NATS did not say whether all its servers have sync_interval: always, without which a power loss can undo acknowledged writes",
			"unchecked", silent, "remedy", "start them all, and import the service "+settingsSubject)
	}
	return err
}
