package kafka_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tarn/internal/node/sources"
)

func TestEachRecordCountsOnceThroughRestarts(t *testing.T) {
	const seed, rounds, perRound = 19, 10, 20_000
	r, random := newRig(t, 3, ""), rand.New(rand.NewPCG(seed, 0))
	r.SQL("CREATE TABLE t (id BIGINT NOT NULL, pad VARCHAR)")
	r.create(", on_error='skip'")
	var good, bad, sum int
	for round := range rounds {
		produced := kgo.AbortingFirstErrPromise(r.producer)
		for id := round * perRound; id < (round+1)*perRound; id++ {
			text := fmt.Sprintf(`{"id":%d,"pad":"%x%x"}`, id, random.Uint64(), random.Uint64())
			if random.IntN(3000) == 0 {
				text, bad = `{"pad":""}`, bad+1
			} else {
				good, sum = good+1, sum+id
			}
			r.producer.Produce(t.Context(), values(random.Int32N(3), text)[0], produced.Promise())
		}
		// The source is stopped somewhere in what is still being produced.
		reach := int64(round*perRound + random.IntN(perRound/2))
		r.await("far enough", func(s sources.Status) bool { at := r.offsets(s); return at[0]+at[1]+at[2] >= reach })
		switch random.IntN(4) {
		case 0:
			r.SQL("ALTER SOURCE s PAUSE")
			r.SQL("ALTER SOURCE s RESUME")
		case 1:
			r.cluster.ShufflePartitionLeaders()
		default:
			r.Restart()
		}
		check(t, produced.Err())
	}
	r.catchUp()
	r.expect("SELECT count(*), count(DISTINCT id), sum(id) FROM t", fmt.Sprintf("%d,%[1]d,%d", good, sum))
	r.expect("SELECT count(*), count(DISTINCT (kafka_partition, kafka_offset)) FROM t_rejects", fmt.Sprintf("%d,%[1]d", bad))
}

func TestOnlyCommittedRecordsCount(t *testing.T) {
	r := newRig(t, 1, "")
	client := r.client(kgo.TransactionalID("writer"))
	begin := func(id int) {
		check(t, client.BeginTransaction())
		check(t, client.ProduceSync(t.Context(), values(0, slices.Repeat([]string{fmt.Sprintf(`{"id":%d}`, id)}, 100)...)...).FirstErr())
	}
	for id, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryCommit, kgo.TryAbort} {
		begin(id)
		check(t, client.EndTransaction(t.Context(), outcome))
	}
	r.create("")
	r.catchUp()
	begin(4)
	r.send(0, `{"id":5}`)
	r.await("behind", func(s sources.Status) bool { return s.Behind == 101 })
	// A committed record waits behind the open transaction, so the lag must grow.
	r.await("lagging", func(s sources.Status) bool { return s.State == "following" && *s.LagSeconds > 1.2 })
	r.expect("SELECT id, count(*) FROM t GROUP BY id ORDER BY id", "1,100", "2,100")
	check(t, client.EndTransaction(t.Context(), kgo.TryAbort))
	r.catchUp()
	r.await("current", func(s sources.Status) bool { return s.Behind == 0 })
	r.expect("SELECT id, count(*) FROM t GROUP BY id ORDER BY id", "1,100", "2,100", "5,1")
}

func TestStartAndNewPartitions(t *testing.T) {
	for start, want := range map[string]string{"beginning": "1 2 3 4 5", "2026-01-02 12:00:00+02": "2 3 4 5", "end": "4 5"} {
		t.Run(start, func(t *testing.T) {
			r := newRig(t, 2, "")
			for day := 1; day <= 3; day++ {
				r.produce(&kgo.Record{Value: fmt.Appendf(nil, `{"id":%d}`, day), Timestamp: time.Date(2026, 1, day, 11, 0, 0, 0, time.UTC)})
			}
			r.create(", start='" + start + "'")
			r.send(1, `{"id":4}`)
			request := kmsg.NewPtrCreatePartitionsRequest()
			request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 3}}
			response, err := request.RequestWith(t.Context(), r.producer)
			check(t, err)
			check(t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
			r.producer = r.client()
			r.send(2, `{"id":5}`)
			r.catchUp()
			r.expect("SELECT string_agg(id, ' ' ORDER BY id) FROM t", want)
		})
	}
}

const acceptLoss = `ALTER SOURCE "s" SET (accept_loss='true')`

func TestExpiredOffsetsStopIt(t *testing.T) {
	r := newRig(t, 2, "")
	r.send(0, `{"id":1}`)
	r.send(1, `{"id":10}`)
	r.create("")
	for round := range int64(2) {
		r.catchUp()
		r.SQL("ALTER SOURCE s PAUSE")
		r.send(0, `{"id":-1}`, `{"id":-1}`, `{"id":2}`)
		check(t, r.cluster.DeleteRecords("t", 0, 3+3*round))
		r.SQL("ALTER SOURCE s RESUME")
		r.expectStop(fmt.Sprintf("offsets %d to %d of partition 0 expired", 1+3*round, 2+3*round), acceptLoss)
		r.SQL(acceptLoss)
		r.SQL(acceptLoss)
	}
	r.catchUp()
	r.expect("SELECT id FROM t ORDER BY id", "1", "2", "2", "10")
}

func TestOffsetsThatExpireWhileItRunsStopIt(t *testing.T) {
	r := newRig(t, 1, "")
	r.create("")
	// An open transaction keeps the source from what follows.
	client := r.client(kgo.TransactionalID("writer"))
	check(t, client.BeginTransaction())
	check(t, client.ProduceSync(t.Context(), values(0, `{"id":1}`, `{"id":2}`)...).FirstErr())
	check(t, r.cluster.DeleteRecords("t", 0, 2))
	r.expectStop("offsets 0 to 1 of partition 0 expired", acceptLoss)
}

func TestTopicThatIsMadeAgainStopsIt(t *testing.T) {
	r := newRig(t, 1, "")
	r.send(0, `{"id":1}`)
	r.create("")
	r.catchUp()
	check(t, r.cluster.DeleteTopic("t"))
	status := r.await("reconnecting", func(s sources.Status) bool { return s.State == "reconnecting" })
	expectParts(t, status.Error, `topic "t" does not exist`)
	check(t, r.cluster.CreateTopic("t", 2, nil))
	r.producer = r.client()
	r.send(0, `{"id":2}`, `{"id":3}`)
	r.expectStop("deleted and made again", acceptLoss)
	r.SQL(acceptLoss)
	r.catchUp()
	r.expect("SELECT id FROM t ORDER BY id", "1", "2", "3")
}

func TestTruncatedLogStopsIt(t *testing.T) {
	r := newRig(t, 1, "")
	r.send(0, `{"id":1}`, `{"id":2}`, `{"id":3}`)
	r.create("")
	r.catchUp()
	r.SQL("ALTER SOURCE s PAUSE")
	// kfake cannot cut a log, so it only says that a new leader had no more than the first record.
	check(t, r.cluster.MoveTopicPartition("t", 0, 1-r.cluster.LeaderFor("t", 0)))
	r.cluster.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 1}}}}
		return response, nil, true
	})
	r.SQL("ALTER SOURCE s RESUME")
	r.expectStop("partition 0 was truncated to offset 1, after it had been read up to 2", acceptLoss)
	r.SQL("ALTER SOURCE s PAUSE")
	r.SQL(acceptLoss)
	if at := r.offsets(r.status()); at[0] != 1 {
		t.Errorf("it goes on from %d", at)
	}
}
