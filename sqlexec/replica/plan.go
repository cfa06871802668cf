package replica

import (
	"regexp"
	"strings"
)

// mayBeEscaped matches the characters of a path that some format of a plan spells in another way.
var mayBeEscaped = regexp.MustCompile(`[^\w/ .-]`)

// privateText matches the lake's paths, the directories of attached files, and the token of unreadable.
func privateText(lakeDir string, attachDirs []string) *regexp.Regexp {
	pattern := func(dir string) string {
		parts := mayBeEscaped.Split(strings.TrimSuffix(dir, "/")+"/", -1)
		for i, part := range parts {
			parts[i] = regexp.QuoteMeta(part)
		}
		return strings.Join(parts, `[^/]{1,12}`)
	}
	choices := []string{unreadableToken}
	if lakeDir != "" {
		choices = append(choices, pattern(lakeDir)+`[\w/.-]*`)
	}
	for _, dir := range attachDirs {
		if dir != "/" {
			choices = append(choices, pattern(dir))
		}
	}
	return regexp.MustCompile(strings.Join(choices, "|"))
}

// ForUsers returns a part of a plan with tables under their users' names, and without the server's paths.
func (r *Replica) ForUsers(plan string) string {
	return hiddenName.ReplaceAllString(r.private.ReplaceAllString(plan, "…"), "")
}
