package iceberg

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"

	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Partition is what the files of one partition have in common.
type Partition struct {
	// Key is equal for equal partitions of one spec. It is Everywhere for a spec that divides nothing.
	Key string
	// identity holds, by column ID, the values that are partitioned by as they are.
	identity map[int]any
}

// Everywhere is the key of the files that are not partitioned.
const Everywhere = ""

// partitions lets the files of one manifest share theirs.
type partitions struct {
	specID int
	fields []ice.PartitionField
	byKey  map[string]*Partition
}

func (s *Snapshot) partitionsOf(specID int) (*partitions, error) {
	spec := s.metadata.PartitionSpecByID(specID)
	if spec == nil {
		return nil, fmt.Errorf("the table has no partition spec %d", specID)
	}
	p := &partitions{specID: specID, byKey: map[string]*Partition{}}
	for _, field := range spec.Fields() {
		if !spec.IsUnpartitioned() {
			p.fields = append(p.fields, field)
		}
	}
	return p, nil
}

func (p *partitions) of(values map[int]any) *Partition {
	var key []byte
	for _, field := range p.fields {
		key = fmt.Appendf(key, "%d:%#v ", p.specID, widened(values[field.FieldID]))
	}
	partition := p.byKey[string(key)]
	if partition != nil {
		return partition
	}
	partition = &Partition{Key: string(key), identity: map[int]any{}}
	for _, field := range p.fields {
		if _, isIdentity := field.Transform.(ice.IdentityTransform); isIdentity {
			partition.identity[field.SourceID()] = values[field.FieldID]
		}
	}
	p.byKey[partition.Key] = partition
	return partition
}

// widened makes a value the same before and after its column is widened, and a day the same as a date or a number.
func widened(value any) any {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return v.Int()
	case v.CanFloat():
		return v.Float()
	}
	return value
}

// Fill returns the text of a column's value in a file of the partition that lacks the column, or nil for NULL.
func (p *Partition) Fill(column Column) (*string, error) {
	if p.hasPartOf(column.Origin) {
		return nil, fault.Unsupported("it lacks column %q and is partitioned by a field of that, which is not supported", column.Name)
	}
	value, isPartitioned := p.identity[*column.Origin.FieldID]
	if !isPartitioned {
		return column.Default, nil
	}
	moment := func(kind schema.Kind, ticks int64) *string {
		return new(string(row.AppendText(nil, &schema.Type{Kind: kind}, row.At(row.AppendInt(nil, ticks), 0))))
	}
	switch value := value.(type) {
	case nil:
		return nil, nil
	case ice.Date:
		return moment(schema.Date, int64(value)), nil
	case ice.Time:
		return moment(schema.Time, int64(value)), nil
	case ice.Timestamp:
		return moment(schema.Timestamp, int64(value)), nil
	case ice.TimestampNano:
		return moment(schema.TimestampNS, int64(value)), nil
	case ice.DecimalLiteral:
		return new(value.Val.ToString(int32(value.Scale))), nil
	case float32:
		return new(strconv.FormatFloat(float64(value), 'g', -1, 64)), nil
	case bool, int, int32, int64, float64, string, uuid.UUID:
		return new(fmt.Sprint(value)), nil
	}
	return nil, fault.Unsupported("it has column %q only as a partition value, which is not supported for the type %s", column.Name, column.Type)
}

func (p *Partition) hasPartOf(origin schema.Origin) bool {
	return slices.ContainsFunc(origin.Fields, func(field schema.Origin) bool {
		return p.identity[*field.FieldID] != nil || p.hasPartOf(field)
	})
}
