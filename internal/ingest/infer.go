package ingest

import (
	"bytes"
	"maps"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/hive"
	"tarn/internal/base/schema"
)

// inference gathers the columns of all the files in a body.
type inference struct {
	options *settings
	columns []*guessedColumn
	byName  map[string]*guessedColumn
	// checks run once the types are chosen. They can ask for a column's kind by its name.
	checks []func(kindOf func(name string) schema.Kind) error
	// folders names the columns that folders add, and folderValues has their values by folded name.
	folders      []string
	folderValues map[string]map[string]bool
}

// newInference starts without columns.
func newInference(options *settings) (*inference, error) {
	if len(options.epochs) == 1 && namesEpoch(options.epochs, "") {
		return nil, fault.Bad(fault.StateBadParameter,
			"epoch: for a new table, name the columns that are times, as in epoch=created:ms")
	}
	return &inference{options: options, byName: map[string]*guessedColumn{}, folderValues: map[string]map[string]bool{}}, nil
}

// guessedColumn is what the files have shown of one column.
type guessedColumn struct {
	name string
	// shape and tally describe the values in JSON and CSV files.
	shape shape
	tally tally
	// plainText is set if a CSV file has values in the column, which then cannot be JSON.
	plainText bool
	// stored and meant are as in Declare, and have no kind until then. differ is set if files mean different types.
	stored, meant schema.Type
	differ        bool
}

// declare takes the type that a file gives the column: as it is stored, and as it is meant. The two
// differ for a Parquet duration, which is stored as an integer.
func (c *guessedColumn) declare(stored, meant schema.Type) (err error) {
	meant = storable(meant)
	c.meant, c.differ = meant, c.differ || c.meant.Kind != 0 && !c.meant.Equal(meant)
	c.stored, err = c.widen(c.stored, storable(stored))
	return err
}

func (g *inference) inKey(column string) bool {
	return slices.ContainsFunc(g.options.Key, func(name string) bool { return schema.Fold(name) == schema.Fold(column) })
}

// column returns the column of this name in any case, and adds it if it is new.
func (g *inference) column(name []byte) (*guessedColumn, error) {
	if column := g.byName[string(name)]; column != nil {
		return column, nil
	}
	folded := schema.Fold(string(name))
	if column := g.byName[folded]; column != nil {
		return column, nil
	}
	if len(g.columns) == schema.MaxColumns {
		return nil, fatal(fault.Bad(fault.StateLimit, "the body has more than the limit of %d columns", schema.MaxColumns))
	}
	column := &guessedColumn{name: string(name)}
	g.columns, g.byName[folded], g.byName[column.name] = append(g.columns, column), column, column
	return column, nil
}

func (c *guessedColumn) widen(a, b schema.Type) (schema.Type, error) {
	wider, ok := widen(a, b)
	if !ok {
		return wider, fault.Bad(fault.StateBadData, "column %q is %s in one file and %s in another; create the table first", c.name, a, b)
	}
	return wider, nil
}

// fields chooses the columns, and names the values that made one text.
func (g *inference) fields() (fields []schema.Field, warnings []Warning, err error) {
	if len(g.columns) == 0 {
		return nil, nil, fault.Bad(fault.StateBadData, "the body has no columns to make a table from")
	}
	kinds := map[string]schema.Kind{}
	add := func(name string, t schema.Type) schema.Kind {
		if !isMoment(t.Kind) && namesEpoch(g.options.epochs, name) {
			t = schema.Type{Kind: schema.TimestampTZ}
		}
		fields, kinds[schema.Fold(name)] = append(fields, schema.Field{Name: name, Type: t}), t.Kind
		return t.Kind
	}
	for _, column := range g.columns {
		t, err := column.choose(g.inKey(column.name))
		if err != nil {
			return nil, nil, err
		}
		if add(column.name, t) == schema.Varchar {
			warnings = append(warnings, column.tally.warnings(column.name)...)
		}
	}
	for _, name := range g.folders {
		if folded := schema.Fold(name); g.byName[folded] == nil {
			add(name, hive.TypeOf(slices.Collect(maps.Keys(g.folderValues[folded]))))
		}
	}
	for _, check := range g.checks {
		if err := check(func(name string) schema.Kind { return kinds[schema.Fold(name)] }); err != nil {
			return nil, nil, err
		}
	}
	return fields, warnings, nil
}

func (c *guessedColumn) choose(inKey bool) (schema.Type, error) {
	declared := c.meant
	// A key cannot have an INTERVAL, and bare integers would not load into one.
	if inKey || c.differ || c.shape.seen != 0 {
		declared = c.stored
	}
	t, err := c.widen(declared, c.shape.choose())
	if err == nil && c.plainText && (t.Kind.IsNested() || t.Kind == schema.JSON) {
		_, err = c.widen(t, schema.Type{Kind: schema.Varchar})
	}
	return withText(t), err
}

// noteFolders takes the columns that the folders in a file's name add.
func (g *inference) noteFolders(f *file) error {
	partitions, err := f.partitions()
	if err != nil {
		return err
	}
	for _, partition := range partitions {
		name := schema.Fold(partition.Name)
		if !g.inKey(name) && g.options.partitions != allPartitions {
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

// noteJSON takes a value that is known to be sound. values is space for reading it.
func (c *guessedColumn) noteJSON(values *scanner, value []byte, file string, at place) error {
	values.reset(value)
	if next := values.peek(); next == '[' || next == '{' || c.tally.closed {
		return c.shape.noteJSON(values)
	}
	var one shape
	err := one.noteJSON(values)
	c.shape.merge(&one)
	if c.tally.count(one.seen) {
		if value = bytes.TrimSpace(value); value[0] == '"' {
			value = value[1 : len(value)-1]
		}
		c.tally.keep(one.seen, file, at, value)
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
