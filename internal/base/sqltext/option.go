package sqltext

import "strings"

// Option reads name=value, or with isBare a name alone. The name is in lower case, and the value is not blank.
func (s Statement) Option(isBare bool) (name, value string, isSound bool) {
	name, value = strings.ToLower(s.Unquoted(0)), s.Unquoted(2)
	if isBare {
		return name, "", s.Len() == 1
	}
	return name, value, s.Len() == 3 && s.Is(1, "=") && strings.TrimSpace(value) != ""
}
