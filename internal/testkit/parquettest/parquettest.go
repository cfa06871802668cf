// Package parquettest writes small Parquet files in the forms that other programs leave.
package parquettest

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// The repetitions of a node.
var (
	Required = parquet.Repetitions.Required
	Optional = parquet.Repetitions.Optional
	Repeated = parquet.Repetitions.Repeated
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Int returns a leaf of INT64.
func Int(name string, repetition parquet.Repetition) schema.Node {
	return schema.NewInt64Node(name, repetition, -1)
}

// Leaf returns a required column named x.
func Leaf(logical schema.LogicalType, physical parquet.Type, length int) schema.Node {
	return must(schema.NewPrimitiveNodeLogical("x", Required, logical, physical, length, -1))
}

// Group returns a group, with or without an annotation.
func Group(name string, repetition parquet.Repetition, kind schema.ConvertedType, fields ...schema.Node) schema.Node {
	return must(schema.NewGroupNodeConverted(name, repetition, fields, kind, -1))
}

// Values is the content of one leaf: a slice of its physical type, and its levels.
type Values struct {
	Of                any
	Defined, Repeated []int16
}

// File has one column and one row group.
type File struct {
	Column schema.Node
	Leaves []Values
	// Arrow, if set, is the column's type in the Arrow schema that is added.
	Arrow   arrow.DataType
	Options []parquet.WriterProperty
}

// Durations returns a column x as pyarrow writes it.
func Durations(unit arrow.TimeUnit, ticks ...int64) File {
	return File{Column: Int("x", Required), Leaves: []Values{{Of: ticks}}, Arrow: &arrow.DurationType{Unit: unit}}
}

// String returns the file's bytes.
func (f File) String() string {
	var out bytes.Buffer
	root := Group("root", Required, schema.ConvertedTypes.None, f.Column).(*schema.GroupNode)
	w := file.NewParquetWriter(&out, root, file.WithWriterProps(parquet.NewWriterProperties(f.Options...)))
	group := must(w.AppendRowGroupChecked())
	for _, leaf := range f.Leaves {
		switch column := must(group.NextColumn()).(type) {
		case *file.Int32ColumnChunkWriter:
			must(column.WriteBatch(leaf.Of.([]int32), leaf.Defined, leaf.Repeated))
		case *file.Int64ColumnChunkWriter:
			must(column.WriteBatch(leaf.Of.([]int64), leaf.Defined, leaf.Repeated))
		case *file.Int96ColumnChunkWriter:
			must(column.WriteBatch(leaf.Of.([]parquet.Int96), leaf.Defined, leaf.Repeated))
		case *file.Float32ColumnChunkWriter:
			must(column.WriteBatch(leaf.Of.([]float32), leaf.Defined, leaf.Repeated))
		case *file.ByteArrayColumnChunkWriter:
			must(column.WriteBatch(leaf.Of.([]parquet.ByteArray), leaf.Defined, leaf.Repeated))
		case *file.FixedLenByteArrayColumnChunkWriter:
			must(column.WriteBatch(leaf.Of.([]parquet.FixedLenByteArray), leaf.Defined, leaf.Repeated))
		}
	}
	if f.Arrow != nil {
		var stream bytes.Buffer
		fields := []arrow.Field{{Name: f.Column.Name(), Type: f.Arrow}}
		must(0, ipc.NewWriter(&stream, ipc.WithSchema(arrow.NewSchema(fields, nil))).Close())
		const endOfStreamBytes = 8
		message := stream.Bytes()[:stream.Len()-endOfStreamBytes]
		must(0, w.AppendKeyValueMetadata("ARROW:schema", base64.StdEncoding.EncodeToString(message)))
	}
	must(0, w.Close())
	return out.String()
}

// Split returns what comes before a file's footer, and the footer.
func Split(content []byte) (pages, footer []byte) {
	end := len(content) - 8
	start := end - int(binary.LittleEndian.Uint32(content[end:]))
	return content[:start], content[start:end]
}

// Join is the inverse of Split.
func Join(pages, footer []byte) []byte {
	return slices.Concat(pages, footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte("PAR1"))
}

// Edited returns the file with some bytes of its footer, which occur once, replaced.
func (f File) Edited(old, replacement string) string {
	pages, footer := Split([]byte(f.String()))
	if bytes.Count(footer, []byte(old)) != 1 {
		panic("the bytes to replace are not in the footer once")
	}
	return string(Join(pages, bytes.Replace(footer, []byte(old), []byte(replacement), 1)))
}
