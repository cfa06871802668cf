package lake

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/schema"
	"tarn/internal/base/shred"
	"tarn/lake/delta"
)

// rowIDFieldID is the Parquet field ID of the row ID, out of the way of every column's.
const rowIDFieldID = math.MaxInt32 - 1000

// CheckColumns refuses columns that the lake cannot hold. A table must pass before it is created
// or altered, or its rows could never leave the log.
func CheckColumns(columns []schema.Column) error {
	_, err := newLayout(columns)
	return err
}

// newLayout names columns and struct fields by their IDs, so that renaming one changes no file.
// Leaf 0 is the row ID.
func newLayout(columns []schema.Column) (*shred.Layout, error) {
	rowID := parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked)
	return shred.NewLayout((&schema.Table{Columns: columns}).Fields(), shred.Mapping{
		ID:      parquet.Group{schema.RowIDColumn: parquet.FieldID(rowID, rowIDFieldID)}.Fields()[0],
		StandIn: delta.StandIn,
		Label: func(column, ordinal int) (string, int) {
			id := int(columns[column].ID) + ordinal
			return FieldName(id), id
		},
	})
}

// FieldName is what the files call the column or the struct field with this ID.
func FieldName(id int) string { return fmt.Sprintf("c%08d", id) }

// StoredType is the type that the files have for one that is not nested.
func StoredType(t schema.Type) schema.Type { return delta.StandIn(t) }

func metadataOf(database uuid.UUID, table *schema.Table) (*delta.Metadata, error) {
	root := delta.Nested{Kind: "struct"}
	for _, column := range table.Columns {
		id := int(column.ID)
		root.Fields = append(root.Fields, deltaField(schema.Field{Name: column.Name, Type: column.Type}, &id))
	}
	text, err := json.Marshal(root)
	return &delta.Metadata{
		ID: uuid.NewSHA1(database, []byte(tableObject(table.ID, ""))).String(), Name: table.Name,
		Format: delta.Format{Provider: "parquet", Options: map[string]string{}}, Schema: string(text), PartitionColumns: []string{},
		Configuration: map[string]string{
			delta.MappingMode: "name", "delta.columnMapping.maxColumnId": strconv.Itoa(int(table.LastColumn)), "delta.enableDeletionVectors": "true",
		},
	}, err
}

func sameMetadata(a, b *delta.Metadata) bool {
	return a.ID == b.ID && a.Name == b.Name && a.Schema == b.Schema && a.Format.Provider == b.Format.Provider &&
		slices.Equal(a.PartitionColumns, b.PartitionColumns) && maps.Equal(a.Configuration, b.Configuration)
}

// deltaField numbers a column and the struct fields in it as newLayout does.
func deltaField(field schema.Field, nextID *int) delta.Field {
	id := *nextID
	*nextID++
	return delta.Field{Name: field.Name, Nullable: true, Mapping: delta.Mapping{ID: id, Name: FieldName(id)}, Type: *deltaType(field.Type, nextID)}
}

func deltaType(t schema.Type, nextID *int) *delta.Type {
	var converted delta.Type
	switch t.Kind {
	case schema.List:
		converted.Nested = delta.Nested{Kind: "array", Element: deltaType(t.Fields[0].Type, nextID), ContainsNull: true}
	case schema.Map:
		converted.Nested = delta.Nested{Kind: "map", Key: deltaType(t.Fields[0].Type, nextID), Value: deltaType(t.Fields[1].Type, nextID), ValueContainsNull: true}
	case schema.Struct:
		converted.Kind = "struct"
		for _, field := range t.Fields {
			converted.Fields = append(converted.Fields, deltaField(field, nextID))
		}
	default:
		converted = delta.Primitive(t)
	}
	return &converted
}
