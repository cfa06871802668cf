package ingest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// durationExtension and a unit mark the integers that a Parquet file's Arrow schema calls durations.
const durationExtension = "parquet.duration."

var durationUnits = map[string]arrow.TimeUnit{
	durationExtension + "s": arrow.Second, durationExtension + "ms": arrow.Millisecond,
	durationExtension + "us": arrow.Microsecond, durationExtension + "ns": arrow.Nanosecond,
}

// markDurations takes a unit, or none, for each leaf of a column.
func markDurations(column *pqarrow.SchemaField, units []arrowmeta.Unit) {
	leaves := appendLeaves(nil, column)
	if len(leaves) != len(units) {
		return
	}
	for i, leaf := range leaves {
		if units[i] != "" && leaf.Type.ID() == arrow.INT64 {
			markExtension(leaf, durationExtension+string(units[i]))
		}
	}
}

func appendLeaves(leaves []*arrow.Field, node *pqarrow.SchemaField) []*arrow.Field {
	if len(node.Children) == 0 {
		return append(leaves, node.Field)
	}
	for i := range node.Children {
		leaves = appendLeaves(leaves, &node.Children[i])
	}
	return leaves
}

// intervalGuess finds out whether a new column can have its Parquet durations as intervals. It can
// if all files mean the same type. Bare integers beside them, for one, would not load.
type intervalGuess struct {
	meant  schema.Type
	differ bool
}

func (g *intervalGuess) note(field arrow.Field) {
	meant := storable(meantType(field))
	g.meant, g.differ = meant, g.differ || g.meant.Kind != 0 && !g.meant.Equal(meant)
}

// declaredType leaves durations as integers in a key, which cannot have an INTERVAL.
func (c *guessedColumn) declaredType(key []string) schema.Type {
	inKey := slices.ContainsFunc(key, func(name string) bool { return schema.Fold(name) == schema.Fold(c.name) })
	if inKey || c.intervals.differ || c.shape.seen != 0 {
		return c.declared
	}
	return c.intervals.meant
}

// bareUnits has the unit of each Parquet duration that a body has loaded as a bare integer, by the
// path to it in the table.
type bareUnits map[string]string

// check refuses a second unit for one place. t is the type that field is loaded into.
func (u *bareUnits) check(path string, field arrow.Field, t schema.Type) error {
	if nested, ok := field.Type.(arrow.NestedType); ok {
		return u.checkNested(path, nested, t)
	}
	unit, isDuration := strings.CutPrefix(extensionName(field), durationExtension)
	if !isDuration || t.Kind == schema.Interval {
		return nil
	}
	if *u == nil {
		*u = bareUnits{}
	}
	if earlier, has := (*u)[path]; has && earlier != unit {
		return fault.Bad(fault.StateBadData, "column %q is a duration that counts %s in one file and %s in another, and "+
			"%s keeps no unit; load it into an INTERVAL, or write one unit", fault.Excerpt(path), earlier, unit, t)
	}
	(*u)[path] = unit
	return nil
}

func (u *bareUnits) checkNested(path string, source arrow.NestedType, t schema.Type) error {
	fields := source.Fields()
	if entries, ok := source.(*arrow.MapType); ok {
		fields = []arrow.Field{entries.KeyField(), entries.ItemField()}
	}
	for i, field := range fields {
		// Writers differ in what they call the parts of lists and maps.
		name, index := strconv.Itoa(i+1), i
		if source.ID() == arrow.STRUCT {
			if name = schema.Fold(field.Name); !isTuple(&t) {
				index = schema.Origin{Name: name}.Find(t.Fields, nil)
			}
		}
		inner := t
		if index >= 0 && index < len(t.Fields) {
			inner = t.Fields[index].Type
		}
		if err := u.check(path+"."+name, field, inner); err != nil {
			return err
		}
	}
	return nil
}
