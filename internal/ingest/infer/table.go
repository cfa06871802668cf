// Package infer chooses the columns of a new table. A format with types declares them, and a format
// of text shows its values, which a Shape sums up and a Tally counts.
package infer

import (
	"bytes"
	"maps"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/hive"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// Table gathers the columns of all the files in a body.
type Table struct {
	Options *load.Options
	Columns []*Column
	byName  map[string]*Column
	// Checks run once the types are chosen. They can ask for a column's kind by its name.
	Checks []func(kindOf func(name string) schema.Kind) error
	// folders names the columns that folders add, and folderValues has their values by folded name.
	folders      []string
	folderValues map[string]map[string]bool
}

// NewTable starts without columns.
func NewTable(options *load.Options) (*Table, error) {
	if len(options.Epochs) == 1 && load.NamesEpoch(options.Epochs, "") {
		return nil, fault.Bad(fault.StateBadParameter,
			"epoch: for a new table, name the columns that are times, as in epoch=created:ms")
	}
	return &Table{Options: options, byName: map[string]*Column{}, folderValues: map[string]map[string]bool{}}, nil
}

// Column is what the files have shown of one column.
type Column struct {
	Name string
	// Shape and Tally describe the values in JSON and CSV files.
	Shape Shape
	Tally Tally
	// PlainText is set if a CSV file has values in the column, which then cannot be JSON.
	PlainText bool
	// stored and meant are as in Declare, and have no kind until then. differ is set if files mean different types.
	stored, meant schema.Type
	differ        bool
}

// Declare takes the type that a file gives the column: as it is stored, and as it is meant. The two
// differ for a Parquet duration, which is stored as an integer.
func (c *Column) Declare(stored, meant schema.Type) (err error) {
	meant = storable(meant)
	c.meant, c.differ = meant, c.differ || c.meant.Kind != 0 && !c.meant.Equal(meant)
	c.stored, err = c.widen(c.stored, storable(stored))
	return err
}

// IsDeclared reports whether some file has given the column a type.
func (c *Column) IsDeclared() bool { return c.stored.Kind != 0 }

func (g *Table) inKey(folded string) bool {
	return slices.ContainsFunc(g.Options.Key, func(key string) bool { return schema.Fold(key) == folded })
}

// Add returns the column of this name in any case, and adds it if it is new.
func (g *Table) Add(name []byte) (*Column, error) {
	if column := g.byName[string(name)]; column != nil {
		return column, nil
	}
	folded := schema.Fold(string(name))
	if column := g.byName[folded]; column != nil {
		return column, nil
	}
	if len(g.Columns) == schema.MaxColumns {
		return nil, parse.Fatal(fault.Bad(fault.StateLimit, "the body has more than the limit of %d columns",
			schema.MaxColumns))
	}
	column := &Column{Name: string(name)}
	g.Columns, g.byName[folded], g.byName[column.Name] = append(g.Columns, column), column, column
	return column, nil
}

func (c *Column) widen(a, b schema.Type) (schema.Type, error) {
	wider, ok := widen(a, b)
	if !ok {
		return wider, fault.Bad(fault.StateBadData,
			"column %q is %s in one file and %s in another; create the table first", c.Name, a, b)
	}
	return wider, nil
}

// Choose returns the columns, and names the values that made one text.
func (g *Table) Choose() (fields []schema.Field, warnings []load.Warning, err error) {
	if len(g.Columns) == 0 {
		return nil, nil, fault.Bad(fault.StateBadData, "the body has no columns to make a table from")
	}
	kinds := map[string]schema.Kind{}
	add := func(name string, t schema.Type) schema.Kind {
		if !parse.IsMoment(t.Kind) && load.NamesEpoch(g.Options.Epochs, name) {
			t = schema.Type{Kind: schema.TimestampTZ}
		}
		fields, kinds[schema.Fold(name)] = append(fields, schema.Field{Name: name, Type: t}), t.Kind
		return t.Kind
	}
	for _, column := range g.Columns {
		t, err := column.choose(g.inKey(schema.Fold(column.Name)))
		if err != nil {
			return nil, nil, err
		}
		if add(column.Name, t) == schema.Varchar {
			warnings = append(warnings, column.Tally.warnings(column.Name)...)
		}
	}
	for _, name := range g.folders {
		if folded := schema.Fold(name); g.byName[folded] == nil {
			add(name, hive.TypeOf(slices.Collect(maps.Keys(g.folderValues[folded]))))
		}
	}
	for _, check := range g.Checks {
		if err := check(func(name string) schema.Kind { return kinds[schema.Fold(name)] }); err != nil {
			return nil, nil, err
		}
	}
	return fields, warnings, nil
}

func (c *Column) choose(inKey bool) (schema.Type, error) {
	declared := c.meant
	// A key cannot have an INTERVAL, and bare integers would not load into one.
	if inKey || c.differ || c.Shape.Seen != 0 {
		declared = c.stored
	}
	t, err := c.widen(declared, c.Shape.Choose())
	if err == nil && c.PlainText && (t.Kind.IsNested() || t.Kind == schema.JSON) {
		_, err = c.widen(t, schema.Type{Kind: schema.Varchar})
	}
	return withText(t), err
}

// NoteFolders takes the columns that the folders in a file's name add.
func (g *Table) NoteFolders(f *load.File) error {
	partitions, err := f.Partitions()
	if err != nil {
		return err
	}
	for _, partition := range partitions {
		name := schema.Fold(partition.Name)
		if !g.inKey(name) && g.Options.Partitions != load.AllPartitions {
			continue
		}
		if g.folderValues[name] == nil {
			g.folders, g.folderValues[name] = append(g.folders, partition.Name), map[string]bool{}
		}
		if len(g.folders) > schema.MaxColumns {
			return fault.Bad(fault.StateLimit, "the folders name more than the limit of %d columns", schema.MaxColumns)
		}
		if !partition.Null {
			g.folderValues[name][partition.Value] = true
		}
	}
	return nil
}

// NoteJSON takes a value that is known to be sound. values is space for reading it.
func (c *Column) NoteJSON(values *parse.Scanner, value []byte, file string, at load.Place) error {
	values.Reset(value)
	if next := values.Peek(); next == '[' || next == '{' || c.Tally.Closed {
		return c.Shape.noteJSON(values)
	}
	var one Shape
	err := one.noteJSON(values)
	c.Shape.Merge(&one)
	if c.Tally.Count(one.Seen) {
		if value = bytes.TrimSpace(value); value[0] == '"' {
			value = value[1 : len(value)-1]
		}
		c.Tally.Keep(one.Seen, file, at, value)
	}
	return err
}

// withText makes VARCHAR of the parts of a type that no value has shown.
func withText(t schema.Type) schema.Type {
	if t.Kind == 0 {
		t.Kind = schema.Varchar
	}
	t.Fields = slices.Clone(t.Fields)
	for i := range t.Fields {
		t.Fields[i].Type = withText(t.Fields[i].Type)
	}
	return t
}

// storable replaces the structs that a table cannot have with JSON.
func storable(t schema.Type) schema.Type {
	var names []string
	for i, field := range t.Fields {
		t.Fields[i].Type = storable(field.Type)
		names = append(names, field.Name)
	}
	if t.Kind == schema.Struct && (len(names) == 0 || !slices.Equal(names, load.ColumnNames(names))) {
		return schema.Type{Kind: schema.JSON}
	}
	return t
}

// widen returns a type that takes the values of two others. A type without a kind has no values.
func widen(a, b schema.Type) (_ schema.Type, ok bool) {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a.Kind == 0, a.Equal(b):
		return b, true
	case a.Kind.IsNested() && a.Kind == b.Kind:
		return widenNested(a, b)
	case parse.IsNumber(a.Kind) && parse.IsNumber(b.Kind):
		return widenNumbers(a, b), true
	case parse.IsMoment(a.Kind) && parse.IsMoment(b.Kind):
		return b, true
	}
	return schema.Type{Kind: schema.Varchar}, hasPlainText(a.Kind) && hasPlainText(b.Kind)
}

func hasPlainText(kind schema.Kind) bool {
	return !kind.IsNested() && kind != schema.JSON && kind != schema.Blob
}

func widenNested(a, b schema.Type) (_ schema.Type, ok bool) {
	a.Fields = slices.Clone(a.Fields)
	for _, field := range b.Fields {
		index, err := parse.FieldIndex(&a, []byte(field.Name))
		if err != nil {
			a.Fields = append(a.Fields, field)
		} else if a.Fields[index].Type, ok = widen(a.Fields[index].Type, field.Type); !ok {
			return a, false
		}
	}
	return a, true
}

func widenNumbers(a, b schema.Type) schema.Type {
	whole, scale := max(wholeDigits(a), wholeDigits(b)), int(max(a.Scale, b.Scale))
	switch {
	case parse.IsFloat(a.Kind) || parse.IsFloat(b.Kind):
		return schema.Type{Kind: schema.Double}
	case a.Kind.IsInteger() && b.Kind.IsInteger():
		// Of two kinds, the unsigned one comes later.
		if a.Kind.IsUnsigned() == b.Kind.IsUnsigned() {
			return b
		}
		for kind := a.Kind; kind <= schema.HugeInt; kind++ {
			if kind.Bits() > b.Kind.Bits() {
				return schema.Type{Kind: kind}
			}
		}
	case whole+scale <= parse.MaxPrecision:
		return schema.Type{Kind: schema.Decimal, Precision: uint8(whole + scale), Scale: uint8(scale)}
	}
	return schema.Type{Kind: schema.Varchar}
}

// wholeDigits is the most digits that an exact type has before its point.
func wholeDigits(t schema.Type) int {
	if t.Kind.IsInteger() {
		const digitsPerThousandBits = 301
		return t.Kind.Bits()*digitsPerThousandBits/1000 + 1
	}
	return int(t.Precision - t.Scale)
}
