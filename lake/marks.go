package lake

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"

	"tarn/internal/base/schema"
)

// Marks holds the marks of a table's producers as layers, of which a later one overrides an earlier.
// It is immutable. A manifest names the layers that have not changed again, so that storing it
// costs about as much as the marks that have.
type Marks []*markLayer

type markLayer struct {
	// name is empty unless the layer is an object of its own.
	name  string
	marks map[string]uint64
}

// inlineMarks is how many marks a part holds itself, so that a few producers cost no further object.
const inlineMarks = 64

// Of returns a producer's mark, or 0.
func (m Marks) Of(producer string) uint64 {
	for _, layer := range slices.Backward(m) {
		if mark, found := layer.marks[producer]; found {
			return mark
		}
	}
	return 0
}

// All returns the marks in a map that the caller owns.
func (m Marks) All() map[string]uint64 {
	all := map[string]uint64{}
	for _, layer := range m {
		maps.Copy(all, layer.marks)
	}
	return all
}

// With returns the marks after some have changed. It keeps the map.
func (m Marks) With(changed map[string]uint64) Marks {
	if len(changed) == 0 {
		return m
	}
	return append(slices.Clip(m), &markLayer{marks: changed})
}

// names lists the objects among the layers.
func (m Marks) names() (names []string) {
	for _, layer := range m {
		if layer.name != "" {
			names = append(names, layer.name)
		}
	}
	return names
}

// inline returns the marks that are in no object, after writeMarks.
func (m Marks) inline() map[string]uint64 { return m[len(m.names()):].All() }

// writeMarks returns the same marks as a part stores them: as objects, and then at most inlineMarks others.
func (l *Lake) writeMarks(table schema.TableID, marks Marks) (Marks, error) {
	// An object that the manifest in force does not name may have been collected.
	kept := 0
	for kept < len(marks) && l.installed[marks[kept].name] {
		kept++
	}
	rest := marks[kept:].All()
	if len(rest) <= inlineMarks {
		return marks[:kept].With(rest), nil
	}
	// Each object is over twice the size of the next, so they are few, and a mark is seldom written again.
	for ; kept > 0 && len(marks[kept-1].marks) <= 2*len(rest); kept-- {
		rest = marks[kept-1 : kept].With(rest).All()
	}
	body, err := json.Marshal(rest)
	if err != nil {
		return nil, err
	}
	layer := &markLayer{tableObject(table, "marks-"+rand.Text()+".json"), rest}
	return append(slices.Clip(marks[:kept]), layer), l.putJSON(layer.name, body)
}

func (l *Lake) readMarks(stored *storedPart, known knownObjects) (Marks, error) {
	var marks Marks
	for _, name := range stored.MarkObjects {
		layer := known.marks[name]
		if layer == nil {
			layer = &markLayer{name: name}
			if err := l.getJSON(name, &layer.marks); err != nil {
				return nil, err
			}
		}
		marks = append(marks, layer)
	}
	return marks.With(stored.Producers), nil
}
