package lake

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"tarn/internal/delta"
	"tarn/internal/row"
	"tarn/internal/schema"
)

// checkpointEvery bounds the commits that a reader replays, and that are kept for it.
const checkpointEvery = 20

// The writer feature is one that no other program knows, so that none writes or vacuums here.
var publishedProtocol = &delta.Protocol{
	Reader: 3, Writer: 7,
	ReaderFeatures: []string{"columnMapping", "deletionVectors", "timestampNtz"},
	WriterFeatures: []string{"columnMapping", "deletionVectors", "timestampNtz", "tarnManaged"},
}

// publication is the newest version of a table's Delta log.
type publication struct {
	delta.Segment
	*delta.Snapshot
	// part names the part that the version stands for, if that is known.
	part string
}

// Location tells an outside reader where a table is.
func (l *Lake) Location(table schema.TableID) string {
	return l.storage.Locate(strings.TrimSuffix(tableObject(table, ""), "/"))
}

func logObject(table schema.TableID, name string) string {
	return tableObject(table, delta.LogDir+"/"+name)
}

// Publish gives each table of the installed manifest a Delta version, unless it has not changed or
// still has Outdated files. It must not be called concurrently with Install or Collect.
func (l *Lake) Publish(manifest *Manifest) (failures error) {
	maps.DeleteFunc(l.published, func(table schema.TableID, _ *publication) bool { return l.parts[table].name == "" })
	var logs map[string][]string
	for _, part := range manifest.Parts {
		table := part.Definition.ID
		current := l.published[table]
		if part.Definition.Source != nil || current != nil && current.part == l.parts[table].name {
			continue
		}
		var err error
		if current == nil {
			if logs == nil {
				logs = l.listLogs()
			}
			current, err = l.loadPublication(table, logs[logObject(table, "")])
		}
		if l.published[table] = current; err == nil && part.Rows.Outdated(part.Definition) == nil {
			err = l.publish(manifest, part, current)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("publish table %q in %s: %w", part.Definition.Name, l.Location(table), err))
		}
	}
	return failures
}

func (l *Lake) listLogs() map[string][]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	logs := map[string][]string{}
	for object := range l.objects {
		dir, name := path.Split(object)
		logs[dir] = append(logs[dir], name)
	}
	return logs
}

func (l *Lake) loadPublication(table schema.TableID, names []string) (*publication, error) {
	segment, err := delta.FindSegment(names)
	snapshot := &delta.Snapshot{Files: map[string]*delta.Add{}}
	if err == nil && segment.Version >= 0 {
		snapshot, err = segment.Load(func(name string) ([]byte, error) { return l.get(logObject(table, name), 0, wholeObject) })
	}
	if err != nil {
		return nil, fmt.Errorf("%s; stop the server and remove that table's %s, which is then written anew", err.Error(), delta.LogDir)
	}
	return &publication{Segment: segment, Snapshot: snapshot}, nil
}

func (l *Lake) publish(manifest *Manifest, part Part, current *publication) error {
	actions, err := current.changesTo(manifest.Database, part)
	if err != nil {
		return err
	}
	table := part.Definition.ID
	if len(actions) > 0 {
		info := map[string]any{"timestamp": time.Now().UnixMilli(), "operation": "WRITE", "engineInfo": "tarn", "tarnCommit": manifest.Commit}
		content, err := delta.EncodeCommit(slices.Concat([]delta.Action{{Info: info}}, actions))
		if err != nil {
			return err
		}
		name := delta.CommitName(current.Version + 1)
		if err := l.putInLog(table, name, content); err != nil {
			return err
		}
		current.Apply(actions)
		current.Version, current.Commits = current.Version+1, append(current.Commits, name)
	}
	if len(current.Commits) > checkpointEvery {
		content, err := current.EncodeCheckpoint()
		if err != nil {
			return err
		}
		if err := l.putInLog(table, delta.CheckpointName(current.Version), content); err != nil {
			return err
		}
		current.Checkpoint, current.Commits = []string{delta.CheckpointName(current.Version)}, nil
	}
	current.part = l.parts[table].name
	return nil
}

// putInLog has the log read again after a failure, since the object may exist all the same.
func (l *Lake) putInLog(table schema.TableID, name string, content []byte) error {
	name = logObject(table, name)
	err := l.put(name, content)
	if l.release(name); err != nil {
		delete(l.published, table)
		l.forgetIfAbsent(name)
	}
	return err
}

func (p *publication) changesTo(database uuid.UUID, part Part) (actions []delta.Action, err error) {
	if p.Protocol == nil {
		actions = append(actions, delta.Action{Protocol: publishedProtocol})
	}
	metadata, err := metadataOf(database, part.Definition)
	if err != nil {
		return nil, err
	}
	if p.Metadata == nil || p.Metadata.Name != metadata.Name || p.Metadata.Schema != metadata.Schema {
		actions = append(actions, delta.Action{Metadata: metadata})
	}
	now, removed := time.Now().UnixMilli(), maps.Clone(p.Files)
	for _, file := range part.Rows.Files {
		if file.Tombstones != 0 {
			continue
		}
		add := &delta.Add{
			Path: path.Base(file.Name) + ".parquet", Partition: map[string]string{}, Size: file.Bytes, Modified: now,
			DataChange: true, Stats: fmt.Sprintf(`{"numRecords":%d}`, file.Rows),
		}
		if place := file.vector.Load(); place != nil {
			if add.Vector, err = delta.NewVector(path.Base(place.Name), place.Offset, place.Bytes, file.Rows-file.liveRows()); err != nil {
				return nil, err
			}
		}
		if before := removed[add.Path]; before != nil && before.Vector.ID() == add.Vector.ID() {
			delete(removed, add.Path)
		} else {
			actions = append(actions, delta.Action{Add: add})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(removed)) {
		actions = append(actions, delta.Action{Remove: &delta.Remove{Path: name, Deleted: now, DataChange: true, Vector: removed[name].Vector}})
	}
	return actions, nil
}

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

// deltaField numbers a column and the struct fields in it as newLayout does.
func deltaField(field schema.Field, nextID *int) delta.Field {
	id := *nextID
	*nextID++
	return delta.Field{Name: field.Name, Nullable: true, Mapping: delta.Mapping{ID: id, Name: physicalName(id)}, Type: *deltaType(field.Type, nextID)}
}

// Delta has no unsigned integers and no TIME. deltaLeaf writes these types for them.
var standIns = map[schema.Kind]schema.Type{
	schema.UTinyInt: {Kind: schema.SmallInt}, schema.USmallInt: {Kind: schema.Integer}, schema.UInteger: {Kind: schema.BigInt},
	schema.UBigInt: {Kind: schema.Decimal, Precision: 20}, schema.Time: {Kind: schema.BigInt},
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
		if standIn, has := standIns[t.Kind]; has {
			t = standIn
		}
		converted.Primitive = cmp.Or(delta.Primitive(t).Primitive, "string")
	}
	return &converted
}

// Outdated returns a file that an outside reader would misread, or nil. Such a reader knows neither
// the value that a new column has in old rows, nor how a type was widened.
func (t *Table) Outdated(definition *schema.Table) *File {
	for _, file := range t.Files {
		if file.Layout == definition.Layout || file.Tombstones != 0 {
			continue
		}
		former := definition.ColumnsAt(file.Layout)
		for _, column := range definition.Columns {
			position := slices.IndexFunc(former, func(old schema.Column) bool { return old.ID == column.ID })
			if position < 0 && len(column.Fill) > 0 && row.At(column.Fill, 0) != nil || position >= 0 && !former[position].Type.Equal(column.Type) {
				return file
			}
		}
	}
	return nil
}

// objects lists what a reader of the version may open.
func (p *publication) objects(table schema.TableID) (names []string) {
	for _, name := range slices.Concat(p.Checkpoint, p.Commits, []string{delta.CommitName(p.Version)}) {
		names = append(names, logObject(table, name))
	}
	for name, add := range p.Files {
		if names = append(names, tableObject(table, name)); add.Vector != nil {
			vector, _ := add.Vector.Path()
			names = append(names, tableObject(table, vector))
		}
	}
	return names
}
