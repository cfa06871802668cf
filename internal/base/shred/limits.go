package shred

import (
	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

const (
	// maxNesting keeps Parquet's definition levels, two for each list, within the byte that
	// parquet-go has for them.
	maxNesting = 64
	// maxLeaves bounds the buffers of a file's writer and reader, which has one for each leaf.
	maxLeaves = 10_000
)

// Check refuses columns that a Parquet file cannot hold.
func Check(columns []schema.Field) error {
	leaves := 0
	var walk func(name string, t *schema.Type, depth int) error
	walk = func(name string, t *schema.Type, depth int) error {
		switch {
		case depth > maxNesting:
			return fault.Bad(fault.StateLimit, "the type of column %q is nested deeper than the limit of %d; cast it to JSON", name, maxNesting)
		case !t.Kind.IsNested():
			leaves++
		case len(t.Fields) == 0:
			return fault.Unsupported("column %q has a struct without fields, which Parquet cannot hold", name)
		}
		for i := range t.Fields {
			if err := walk(name, &t.Fields[i].Type, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	for i := range columns {
		if err := walk(columns[i].Name, &columns[i].Type, 0); err != nil {
			return err
		}
	}
	if leaves > maxLeaves {
		return fault.Bad(fault.StateLimit, "the columns and their nested fields number %d, past the limit of %d", leaves, maxLeaves)
	}
	return nil
}
