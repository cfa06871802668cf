package format

import (
	"io"

	"tarn/internal/base/schema"
	"tarn/internal/base/shred"
)

func openParquet(w io.Writer, columns []schema.Field) (Writer, error) {
	columns = renamed(columns)
	layout, err := shred.NewLayout(columns, shred.Mapping{})
	if err != nil {
		return nil, err
	}
	return &rangeCheck{Writer: shred.NewWriter(w, layout), format: "Parquet", columns: columns}, nil
}
