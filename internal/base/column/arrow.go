package column

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"tarn/internal/base/schema"
)

// NanosPerMicro scales the time of an INTERVAL to Arrow's.
const NanosPerMicro = 1000

// extensions holds Arrow's canonical extension types. A reader without them sees the plain type.
var extensions = map[schema.Family]string{schema.UUIDFamily: "arrow.uuid", schema.JSONFamily: "arrow.json"}

// ArrowFields describes columns as Arrow does.
func ArrowFields(columns []schema.Field) []arrow.Field {
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		fields[i] = arrow.Field{Name: column.Name, Type: arrowType(column.Type), Nullable: true}
		if name, extended := extensions[column.Type.Kind.Family()]; extended {
			keys := []string{ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName}
			fields[i].Metadata = arrow.NewMetadata(keys, []string{name, ""})
		}
	}
	return fields
}

func arrowType(t schema.Type) arrow.DataType {
	switch parts := ArrowFields(t.Fields); t.Kind {
	case schema.Decimal:
		return &arrow.Decimal128Type{Precision: int32(t.Precision), Scale: int32(t.Scale)}
	case schema.List:
		parts[0].Name = "item"
		return arrow.ListOfField(parts[0])
	case schema.Map:
		parts[0].Nullable = false
		return arrow.MapOfFields(parts[0], parts[1])
	case schema.Struct:
		return arrow.StructOf(parts...)
	}
	return t.Kind.Traits().Arrow
}

// Arrow returns the batch under a schema of its ArrowFields. The result shares the batch's memory, so
// it is valid until Reset. Only intervals are copied, and their times must fit in nanoseconds.
func (b Batch) Arrow(described *arrow.Schema) arrow.RecordBatch {
	columns := make([]arrow.Array, len(b))
	for i := range b {
		columns[i] = array.MakeFromData(b[i].arrowData(described.Field(i).Type))
	}
	return array.NewRecordBatch(described, columns, int64(b.Len()))
}

// View returns some slots of an Arrow array whose values lie as those of v's type do. That is neither BOOLEAN nor
// nested. The view shares the array's memory, so it is only for reading. It checks no value and no offset.
func (v *Vector) View(values arrow.ArrayData, from, to int) Vector {
	view, buffers := Vector{Type: v.Type, Len: to - from, family: v.family, width: v.width}, values.Buffers()
	from, to = from+values.Offset(), to+values.Offset()
	if values.NullN() != 0 && buffers[0] != nil && buffers[0].Len() > 0 {
		view.Validity = make([]byte, bitutil.BytesForBits(int64(view.Len)))
		bitutil.CopyBitmap(buffers[0].Bytes(), from, view.Len, view.Validity, 0)
		view.Nulls = view.Len - bitutil.CountSetBits(view.Validity, 0, view.Len)
	}
	if v.width > 0 {
		view.Data = buffers[1].Bytes()[from*v.width : to*v.width]
		return view
	}
	if view.Offsets = arrow.GetData[int32](buffers[1].Bytes())[from : to+1]; buffers[2] != nil {
		view.Data = buffers[2].Bytes()
	}
	return view
}

func (v *Vector) arrowData(t arrow.DataType) arrow.ArrayData {
	buffers := []*memory.Buffer{memory.NewBufferBytes(v.Validity)}
	if v.Offsets != nil {
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(v.Offsets)))
	}
	var children []arrow.ArrayData
	switch t := t.(type) {
	case *arrow.MapType:
		// Arrow has a struct between a map and its keys and values.
		parts := []arrow.ArrayData{v.Children[0].arrowData(t.KeyType()), v.Children[1].arrowData(t.ItemType())}
		children = append(children, array.NewData(t.Elem(), v.Children.Len(), []*memory.Buffer{nil}, parts, 0, 0))
	case arrow.NestedType:
		for i, field := range t.Fields() {
			children = append(children, v.Children[i].arrowData(field.Type))
		}
	case *arrow.MonthDayNanoIntervalType:
		intervals := slices.Clone(arrow.GetData[arrow.MonthDayNanoInterval](v.Data))
		for i := range intervals {
			intervals[i].Nanoseconds *= NanosPerMicro
		}
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(intervals)))
	default:
		buffers = append(buffers, memory.NewBufferBytes(v.Data))
	}
	return array.NewData(t, v.Len, buffers, children, v.Nulls, 0)
}
