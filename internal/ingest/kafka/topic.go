package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/source"
)

// topic asks the brokers about one. Its errors are fit for users.
type topic struct {
	client *kgo.Client
	name   string
}

// missingTopic does not stop a source, since a broker that has just started may not know of the topic yet.
type missingTopic struct{ error }

func (m missingTopic) Unwrap() error { return m.error }

// refuseMissing is for a statement, which should fail as a mistake does.
func refuseMissing(err error) error {
	if missing, isMissing := errors.AsType[missingTopic](err); isMissing {
		return fault.Bad(fault.StateUndefinedObject, "%v; create it first, or correct the option topic", missing)
	}
	return err
}

func unavailable(format string, args ...any) error {
	return fault.New(fault.Unavailable, fault.StateUnavailable, format, args...)
}

func (t topic) explain(err error) error {
	_, isUnanswered := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID):
		return missingTopic{unavailable("topic %q does not exist", t.name)}
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fault.Bad(fault.StateForbidden, "Kafka does not let the connection's user read topic %q; grant it Describe and Read", t.name)
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return unavailable("Kafka refuses the connection's user, password or sasl mechanism")
	case isUnanswered, errors.Is(err, io.EOF):
		return unavailable("the broker hung up; if it never answers, check tls, sasl and the password in the connection's URL")
	}
	return source.Interrupted("read from Kafka", err)
}

func (t topic) ask(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	response, err := t.client.Request(ctx, request)
	return response, t.explain(err)
}

func (t topic) describe(ctx context.Context) (id uuid.UUID, partitions int, err error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.name}}
	response, err := t.ask(ctx, request)
	if err != nil {
		return id, 0, err
	}
	for _, described := range response.(*kmsg.MetadataResponse).Topics {
		if err := kerr.ErrorForCode(described.ErrorCode); err != nil || len(described.Partitions) > 0 {
			return described.TopicID, len(described.Partitions), t.explain(err)
		}
	}
	return id, 0, t.explain(kerr.UnknownTopicOrPartition)
}

// The isolation levels. At the second, a partition ends at its oldest open transaction.
const readAll, readCommitted = 0, 1

// offsetsAt gives each partition's first offset from a time on, which may be beginning or end. It is -1 if there is none.
func (t topic) offsetsAt(ctx context.Context, partitions int, time int64, isolation int8) ([]int64, error) {
	asked := kmsg.ListOffsetsRequestTopic{Topic: t.name}
	for partition := range int32(partitions) {
		each := kmsg.NewListOffsetsRequestTopicPartition()
		each.Partition, each.Timestamp = partition, time
		asked.Partitions = append(asked.Partitions, each)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel, request.Topics = isolation, []kmsg.ListOffsetsRequestTopic{asked}
	response, err := t.ask(ctx, request)
	if err != nil {
		return nil, err
	}
	found, count := make([]int64, partitions), 0
	for _, answered := range response.(*kmsg.ListOffsetsResponse).Topics {
		for _, each := range answered.Partitions {
			if err := kerr.ErrorForCode(each.ErrorCode); err != nil {
				return nil, t.explain(err)
			}
			found[each.Partition] = each.Offset
			count++
		}
	}
	if count != partitions {
		return nil, t.explain(kerr.LeaderNotAvailable)
	}
	return found, nil
}

func (t topic) startAt(ctx context.Context, time int64) (at position, err error) {
	var partitions int
	if at.TopicID, partitions, err = t.describe(ctx); err != nil {
		return at, err
	}
	// The ends are asked for first, so that a record which comes in between is not passed.
	ends, err := t.offsetsAt(ctx, partitions, end, readCommitted)
	if err != nil {
		return at, err
	}
	if at.Offsets, err = t.offsetsAt(ctx, partitions, time, readCommitted); err != nil {
		return at, err
	}
	at.Epochs = slices.Repeat([]int32{noEpoch}, partitions)
	for partition, offset := range at.Offsets {
		if offset < 0 {
			at.Offsets[partition] = ends[partition]
		}
	}
	return at, nil
}

func isOtherTopic(id, known uuid.UUID) bool {
	return id != known && id != uuid.Nil && known != uuid.Nil
}

// review describes what the topic no longer has of a position. It returns the nearest one from which no record is read twice.
func (t topic) review(ctx context.Context, from position) (at position, losses []string, err error) {
	id, partitions, err := t.describe(ctx)
	if err != nil {
		return from, nil, err
	}
	if at = from.clone(); isOtherTopic(id, at.TopicID) {
		anew, err := t.startAt(ctx, beginning)
		at.offsets, at.TopicID = anew.offsets, anew.TopicID
		return at, []string{"it was deleted and made again, or the connection leads to another cluster"}, err
	}
	if partitions < len(at.Offsets) && id != uuid.Nil {
		return from, nil, t.explain(kerr.LeaderNotAvailable) // This broker has yet to hear of the others.
	} else if partitions < len(at.Offsets) {
		at.Offsets, at.Epochs = at.Offsets[:partitions], at.Epochs[:partitions]
		losses = append(losses, "it has fewer partitions than it had")
	}
	at.extend(partitions)
	at.TopicID = cmp.Or(id, at.TopicID)
	starts, err := t.offsetsAt(ctx, partitions, beginning, readAll)
	if err != nil {
		return from, nil, err
	}
	ends, err := t.endsOfEpochs(ctx, at.Epochs)
	if err != nil {
		return from, nil, err
	}
	for partition, offset := range at.Offsets {
		switch start, end := starts[partition], max(starts[partition], ends[partition]); {
		case offset < start:
			losses = append(losses, fmt.Sprintf("offsets %d to %d of partition %d expired before they were read", offset, start-1, partition))
			at.Offsets[partition], at.Epochs[partition] = start, noEpoch
		case offset > end:
			losses = append(losses, fmt.Sprintf("partition %d was truncated to offset %d, after it had been read up to %d", partition, end, offset-1))
			at.Offsets[partition], at.Epochs[partition] = end, noEpoch
		}
	}
	return at, losses, nil
}

// endsOfEpochs gives, for each partition, where the records of a later leader begin, or else its end.
func (t topic) endsOfEpochs(ctx context.Context, epochs []int32) ([]int64, error) {
	ends, err := t.offsetsAt(ctx, len(epochs), end, readAll)
	asked := kmsg.OffsetForLeaderEpochRequestTopic{Topic: t.name}
	for partition, epoch := range epochs {
		if each := kmsg.NewOffsetForLeaderEpochRequestTopicPartition(); epoch != noEpoch {
			each.Partition, each.LeaderEpoch = int32(partition), epoch
			asked.Partitions = append(asked.Partitions, each)
		}
	}
	if err != nil || asked.Partitions == nil {
		return ends, err
	}
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID, request.Topics = -1, []kmsg.OffsetForLeaderEpochRequestTopic{asked}
	response, err := t.ask(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, answered := range response.(*kmsg.OffsetForLeaderEpochResponse).Topics {
		for _, each := range answered.Partitions {
			if err := kerr.ErrorForCode(each.ErrorCode); err != nil {
				return nil, t.explain(err)
			} else if each.EndOffset >= 0 {
				ends[each.Partition] = min(ends[each.Partition], each.EndOffset)
			}
		}
	}
	return ends, nil
}
