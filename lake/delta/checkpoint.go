package delta

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// actions lists the rows of the snapshot's checkpoint.
func (s *Snapshot) actions() []Action {
	actions := []Action{{Protocol: s.Protocol}, {Metadata: s.Metadata}}
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		actions = append(actions, Action{Add: s.Files[name]})
	}
	for _, key := range slices.Sorted(maps.Keys(s.Removed)) {
		actions = append(actions, Action{Remove: s.Removed[key]})
	}
	return actions
}

// EncodeCheckpoint returns the content of a checkpoint in one part.
func (s *Snapshot) EncodeCheckpoint() ([]byte, error) {
	var content bytes.Buffer
	plainText := parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain)
	err := parquet.Write(&content, s.actions(), parquet.Compression(&parquet.Snappy), plainText)
	return content.Bytes(), err
}

// LastCheckpoint returns the content of LastCheckpointName for a snapshot that is a whole checkpoint.
func (s *Snapshot) LastCheckpoint(version int64) []byte {
	const form = `{"version":%d,"size":%d,"numOfAddFiles":%d}` + "\n"
	return fmt.Appendf(nil, form, version, 2+len(s.Files)+len(s.Removed), len(s.Files))
}

// LastCheckpointVersion reads the version in what LastCheckpoint returned.
func LastCheckpointVersion(content []byte) (version int64, sound bool) {
	var last struct{ Version *int64 }
	if json.Unmarshal(content, &last) != nil || last.Version == nil {
		return 0, false
	}
	return *last.Version, true
}

// checkpoint reads leaves by the start of their paths, since writers differ in what they call the
// inner parts of a list or a map, and in the other columns that they add.
type checkpoint struct {
	file *parquet.File
	err  error
}

// decodeCheckpoint must read every field of an Action, since the next checkpoint is written from them.
func decodeCheckpoint(data []byte) (actions []Action, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is not a sound checkpoint: %v", cause)
		}
	}()
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	c := &checkpoint{file: file}
	actions = slices.Concat(c.protocols(), c.metadata(), c.sidecars(), c.adds(), c.removes())
	return actions, c.err
}

func (c *checkpoint) protocols() (actions []Action) {
	field := c.fields("protocol")
	reader, writer := field("minReaderVersion"), field("minWriterVersion")
	readerFeatures, writerFeatures := field("readerFeatures"), field("writerFeatures")
	for _, row := range reader.rows() {
		actions = append(actions, Action{Protocol: &Protocol{
			Reader: int32(reader.number(row)), Writer: int32(writer.number(row)),
			ReaderFeatures: readerFeatures.texts(row), WriterFeatures: writerFeatures.texts(row),
		}})
	}
	return actions
}

func (c *checkpoint) metadata() (actions []Action) {
	field := c.fields("metaData")
	id, name, provider := field("id"), field("name"), field("format.provider")
	schemas, partitions := field("schemaString"), field("partitionColumns")
	options, configuration := c.maps("metaData.format.options"), c.maps("metaData.configuration")
	for _, row := range schemas.rows() {
		actions = append(actions, Action{Metadata: &Metadata{
			ID: id.text(row), Name: name.text(row), Format: Format{provider.text(row), options[row]},
			Schema: schemas.text(row), PartitionColumns: partitions.texts(row), Configuration: configuration[row],
		}})
	}
	return actions
}

func (c *checkpoint) sidecars() (actions []Action) {
	paths := c.fields("sidecar")("path")
	for _, row := range paths.rows() {
		actions = append(actions, Action{Sidecar: &Sidecar{paths.text(row)}})
	}
	return actions
}

func (c *checkpoint) adds() (actions []Action) {
	field := c.fields("add")
	paths, sizes, modified := field("path"), field("size"), field("modificationTime")
	dataChange, stats, firstVersion := field("dataChange"), field("stats"), field("defaultRowCommitVersion")
	partitions, vectors := c.maps("add.partitionValues"), c.vectors("add")
	for _, row := range paths.rows() {
		actions = append(actions, Action{Add: &Add{
			Path: paths.text(row), Partition: partitions[row], Size: sizes.number(row), Modified: modified.number(row),
			DataChange: dataChange.number(row) != 0, Stats: stats.text(row), Vector: vectors[row],
			FirstVersion: firstVersion.number(row),
		}})
	}
	return actions
}

func (c *checkpoint) removes() (actions []Action) {
	field := c.fields("remove")
	paths, deleted, dataChange := field("path"), field("deletionTimestamp"), field("dataChange")
	vectors := c.vectors("remove")
	for _, row := range paths.rows() {
		actions = append(actions, Action{Remove: &Remove{
			Path: paths.text(row), Deleted: deleted.number(row), DataChange: dataChange.number(row) != 0, Vector: vectors[row],
		}})
	}
	return actions
}

func (c *checkpoint) vectors(action string) map[int]*Vector {
	field, byRow := c.fields(action+".deletionVector"), map[int]*Vector{}
	storage, place, offset := field("storageType"), field("pathOrInlineDv"), field("offset")
	size, cardinality := field("sizeInBytes"), field("cardinality")
	for row := range storage {
		byRow[row] = &Vector{
			Storage: storage.text(row), Place: place.text(row),
			Size: int32(size.number(row)), Cardinality: cardinality.number(row),
		}
		if offset[row] != nil {
			byRow[row].Offset = new(int32(offset.number(row)))
		}
	}
	return byRow
}

// fields returns a reader of the leaves in one struct.
func (c *checkpoint) fields(parent string) func(name string) leaf {
	return func(name string) leaf { return c.leaf(parent+"."+name, 0) }
}

// leaf holds a column's values by row, for the rows that have any that is not NULL.
type leaf map[int][]parquet.Value

func (l leaf) rows() []int { return slices.Sorted(maps.Keys(l)) }

func (l leaf) texts(row int) (texts []string) {
	for _, value := range l[row] {
		texts = append(texts, string(value.ByteArray()))
	}
	return texts
}

func (l leaf) text(row int) string { return strings.Join(l.texts(row), "") }

func (l leaf) number(row int) int64 {
	if l[row] == nil {
		return 0
	}
	return l[row][0].Int64()
}

func (c *checkpoint) maps(path string) map[int]map[string]string {
	keys, values, byRow := c.leaf(path, 0), c.leaf(path, 1), map[int]map[string]string{}
	for row := range keys {
		byRow[row] = map[string]string{}
		texts := values.texts(row)
		for i, key := range keys.texts(row) {
			if byRow[row][key] = ""; texts != nil {
				byRow[row][key] = texts[i]
			}
		}
	}
	return byRow
}

// leaf reads the nth leaf under a path. One that the file lacks is all NULL.
func (c *checkpoint) leaf(path string, nth int) leaf {
	for index, names := range c.file.Schema().Columns() {
		if !strings.HasPrefix(strings.Join(names, ".")+".", path+".") {
			continue
		}
		if nth--; nth < 0 {
			return c.readLeaf(index)
		}
	}
	return nil
}

func (c *checkpoint) readLeaf(index int) leaf {
	byRow, row := leaf{}, -1
	var inRow []parquet.Value
	buffer := make([]parquet.Value, 1024)
	for _, group := range c.file.RowGroups() {
		values := parquet.NewColumnChunkValueReader(group.ColumnChunks()[index])
		var err error
		for err == nil {
			var n int
			n, err = values.ReadValues(buffer)
			for _, value := range buffer[:n] {
				if value.RepetitionLevel() == 0 {
					row, inRow = row+1, nil
				}
				if inRow = append(inRow, value.Clone()); !value.IsNull() || byRow[row] != nil {
					byRow[row] = inRow
				}
			}
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		c.err = errors.Join(c.err, err, values.Close())
	}
	return byRow
}
