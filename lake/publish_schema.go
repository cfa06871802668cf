package lake

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"tarn/internal/base/schema"
	"tarn/lake/delta"
)

// The features that a reader may need.
const mappingFeature, vectorsFeature, wallClockFeature = "columnMapping", "deletionVectors", "timestampNtz"

// managedFeature is a writer's that no other program knows, so that none writes or vacuums here.
const managedFeature = "tarnManaged"

// protocolOf asks for the features that a part needs. Unless it is plain, it keeps those that earlier versions have needed,
// so that a reader does not work on one day and fail on the next.
func protocolOf(part Part, before *delta.Protocol) *delta.Protocol {
	table := part.Definition
	needs := map[string]bool{
		mappingFeature:   !table.HasOwnNames(),
		vectorsFeature:   slices.ContainsFunc(part.Rows.Files, func(f *File) bool { return f.Tombstones == 0 && f.hasDeadRows() }),
		wallClockFeature: slices.ContainsFunc(table.Fields(), hasWallClock),
	}
	protocol := &delta.Protocol{Reader: 1, Writer: 7}
	for _, feature := range slices.Sorted(maps.Keys(needs)) {
		if needs[feature] || before != nil && !table.Options.IsPlain && slices.Contains(before.ReaderFeatures, feature) {
			protocol.Reader, protocol.ReaderFeatures = 3, append(protocol.ReaderFeatures, feature)
		}
	}
	protocol.WriterFeatures = append(slices.Clip(protocol.ReaderFeatures), managedFeature)
	return protocol
}

func hasWallClock(field schema.Field) bool {
	return field.Type.Kind == schema.Timestamp || slices.ContainsFunc(field.Type.Fields, hasWallClock)
}

func metadataOf(database uuid.UUID, table *schema.Table, protocol *delta.Protocol) (*delta.Metadata, error) {
	root, isMapped := delta.Nested{Kind: "struct"}, slices.Contains(protocol.ReaderFeatures, mappingFeature)
	for _, column := range table.Columns {
		described := describer{column: &column, isMapped: isMapped}
		root.Fields = append(root.Fields, described.field(schema.Field{Name: column.Name, Type: column.Type}))
	}
	settings := map[string]string{}
	if isMapped {
		settings[delta.MappingMode], settings["delta.columnMapping.maxColumnId"] = "name", strconv.Itoa(int(table.LastColumn))
	}
	if slices.Contains(protocol.ReaderFeatures, vectorsFeature) {
		settings["delta.enableDeletionVectors"] = "true"
	}
	text, err := json.Marshal(root)
	return &delta.Metadata{
		ID: uuid.NewSHA1(database, []byte(tableObject(table.ID, ""))).String(), Name: table.Name,
		Format: delta.Format{Provider: "parquet", Options: map[string]string{}}, Schema: string(text), PartitionColumns: []string{},
		Configuration: settings,
	}, err
}

func sameMetadata(a, b *delta.Metadata) bool {
	return a.ID == b.ID && a.Name == b.Name && a.Schema == b.Schema && a.Format.Provider == b.Format.Provider &&
		slices.Equal(a.PartitionColumns, b.PartitionColumns) && maps.Equal(a.Configuration, b.Configuration)
}

// describer numbers a column and the struct fields in it as newLayout does.
type describer struct {
	column   *schema.Column
	isMapped bool
	ordinal  int
}

func (d *describer) field(field schema.Field) delta.Field {
	described := delta.Field{Name: field.Name, Nullable: true}
	if d.isMapped {
		described.Mapping = delta.Mapping{ID: int(d.column.ID) + d.ordinal, Name: d.column.StoredName(d.ordinal, field.Name)}
	}
	d.ordinal++
	described.Type = *d.typ(field.Type)
	return described
}

func (d *describer) typ(t schema.Type) *delta.Type {
	var converted delta.Type
	switch t.Kind {
	case schema.List:
		converted.Nested = delta.Nested{Kind: "array", Element: d.typ(t.Fields[0].Type), ContainsNull: true}
	case schema.Map:
		converted.Nested = delta.Nested{Kind: "map", Key: d.typ(t.Fields[0].Type), Value: d.typ(t.Fields[1].Type), ValueContainsNull: true}
	case schema.Struct:
		converted.Kind = "struct"
		for _, field := range t.Fields {
			converted.Fields = append(converted.Fields, d.field(field))
		}
	default:
		converted = delta.Primitive(t)
	}
	return &converted
}
