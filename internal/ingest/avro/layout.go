package avro

import (
	"cmp"

	"github.com/twmb/avro"
)

// layout says how a value is written. That of a record may contain itself.
type layout struct {
	kind, logical string
	// tag names it among the branches of a union.
	tag  string
	size int
	// names has an enum's symbols, or a record's fields.
	names []string
	// parts has a record's fields, a union's branches, or the one type of an array's or a map's elements.
	parts []*layout
	// isTagged is set for a union with several types besides null.
	isTagged bool
}

// layouts has the named ones by their full names.
type layouts map[string]*layout

func (known layouts) of(node *avro.SchemaNode, namespace string) *layout {
	if named := cmp.Or(known[fullName(node.Type, namespace)], known[node.Type]); named != nil {
		return named
	}
	l := &layout{kind: node.Type, logical: node.LogicalType, tag: node.Type, size: node.Size}
	switch node.Type {
	case "record", "error", "enum", "fixed":
		l.tag, l.names = fullName(node.Name, node.Namespace), node.Symbols
		known[l.tag] = l
		for i := range node.Fields {
			l.names, l.parts = append(l.names, node.Fields[i].Name), append(l.parts, known.of(&node.Fields[i].Type, namespaceOf(l.tag)))
		}
	case "array":
		l.parts = []*layout{known.of(node.Items, namespace)}
	case "map":
		l.parts = []*layout{known.of(node.Values, namespace)}
	case "union":
		types := 0
		for i := range node.Branches {
			if l.parts = append(l.parts, known.of(&node.Branches[i], namespace)); l.parts[i].kind != "null" {
				types++
			}
		}
		l.isTagged = types > 1
	}
	return l
}
