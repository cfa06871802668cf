package sqlexec

import (
	"maps"
	"strconv"
	"strings"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// respell prepares a write for being cut into several statements on a hidden table. Numbered
// parameters get names, since each part would count them anew, and main.t.column loses its schema.
func respell(catalog *schema.Catalog, write sqltext.Statement) (sqltext.Statement, error) {
	changed, count := map[int]string{}, 0
	for i, token := range write.Tokens {
		if token.Kind == sqltext.Parameter {
			if number, err := strconv.Atoi(string(write.Token(i)[1:])); err == nil {
				count, changed[i] = max(count, number), " $_"+strconv.Itoa(number)+" "
			} else if write.Is(i, "?") {
				count++
				changed[i] = " $_" + strconv.Itoa(count) + " "
			}
		} else if write.Is(i+1, ".") && write.Is(i+3, ".") && !write.Is(i-1, ".") &&
			schema.Fold(write.Unquoted(i)) == "main" && catalog.Table(write.Unquoted(i+2)) != nil {
			changed[i], changed[i+1] = " ", ""
		}
	}
	if len(changed) == 0 {
		return write, nil
	}
	var text []byte
	for i, token := range write.Tokens {
		if i > 0 {
			text = append(text, write.Source[write.Tokens[i-1].End:token.Start]...)
		}
		if replacement, ok := changed[i]; ok {
			text = append(text, replacement...)
		} else {
			text = append(text, write.Token(i)...)
		}
	}
	return sqltext.Lex(nil, text)
}

// respellParams adds the names that respell gives to numbered parameters.
func respellParams(params map[string]any) map[string]any {
	respelt := maps.Clone(params)
	for name, value := range params {
		if strings.Trim(name, "0123456789") == "" {
			respelt["_"+name] = value
		}
	}
	return respelt
}
