package arrowmeta

import (
	"bytes"
	"errors"
	"slices"
)

// Unit is what a duration counts: "s", "ms", "us" or "ns". It is empty for other types.
type Unit string

// units is in the order of TimeUnit in Schema.fbs.
var units = []Unit{"s", "ms", "us", "ns"}

// Durations reads a schema message. For each column that has a duration in it, by name, it gives the
// units of all its leaves, depth first. A message that is damaged gives nothing.
func Durations(message []byte) (columns map[string][]Unit) {
	defer func() {
		if recover() != nil {
			columns = nil
		}
	}()
	const marker, lengthBytes = "\xff\xff\xff\xff", 4
	message = bytes.TrimPrefix(message, []byte(marker))[lengthBytes:]
	walk := leafWalk{budget: len(message)}
	columns = map[string][]Unit{}
	err := rootOf(message).child(messageHeader).eachChild(schemaFields, func(column table) error {
		walk.leaves = nil
		err := walk.field(column, 0)
		if slices.ContainsFunc(walk.leaves, func(unit Unit) bool { return unit != "" }) {
			name := column.vector(fieldName, 1)
			columns[string(name)], walk.budget = walk.leaves, walk.budget-len(name)
		}
		return err
	})
	if err != nil {
		return nil
	}
	return columns
}

// leafWalk has a budget, because tables that share their parts can describe a schema far larger than
// their bytes.
type leafWalk struct {
	leaves []Unit
	budget int
}

func (w *leafWalk) field(field table, depth int) error {
	const offsetBytes = 4
	if w.budget -= offsetBytes; w.budget < 0 || depth > maxDepth {
		return errors.New("the schema is too large or too deep")
	}
	if len(field.vector(fieldChildren, offsetBytes)) > 0 {
		return field.eachChild(fieldChildren, func(child table) error { return w.field(child, depth+1) })
	}
	var unit Unit
	if field.byteAt(fieldTypeType) == typeDuration {
		const unitSlot, defaultUnit = 0, 1
		duration := field.child(fieldType)
		unit = units[duration.GetInt16Slot(vtableOffset(unitSlot), defaultUnit)]
	}
	w.leaves = append(w.leaves, unit)
	return nil
}
