package delta

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// EncodeCheckpoint returns the content of a checkpoint in one part.
func (s *Snapshot) EncodeCheckpoint() ([]byte, error) {
	actions := []Action{{Protocol: s.Protocol}, {Metadata: s.Metadata}}
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		actions = append(actions, Action{Add: s.Files[name]})
	}
	var content bytes.Buffer
	err := parquet.Write(&content, actions, parquet.Compression(&parquet.Snappy), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain))
	return content.Bytes(), err
}

// checkpoint reads leaves by the start of their paths, since writers differ in what they call the
// inner parts of a list or a map, and in the other columns that they add.
type checkpoint struct {
	file *parquet.File
	err  error
}

// decodeCheckpoint leaves out the removed files, which only tell a vacuum what to keep.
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
	features := c.leaf("protocol.readerFeatures", 0)
	for row, version := range c.leaf("protocol.minReaderVersion", 0) {
		actions = append(actions, Action{Protocol: &Protocol{Reader: version[0].Int32(), ReaderFeatures: features.texts(row)}})
	}
	name, provider, partitions, configuration := c.leaf("metaData.name", 0), c.leaf("metaData.format.provider", 0), c.leaf("metaData.partitionColumns", 0), c.maps("metaData.configuration")
	schemas := c.leaf("metaData.schemaString", 0)
	for row := range schemas {
		actions = append(actions, Action{Metadata: &Metadata{
			Name: name.text(row), Format: Format{Provider: provider.text(row)}, Schema: schemas.text(row),
			PartitionColumns: partitions.texts(row), Configuration: configuration[row],
		}})
	}
	sidecars := c.leaf("sidecar.path", 0)
	for row := range sidecars {
		actions = append(actions, Action{Sidecar: &Sidecar{sidecars.text(row)}})
	}
	return append(actions, c.adds()...), c.err
}

func (c *checkpoint) adds() (actions []Action) {
	paths, partitions, sizes, modified := c.leaf("add.path", 0), c.maps("add.partitionValues"), c.leaf("add.size", 0), c.leaf("add.modificationTime", 0)
	vector := func(name string) leaf { return c.leaf("add.deletionVector."+name, 0) }
	storage, place, offset, size, cardinality := vector("storageType"), vector("pathOrInlineDv"), vector("offset"), vector("sizeInBytes"), vector("cardinality")
	for row := range paths {
		add := &Add{Path: paths.text(row), Partition: partitions[row], Size: sizes.number(row), Modified: modified.number(row)}
		if storage[row] != nil {
			add.Vector = &Vector{Storage: storage.text(row), Place: place.text(row), Size: int32(size.number(row)), Cardinality: cardinality.number(row)}
			if offset[row] != nil {
				add.Vector.Offset = new(int32(offset.number(row)))
			}
		}
		actions = append(actions, Action{Add: add})
	}
	return actions
}

// leaf holds a column's values by row, for the rows that have any that is not NULL.
type leaf map[int][]parquet.Value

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
