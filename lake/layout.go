package lake

import (
	"math"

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

// newLayout has the row ID as leaf 0.
func newLayout(columns []schema.Column) (*shred.Layout, error) {
	rowID := parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked)
	return shred.NewLayout((&schema.Table{Columns: columns}).Fields(), shred.Mapping{
		ID:      parquet.Group{schema.RowIDColumn: parquet.FieldID(rowID, rowIDFieldID)}.Fields()[0],
		StandIn: delta.StandIn,
		Label: func(column, ordinal int, name string) (string, int) {
			return columns[column].StoredName(ordinal, name), int(columns[column].ID) + ordinal
		},
	})
}

// StoredType is the type that the files have for one that is not nested.
func StoredType(t schema.Type) schema.Type { return delta.StandIn(t) }
