package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/internal/ingest/source"
)

const (
	// A fetch asks each broker for between these sizes, and for a quarter of that from each partition. A larger batch comes alone.
	minFetchBytes, maxFetchBytes = 64 << 10, 4 << 20
	// pollBytes is about the memory that the records of one poll may take. Compressed, they may be a hundredth of that.
	pollBytes = 32 << 20
	// maxBatchBytes bounds one of a producer's batches once it is decompressed.
	maxBatchBytes = 64 << 20
	// watchEvery is how soon a new partition is read, and a broker that is gone is missed.
	watchEvery = 500 * time.Millisecond
	// linger is how long an open commit waits for records that are known to be there.
	linger = 100 * time.Millisecond
)

// follower is one attempt to follow a topic.
type follower struct {
	*settings
	topic  topic
	writer *writer
	lag    *lag
	// known is the topic as it was found.
	known      position
	fetchBytes int32
}

func (c connection) Follow(ctx context.Context, definition *schema.Source, sink source.Sink) error {
	s, err := readSettings(definition)
	if err != nil {
		return err
	}
	at, err := decodePosition(sink.Position())
	if err != nil {
		return err
	}
	t, err := c.dial(s, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.WithPools(new(recordPool)),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchMaxWait(watchEvery), kgo.MetadataMinAge(watchEvery),
		kgo.FetchMaxBytes(minFetchBytes), kgo.FetchMaxPartitionBytes(minFetchBytes/4), kgo.MaxDecompressBatchBytes(maxBatchBytes))
	if err != nil {
		return err
	}
	defer t.client.Close()
	f := &follower{settings: s, topic: t, fetchBytes: minFetchBytes}
	if f.known, err = f.check(ctx, at); err != nil {
		return err
	}
	f.lag = newLag(sink, f.known.Offsets)
	f.writer = &writer{ctx: ctx, settings: s, sink: sink, lag: f.lag, at: f.known.clone(), decoder: newDecoder(ctx, s, c.registry)}
	defer f.writer.discard()
	return f.run(ctx)
}

// maxLossesNamed keeps the message short for a topic with many partitions.
const maxLossesNamed = 5

// check stops the source unless the topic still has all that follows a position.
func (f *follower) check(ctx context.Context, at position) (position, error) {
	at, losses, err := f.topic.review(ctx, at)
	if err != nil || losses == nil {
		return at, err
	}
	if more := len(losses) - maxLossesNamed; more > 0 {
		losses = append(losses[:maxLossesNamed], fmt.Sprintf("and so for %d more", more))
	}
	return at, f.errLost(strings.Join(losses, "; "))
}

func (f *follower) errLost(what string) error {
	const message = "topic %q has lost records: %s. To keep the table's rows and go on with what the topic has, run ALTER SOURCE %s SET (%s='true')"
	return fault.Bad(fault.StateBadData, message, f.topic.name, what, f.name, acceptLoss)
}

// errSuspect means that the position may no longer be in the topic.
var errSuspect = errors.New("the topic has changed")

func (f *follower) run(ctx context.Context) error {
	polling, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	endWatch := func() { stop(nil); watching.Wait() }
	defer endWatch()
	f.consume(0, f.known.Offsets)
	err := f.look(ctx)
	watching.Go(func() { stop(f.watch(polling)) })
	for err == nil {
		err = cmp.Or(f.poll(polling), context.Cause(polling))
	}
	if endWatch(); ctx.Err() != nil {
		return err
	}
	// What has been read is sound, whatever came after it.
	if failure := f.writer.commit(); failure != nil {
		return failure
	}
	if errors.Is(err, errSuspect) {
		_, err = f.check(ctx, f.writer.at)
		return cmp.Or(err, f.errLost("a partition's log was cut, and has grown again"))
	}
	if isBad(err) {
		_ = f.look(ctx) // It only brings the last report up to date.
	}
	return err
}

// consume starts to fetch some partitions.
func (f *follower) consume(first int, offsets []int64) {
	partitions := map[int32]kgo.Offset{}
	for i, offset := range offsets {
		partitions[int32(first+i)] = kgo.NoResetOffset().At(offset)
	}
	f.topic.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{f.topic.name: partitions})
}

// watch finds what the client's fetching passes over in silence.
func (f *follower) watch(ctx context.Context) (err error) {
	defer fault.Recover(&err)
	for err == nil {
		if err = wait.For(ctx, watchEvery); err == nil {
			err = f.look(ctx)
		}
	}
	return err
}

// look notes where the partitions end, and starts on those that are new.
func (f *follower) look(ctx context.Context) error {
	now := time.Now()
	id, partitions, err := f.topic.describe(ctx)
	if err != nil {
		return err
	} else if isOtherTopic(id, f.known.TopicID) {
		return errSuspect
	}
	if had := len(f.known.Offsets); partitions > had {
		f.known.extend(partitions)
		f.consume(had, f.known.Offsets[had:])
	}
	ends, err := f.topic.offsetsAt(ctx, len(f.known.Offsets), end, readAll)
	if err == nil {
		f.lag.noteEnds(now, ends)
	}
	return err
}

// poll writes the next records. It commits unless more are waiting, so that commits are large only while catching up.
func (f *follower) poll(ctx context.Context) error {
	if f.writer.open != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, linger)
		defer cancel()
	}
	fetches := f.topic.client.PollFetches(ctx)
	var failure error
	var isOther bool
	fetches.EachTopic(func(t kgo.FetchTopic) { isOther = isOther || isOtherTopic(t.TopicID, f.writer.at.TopicID) })
	if isOther {
		return errSuspect
	}
	var waiting int64
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if failure = cmp.Or(failure, f.explainFetch(p.Partition, p.Err)); len(p.Records) > 0 {
			waiting += max(0, p.LastStableOffset-p.Records[len(p.Records)-1].Offset-1)
		}
	})
	if records := fetches.Records(); len(records) > 0 {
		f.fitFetches(sizeOf(records), waiting > 0)
		if err := f.writer.write(records, waiting > 0); err != nil {
			return err
		}
		if open := f.writer.open; open == nil || !open.holds {
			recycle(records)
		}
	}
	if waiting <= 0 {
		return cmp.Or(f.writer.commit(), failure)
	}
	return failure
}

// fitFetches sizes the next fetches by the memory that the last has taken.
func (f *follower) fitFetches(bytes int64, moreFollow bool) {
	if bytes > pollBytes {
		f.fetchBytes = max(f.fetchBytes/2, minFetchBytes)
	} else if bytes < pollBytes/4 && moreFollow {
		f.fetchBytes = min(2*f.fetchBytes, maxFetchBytes)
	}
	f.topic.client.UpdateFetchMaxBytes(f.fetchBytes, f.fetchBytes/4)
}

func (f *follower) explainFetch(partition int32, err error) error {
	_, isLoss := errors.AsType[*kgo.ErrDataLoss](err)
	tooLarge, isTooLarge := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return nil
	case isLoss, errors.Is(err, kerr.OffsetOutOfRange):
		return errSuspect
	case isTooLarge:
		const message = "partition %d, offset %d: a batch of records is over %d MiB once it is decompressed; have the producer send " +
			"smaller ones, delete the records before offset %d from the partition, and run ALTER SOURCE %s SET (%s='true')"
		return fault.Bad(fault.StateLimit, message, partition, tooLarge.Offset, maxBatchBytes>>20, tooLarge.NextOffset, f.name, acceptLoss)
	}
	return f.topic.explain(err)
}
