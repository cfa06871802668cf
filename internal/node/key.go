package node

import (
	"encoding/json"
	"maps"
	"slices"

	"tarn/internal/base/format"
)

// appendSettings adds all that the answer depends on, besides the statement and the data.
func appendSettings(key []byte, request *Request) []byte {
	key = format.AppendString(format.AppendString(append(key, 0), request.Format.Name), request.Zone)
	if len(request.Params) == 0 {
		return key
	}
	return appendParam(key, request.Params)
}

func appendParam(key []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		return format.AppendString(key, value)
	case json.Number:
		return append(append(key, value...), ',')
	case bool:
		if value {
			return append(key, 't')
		}
		return append(key, 'f')
	case []any:
		key = append(key, '[')
		for _, element := range value {
			key = appendParam(key, element)
		}
		return append(key, ']')
	case map[string]any:
		key = append(key, '{')
		for _, name := range slices.Sorted(maps.Keys(value)) {
			key = appendParam(format.AppendString(key, name), value[name])
		}
		return append(key, '}')
	}
	return append(key, 'n')
}
