package schema

import "strings"

// Quote spells a name as a SQL identifier.
func Quote(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Fold gives the form in which names are compared. Like DuckDB, it folds ASCII letters only.
func Fold(name string) string {
	return string(appendFolded(make([]byte, 0, len(name)), name))
}

func appendFolded[T string | []byte](dst []byte, name T) []byte {
	for i := range len(name) {
		c := name[i]
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

// find looks a name up without allocating. A name that matches only under Unicode case
// folding is found too, unless two entries match it.
func find[V any](byName map[string]V, name []byte) (V, bool) {
	var buf [64]byte
	if found, ok := byName[string(appendFolded(buf[:0], name))]; ok {
		return found, true
	}
	var found, none V
	matches := 0
	for candidate, value := range byName {
		if strings.EqualFold(candidate, string(name)) {
			found = value
			matches++
		}
	}
	if matches != 1 {
		return none, false
	}
	return found, true
}
