package schema

import (
	"encoding/json"
	"slices"
	"time"

	"tarn/internal/base/fault"
)

// IDs only grow and are never reused.
type (
	// TableID names a table for as long as it exists, whatever it is called.
	TableID uint32
	// ColumnID names a column within its table.
	ColumnID uint32
	// RowID names one version of a row within its table. Zero is no row.
	RowID uint64
	// Commit numbers the changes to the database, from 1.
	Commit uint64
)

// Limits on a table and its rows. They bound the memory that one row can take on any path.
const (
	MaxColumns  = 2000
	MaxRowBytes = 16 << 20
	MaxKeyBytes = 4 << 10
)

// Names that no column may have.
const (
	// DeletedField marks an appended row as a delete.
	DeletedField = "_deleted"
	// RowIDColumn holds the RowID in Parquet files and in the executor's copy.
	RowIDColumn = "_tarn_row_id"
)

// Column is a column of a table.
type Column struct {
	ID      ColumnID `json:"id"`
	Name    string   `json:"name"`
	Type    Type     `json:"type"`
	NotNull bool     `json:"not_null,omitempty"`
	// Stored is its name in the lake's files, where the fields of its structs then have their own. If it is empty, all are
	// named by their IDs.
	Stored string `json:"stored,omitempty"`
	// Default is the SQL of the default, or empty.
	Default string `json:"default,omitempty"`
	// DefaultField is the default as an encoded field, when it is a constant.
	DefaultField []byte `json:"default_field,omitempty"`
	// DefaultVaries marks a default that gives each row another value, such as uuid().
	DefaultVaries bool `json:"default_varies,omitempty"`
	// Fill is the encoded field of the rows that are older than the column. Empty means NULL.
	Fill []byte `json:"fill,omitempty"`
}

// Table is the definition of a table.
type Table struct {
	ID      TableID  `json:"id"`
	Name    string   `json:"name"`
	Columns []Column `json:"columns"`
	// Key holds the positions of the primary key's columns. It is empty for a plain table.
	Key []int `json:"key,omitempty"`
	// Indexes holds its second keys.
	Indexes []Index `json:"indexes,omitempty"`
	// Revision counts the changes to the table's name, columns and clustering.
	Revision uint32 `json:"revision,omitempty"`
	// Layout numbers the list of column IDs, types and stored names. Every stored row carries it.
	Layout uint32 `json:"layout"`
	// Former holds those of each earlier layout.
	Former [][]Column `json:"former,omitempty"`
	// LastColumn is the highest ColumnID given out.
	LastColumn ColumnID `json:"last_column"`
	Options    Options  `json:"options,omitzero"`
	// External is set for an attached table.
	External *External `json:"source,omitempty"`
	// MirroredBy names the source that keeps the table equal to one elsewhere. Nothing else may write to it.
	MirroredBy string `json:"mirrored_by,omitempty"`
	// Materialized is set for a materialized view, and IsState for the hidden table of one.
	Materialized *Materialized `json:"materialized,omitempty"`
	IsState      bool          `json:"is_state,omitempty"`
	// Draft is the Version of the catalog that made the definition, until that is committed. Then it is zero.
	Draft Commit `json:"-"`

	byName map[string]int
}

// Options are a table's options. Zero means not set.
type Options struct {
	// VersionColumn decides which of two writes to a key is the later.
	VersionColumn ColumnID `json:"version_column,omitempty"`
	// A row is deleted once its TTLColumn is older than TTL, the text of an INTERVAL.
	TTLColumn ColumnID `json:"ttl_column,omitempty"`
	TTL       string   `json:"ttl,omitempty"`
	// ClusterBy lists the columns by which the executor keeps the rows sorted.
	ClusterBy []ColumnID `json:"cluster_by,omitempty"`
	// IsPlain keeps the published table free of deletion vectors and column mapping.
	IsPlain bool `json:"plain,omitempty"`
	// A deleted row is erased within EraseWithin, which was written as EraseAfter.
	EraseAfter  string        `json:"erase_after,omitempty"`
	EraseWithin time.Duration `json:"erase_within_ns,omitempty"`
}

// Clone returns an unfinished definition that equals t.
func (t *Table) Clone() *Table {
	clone := *t
	clone.Columns, clone.Key, clone.Former = slices.Clone(t.Columns), slices.Clone(t.Key), slices.Clone(t.Former)
	clone.Indexes = slices.Clone(t.Indexes)
	return &clone
}

// Position returns the index in Columns of the column with this ID, or -1.
func (t *Table) Position(id ColumnID) int {
	return slices.IndexFunc(t.Columns, func(column Column) bool { return column.ID == id })
}

// Indexed prepares a finished definition for ColumnIndex and returns it.
func (t *Table) Indexed() *Table {
	t.byName = make(map[string]int, len(t.Columns))
	for i, column := range t.Columns {
		t.byName[Fold(column.Name)] = i
	}
	return t
}

// AddColumn gives a column of an unfinished definition its stored name and its ID. The IDs that follow it are
// kept for the fields of its structs, in order.
func (t *Table) AddColumn(column Column) {
	column.ID = t.LastColumn + 1
	t.LastColumn = column.ID + ColumnID(column.Type.structFields())
	if t.External == nil {
		column.Stored = t.unusedName(column)
	}
	t.Columns = append(t.Columns, column)
}

// WithColumns returns the unfinished definition that follows t, with more columns.
func (t *Table) WithColumns(added []Column) *Table {
	table := t.Clone()
	for _, column := range added {
		table.AddColumn(column)
	}
	table.StartLayout(t)
	table.Revision++
	return table
}

// StartLayout gives an unfinished definition the layout that follows old's.
func (t *Table) StartLayout(old *Table) {
	former := make([]Column, len(old.Columns))
	for i, column := range old.Columns {
		former[i] = Column{ID: column.ID, Type: column.Type, Stored: column.Stored}
	}
	t.Layout, t.Former = old.Layout+1, append(slices.Clip(old.Former), former)
}

// ColumnsAt returns the columns of the current or an earlier layout.
func (t *Table) ColumnsAt(layout uint32) []Column {
	if layout == t.Layout {
		return t.Columns
	}
	return t.Former[layout]
}

// UnmarshalJSON reads a stored definition.
func (t *Table) UnmarshalJSON(data []byte) error {
	type stored Table
	if err := json.Unmarshal(data, (*stored)(t)); err != nil {
		return err
	}
	t.Indexed()
	return nil
}

// Keyed reports whether the table has a primary key.
func (t *Table) Keyed() bool { return len(t.Key) > 0 }

// ColumnIndex finds a column by name, without regard to case.
func (t *Table) ColumnIndex(name []byte) (int, bool) { return find(t.byName, name) }

// Fields lists the table's columns as those of a result.
func (t *Table) Fields() []Field {
	fields := make([]Field, len(t.Columns))
	for i, column := range t.Columns {
		fields[i] = Field{column.Name, column.Type}
	}
	return fields
}

// ColumnNames lists the names of the columns, in order.
func (t *Table) ColumnNames() []string {
	names := make([]string, len(t.Columns))
	for i, column := range t.Columns {
		names[i] = column.Name
	}
	return names
}

// KeyNames lists the names of the key's columns, in key order.
func (t *Table) KeyNames() []string { return t.NamesAt(t.Key) }

// ClusterNames lists the names of the cluster_by columns.
func (t *Table) ClusterNames() (names []string) {
	for _, id := range t.Options.ClusterBy {
		names = append(names, t.Columns[t.Position(id)].Name)
	}
	return names
}

// External makes a table a read-only one over files that another program writes.
type External struct {
	// Path is absolute. It names a Parquet file, a directory of them, or a Delta or Iceberg table.
	Path string `json:"path"`
	// Copy has the executor keep the rows, where it would read the files for each query.
	Copy bool `json:"copy,omitempty"`
	// Snapshot is the branch, tag or snapshot ID of an Iceberg table, if another than the current one is served.
	Snapshot string `json:"snapshot,omitempty"`
	// VersionColumn decides among the rows of one key: its highest value wins.
	VersionColumn string `json:"version_column,omitempty"`
	// Where and Columns, if set, choose the part of the source that is served.
	Where   string   `json:"where,omitempty"`
	Columns []string `json:"columns,omitempty"`
}

// Origin says how a column of an attached table, or a part of one, is found in its files.
type Origin struct {
	// Name is the one in the files and in the partition values. FieldID, if set, counts in its place
	// in the files.
	Name    string `json:"name"`
	FieldID *int   `json:"field_id,omitempty"`
	// Aliases, if set, are its names in the files that have no field IDs.
	Aliases []string `json:"aliases,omitempty"`
	// Partition takes the value from the file's partition values.
	Partition bool `json:"partition,omitempty"`
	// Fields goes with those of the type. Without it they are found by their own names.
	Fields []Origin `json:"fields,omitempty"`
}

// Find returns the index of the field that the origin names, or -1. names maps a file's field IDs.
func (o Origin) Find(fields []Field, names map[int]string) int {
	if len(names) == 0 && o.Aliases != nil {
		return slices.IndexFunc(fields, func(field Field) bool { return slices.Contains(o.Aliases, field.Name) })
	}
	name := o.Name
	if o.FieldID != nil {
		name = names[*o.FieldID]
	}
	return slices.IndexFunc(fields, func(field Field) bool { return name != "" && Fold(field.Name) == Fold(name) })
}

// CheckWritable refuses to change an attached table, a mirrored one or a materialized view.
func (t *Table) CheckWritable() error {
	if t.MirroredBy != "" {
		return fault.Bad(fault.StateReadOnly, "table %q follows source %q, so it is read-only; change the original, or DROP SOURCE, which leaves the table", t.Name, t.MirroredBy)
	}
	if t.Materialized != nil {
		return fault.Bad(fault.StateReadOnly, "%q is a materialized view, so it is read-only; change what it reads, or use CREATE OR REPLACE MATERIALIZED VIEW", t.Name)
	}
	if t.External == nil {
		return nil
	}
	return fault.Bad(fault.StateReadOnly, "table %q is attached, so it is read-only; change its files, or copy it with CREATE TABLE … AS", t.Name)
}
