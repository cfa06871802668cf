package natslog

import (
	"encoding/json"
	"fmt"
)

// settingsSubject belongs to the system account, which must export it to tarn's.
const settingsSubject = "$SYS.REQ.SERVER.PING.JSZ"

// checkSync refuses a server that acknowledges what it has not synced. That is a setting of the
// server, two minutes by default, which a stream cannot ask for.
func (l *Log) checkSync() error {
	replies, err := l.requestMany(settingsSubject, nil)
	if err != nil {
		return err
	}
	defer unsubscribe(replies)
	unchecked := map[string]bool{}
	cluster := l.stream.CachedInfo().Cluster
	unchecked[cluster.Leader] = true
	for _, peer := range cluster.Replicas {
		unchecked[peer.Name] = true
	}
	for len(unchecked) > 0 {
		reply, err := replies.NextMsg(attemptLimit)
		var settings struct {
			Server struct{ Name string }
			Data   struct {
				Config struct {
					SyncAlways bool `json:"sync_always"`
				}
			}
		}
		if err != nil || json.Unmarshal(reply.Data, &settings) != nil {
			l.config.Logger.Warn("NATS did not say whether all its servers have sync_interval: always, without which a power loss can undo acknowledged writes",
				"unchecked", len(unchecked), "remedy", "start them all, and import the service "+settingsSubject)
			break
		}
		if unchecked[settings.Server.Name] && !settings.Data.Config.SyncAlways {
			return fmt.Errorf("%w: the server %q acknowledges writes before it has synced them; set sync_interval: always in its jetstream block", errUnfit, settings.Server.Name)
		}
		delete(unchecked, settings.Server.Name)
	}
	return nil
}
