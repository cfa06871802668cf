package kafka

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/base/schema"
)

// position is how far a source has come.
type position struct {
	offsets
	memo
}

// offsets has an entry for each partition.
type offsets struct {
	// Offsets has that of the next record.
	Offsets []int64 `json:"offsets"`
	// Epochs has the leader's epoch of the last record, or noEpoch. It shows a log that was cut and has grown again.
	Epochs []int32 `json:"epochs"`
}

const noEpoch = -1

type memo struct {
	// TopicID is zero if the brokers are too old to have one.
	TopicID uuid.UUID `json:"topic_id"`
	// MadeTable is the table that the source made itself, and so adds columns to.
	MadeTable schema.TableID `json:"made_table,omitempty"`
}

func decodePosition(stored schema.Position) (p position, err error) {
	if err = cmp.Or(json.Unmarshal(stored.At, &p.offsets), json.Unmarshal(stored.Memo, &p.memo)); err == nil && len(p.Epochs) != len(p.Offsets) {
		err = errors.New("the stored position is damaged")
	}
	return p, err
}

func (p position) encode() (stored schema.Position, err error) {
	if stored.At, err = json.Marshal(p.offsets); err == nil {
		stored.Memo, err = json.Marshal(p.memo)
	}
	return stored, err
}

func (p position) clone() position {
	p.Offsets, p.Epochs = slices.Clone(p.Offsets), slices.Clone(p.Epochs)
	return p
}

// extend adds partitions, which are read from their start.
func (o *offsets) extend(partitions int) {
	for len(o.Offsets) < partitions {
		o.Offsets, o.Epochs = append(o.Offsets, 0), append(o.Epochs, noEpoch)
	}
}

// pass moves past a record.
func (o *offsets) pass(r *kgo.Record) {
	o.extend(int(r.Partition) + 1)
	o.Offsets[r.Partition], o.Epochs[r.Partition] = r.Offset+1, r.LeaderEpoch
}

// adjoins reports whether no offset is missing before a record. Those between the position and it are given.
func (o *offsets) adjoins(between []*kgo.Record, r *kgo.Record) bool {
	for _, earlier := range slices.Backward(between) {
		if earlier.Partition == r.Partition {
			return earlier.Offset+1 == r.Offset
		}
	}
	return int(r.Partition) < len(o.Offsets) && o.Offsets[r.Partition] == r.Offset
}

// behind counts the offsets that are left before ends. Transactions take some of them, and compaction leaves gaps.
func behind(offsets, ends []int64) (count int64) {
	for partition, end := range ends {
		if partition < len(offsets) {
			end -= offsets[partition]
		}
		count += max(end, 0)
	}
	return count
}
