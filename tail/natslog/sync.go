package natslog

import (
	"encoding/json"
	"fmt"
	"time"
)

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
