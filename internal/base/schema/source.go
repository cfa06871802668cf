package schema

import (
	"slices"

	"tarn/internal/base/fault"
)

// Source makes a table a read-only one over files that another program writes.
type Source struct {
	// Path is absolute. It names a Parquet file, a directory of them or a Delta table.
	Path string `json:"path"`
	// Copy has the executor keep the rows, where it would read the files for each query.
	Copy bool `json:"copy,omitempty"`
}

// Origin says how a column of an attached table, or a part of one, is found in its files.
type Origin struct {
	// Name is the one in the files and in the partition values. FieldID, if set, counts in its place
	// in the files.
	Name    string `json:"name"`
	FieldID *int   `json:"field_id,omitempty"`
	// Partition takes the value from the file's partition values.
	Partition bool `json:"partition,omitempty"`
	// Fields goes with those of the type. Without it they are found by their own names.
	Fields []Origin `json:"fields,omitempty"`
}

// Find returns the index of the field that the origin names, or -1. names maps a file's field IDs.
func (o Origin) Find(fields []Field, names map[int]string) int {
	name := o.Name
	if o.FieldID != nil {
		name = names[*o.FieldID]
	}
	return slices.IndexFunc(fields, func(field Field) bool { return name != "" && Fold(field.Name) == Fold(name) })
}

// CheckWritable refuses to change an attached table.
func (t *Table) CheckWritable() error {
	if t.Source == nil {
		return nil
	}
	return fault.Bad(fault.StateReadOnly, "table %q is attached, so it is read-only; change its files, or copy it with CREATE TABLE … AS", t.Name)
}
