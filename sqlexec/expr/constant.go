package expr

import (
	"slices"
	"strings"

	"tarn/internal/base/row"
	"tarn/sqlexec/instance"
)

// Constants returns the largest parts of terms that read no column and are not literals.
func Constants(terms []*Term) (constants []*Term) {
	seen := map[*Term]bool{}
	for _, root := range terms {
		root.Visit(func(t *Term) bool {
			if seen[t] {
				return false
			}
			if seen[t] = true; t.Sources == 0 && t.Value == nil {
				constants = append(constants, t)
			}
			return t.Sources != 0
		})
	}
	return constants
}

// Evaluate leaves constants to DuckDB, so they may use any function and any spelling of a value.
func Evaluate(run instance.Runner, constants []*Term) error {
	if len(constants) == 0 {
		return nil
	}
	list := make([]string, len(constants))
	for i, constant := range constants {
		list[i] = "CAST(" + constant.SQL(nil) + " AS " + constant.Type.String() + ")"
	}
	return run("SELECT "+strings.Join(list, ", "), nil, func(fields []byte) error {
		for i, data := range row.Split(nil, slices.Clone(fields)) {
			constants[i].Value = new(Decode(constants[i].Type.Kind, data))
		}
		return nil
	})
}
