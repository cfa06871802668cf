package avro

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/avro"

	"tarn/internal/ingest/connect"
)

var connectTypes = map[string]string{"int": "int32", "long": "int64", "enum": "string", "fixed": "bytes", "record": "struct", "error": "struct"}

// shapes describes Avro's types as Kafka Connect would. It has the named ones by their full names.
type shapes map[string]*connect.Schema

// of returns a schema that the caller may change, but for its parts.
func (known shapes) of(node *avro.SchemaNode, namespace string) *connect.Schema {
	if named := cmp.Or(known[fullName(node.Type, namespace)], known[node.Type]); named != nil {
		return new(*named)
	}
	if node.Type == "union" {
		return known.ofUnion(node, namespace)
	}
	s := &connect.Schema{Type: cmp.Or(connectTypes[node.Type], node.Type), Field: node.Type}
	describe(s, node)
	if s.Type == "struct" || node.Type == "enum" || node.Type == "fixed" {
		s.Field = fullName(node.Name, node.Namespace)
		namespace = namespaceOf(s.Field)
		// A record may refer to itself, and its copies share the fields that are filled in below.
		s.Fields = make([]*connect.Schema, len(node.Fields))
		known[s.Field] = new(*s)
	}
	switch s.Type {
	case "array":
		s.Items = known.of(node.Items, namespace)
	case "map":
		s.Values = known.of(node.Values, namespace)
	case "struct":
		for i := range s.Fields {
			s.Fields[i] = known.of(&node.Fields[i].Type, namespace)
			s.Fields[i].Field = node.Fields[i].Name
		}
	}
	return s
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func namespaceOf(name string) string { return name[:max(0, strings.LastIndexByte(name, '.'))] }

// ofUnion describes a union of one type with null as that type. Each branch's Field is the name that tags its values.
func (known shapes) ofUnion(node *avro.SchemaNode, namespace string) *connect.Schema {
	union := &connect.Schema{Type: connect.Union}
	for i := range node.Branches {
		union.Fields = append(union.Fields, known.of(&node.Branches[i], namespace))
	}
	if union.Fields = slices.DeleteFunc(union.Fields, func(s *connect.Schema) bool { return s.Type == "null" }); len(union.Fields) != 1 {
		return union
	}
	return union.Fields[0]
}

// describe gives a schema its meaning. What Kafka Connect's converter has noted counts for more than a logical type.
func describe(s *connect.Schema, node *avro.SchemaNode) {
	s.Name, s.Parameters = node.LogicalType, map[string]string{}
	if narrower, _ := node.Props["connect.type"].(string); narrower == "int8" || narrower == "int16" {
		s.Type = narrower
	}
	if node.LogicalType == "decimal" && node.Precision > 0 {
		s.Name, s.Parameters[connect.Scale] = connect.Decimal, strconv.Itoa(node.Scale)
		s.Parameters[connect.Precision] = strconv.Itoa(node.Precision)
	}
	name, _ := node.Props["connect.name"].(string)
	if name = cmp.Or(name, fullName(node.Name, node.Namespace)); !connect.HasMeaning(name) || !strings.Contains(name, ".") {
		return
	}
	// The converter makes up a precision for a decimal that has none.
	s.Name = name
	delete(s.Parameters, connect.Precision)
	parameters, _ := node.Props["connect.parameters"].(map[string]any)
	for parameter, value := range parameters {
		s.Parameters[parameter], _ = value.(string)
	}
}
