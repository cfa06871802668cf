package analyze

import (
	"encoding/json"
	"strconv"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
)

// Node is a node of DuckDB's parse tree, as json_serialize_sql gives it.
type Node map[string]any

// Text returns a member that is a string, or "".
func (n Node) Text(key string) string {
	text, _ := n[key].(string)
	return text
}

// Child returns a member that is a node, or nil.
func (n Node) Child(key string) Node {
	child, _ := n[key].(map[string]any)
	return child
}

// Children returns a member that is a list of nodes.
func (n Node) Children(key string) (children []Node) {
	list, _ := n[key].([]any)
	for _, element := range list {
		child, _ := element.(map[string]any)
		children = append(children, child)
	}
	return children
}

// Texts returns a member that is a list of strings.
func (n Node) Texts(key string) (texts []string) {
	list, _ := n[key].([]any)
	for _, element := range list {
		text, _ := element.(string)
		texts = append(texts, text)
	}
	return texts
}

// HasOnly reports whether the node has no member but these, its type and its place in the text.
func (n Node) HasOnly(keys ...string) bool {
	known := 0
	for _, key := range append(keys, "class", "type", "query_location", "query_location_length") {
		if _, ok := n[key]; ok {
			known++
		}
	}
	return known == len(n)
}

// parseText returns the tree of one query, of which only text is the user's.
func (a *analysis) parseText(opening, text, closing string) (Node, error) {
	const query = "SELECT json_serialize_sql($text::VARCHAR, skip_null := true, skip_empty := true, skip_default := true)"
	fields, err := a.session.Row(a.ctx, query, map[string]any{"text": opening + text + closing})
	if err != nil {
		return nil, err
	}
	var parsed Node
	if err := json.Unmarshal(row.At(fields, 0), &parsed); err != nil {
		return nil, fault.Bad(fault.StateLimit, "the statement is too complex to analyse: %v", err)
	}
	if statements := parsed.Children("statements"); len(statements) == 1 {
		return statements[0].Child("node"), nil
	}
	if parsed.Text("error_type") != "parser" {
		return nil, fault.Unsupported("this kind of statement is not supported: %s", fault.Excerpt(text))
	}
	// A setting that the message suggests cannot be changed.
	message, _, _ := strings.Cut(parsed.Text("error_message"), ` Use "SET `)
	offset, err := strconv.Atoi(parsed.Text("position"))
	if offset -= len(opening); err != nil || offset < 0 {
		return nil, fault.Bad(fault.StateSyntax, "%s", message)
	} else if offset >= len(text) {
		return nil, fault.Bad(fault.StateSyntax, "syntax error: the statement ends before it is complete")
	}
	before := text[:offset]
	return nil, fault.Bad(fault.StateSyntax, "%s (line %d, column %d)", message, 1+strings.Count(before, "\n"), len(before)-strings.LastIndexByte(before, '\n'))
}
