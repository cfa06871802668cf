package lake

import (
	"fmt"
	"math"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/schema"
	"tarn/internal/base/shred"
)

// rowIDFieldID is the Parquet field ID of the row ID, out of the way of every column's.
const rowIDFieldID = math.MaxInt32 - 1000

// CheckColumns refuses columns that the lake cannot hold. A table must pass before it is created
// or altered, or its rows could never leave the log.
func CheckColumns(columns []schema.Column) error { return shred.Check(fieldsOf(columns)) }

func fieldsOf(columns []schema.Column) []schema.Field {
	return (&schema.Table{Columns: columns}).Fields()
}

// newLayout names columns and struct fields by their IDs, so that renaming one changes no file.
// Leaf 0 is the row ID.
func newLayout(columns []schema.Column) (*shred.Layout, error) {
	rowID := parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked)
	return shred.NewLayout(fieldsOf(columns), shred.Mapping{
		Leading: parquet.Group{schema.RowIDColumn: parquet.FieldID(rowID, rowIDFieldID)},
		Leaf:    deltaLeaf,
		Label: func(column, ordinal int, _ string) (string, int) {
			id := int(columns[column].ID) + ordinal
			return physicalName(id), id
		},
	})
}

func physicalName(id int) string { return fmt.Sprintf("c%08d", id) }

// deltaLeaf uses only types that Delta has.
func deltaLeaf(t *schema.Type) (shred.Form, parquet.Node) {
	switch t.Kind {
	case schema.UTinyInt, schema.USmallInt:
		return shred.AsInt32, parquet.Int(2 * t.Kind.Bits())
	case schema.UInteger, schema.Time:
		return shred.AsInt64, parquet.Int(64)
	case schema.UBigInt:
		return shred.DecimalLeaf(20, 0)
	}
	return shred.Leaf(t)
}
