package slots

import (
	"slices"
	"strings"

	"tarn/sqlexec/analyze"
)

// match is how a plan with markers lines up with the plan of the request itself (T1).
type match struct {
	// constants pairs the largest expressions that read no rows, and limits the counts that are markers.
	constants, limits []pair
}

type pair struct{ marked, plain analyze.Node }

// ignored are the members that say nothing of what a plan computes, or that follow from the others.
var ignored = []string{"query_location", "query_location_length", "alias", "arguments", "original_arguments"}

// walk reports whether two plans differ only in their constants.
func (m *match) walk(marked, plain any) bool {
	switch marked := marked.(type) {
	case []any:
		others, _ := plain.([]any)
		return slices.EqualFunc(marked, others, m.walk)
	case map[string]any:
		other, isNode := plain.(map[string]any)
		return isNode && m.walkNode(marked, other)
	}
	return marked == plain
}

func (m *match) walkNode(marked, plain analyze.Node) bool {
	count, _ := marked.Integer("constant_integer")
	if count >= firstLimitMarker && marked["constant_integer"] != plain["constant_integer"] {
		m.limits = append(m.limits, pair{marked, plain})
		return marked.Text("type") == plain.Text("type")
	}
	if isConstant(marked) {
		m.constants = append(m.constants, pair{marked, plain})
		return isConstant(plain)
	}
	// A function may note in its data what it has found out about a constant argument.
	isFunction := marked.Text("type") == "BOUND_FUNCTION"
	differs := func(key string) bool {
		isIgnored := slices.Contains(ignored, key) || isFunction && key == "function_data"
		return !isIgnored && !m.walk(marked[key], plain[key])
	}
	for key := range marked {
		if differs(key) {
			return false
		}
	}
	for key := range plain {
		if _, has := marked[key]; !has && differs(key) {
			return false
		}
	}
	return true
}

// isConstant reports whether a node is an expression of nothing but literals, markers and functions.
func isConstant(node analyze.Node) bool {
	class := strings.TrimPrefix(node.Text("expression_class"), "BOUND_")
	if class == "CONSTANT" || markerIn(node) >= 0 {
		return true
	}
	if !slices.Contains([]string{"FUNCTION", "OPERATOR", "CONJUNCTION", "CASE"}, class) || node.Function() == "error" {
		return false
	}
	parts := node.Children("children")
	for _, check := range node.Children("case_checks") {
		parts = append(parts, check.Child("when_expr"), check.Child("then_expr"))
	}
	if last := node.Child("else_expr"); last != nil {
		parts = append(parts, last)
	}
	return !slices.ContainsFunc(parts, func(part analyze.Node) bool { return !isConstant(part) })
}
