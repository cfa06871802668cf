package pgwire

import (
	"regexp"
	"strconv"
	"strings"
	"time"
	// A container may have no zone files of its own.
	_ "time/tzdata"

	"tarn/internal/node"
	"tarn/serve/pgwire/internal/values"
)

var wholeHours = regexp.MustCompile(`^(?i)(UTC|GMT)?([+-]?\d\d?)(:00)?$`)

// setZone needs a zone that DuckDB, which computes in it, and Go, which prints in it, both have.
func setZone(n *node.Node, s *settings, value string) (string, error) {
	name := value
	if parts := wholeHours.FindStringSubmatch(value); parts != nil {
		// A bare number counts east. The other forms are POSIX's and count west, as these names do.
		west, _ := strconv.Atoi(parts[2])
		if parts[1]+parts[3] == "" {
			west = -west
		}
		if name = "Etc/GMT+" + strconv.Itoa(west); west <= 0 {
			name = "Etc/GMT-" + strconv.Itoa(-west)
		}
	}
	for _, utc := range []string{"UTC", "GMT", "Z", "Etc/UTC", "Etc/GMT", "Etc/GMT-0"} {
		if strings.EqualFold(name, utc) {
			name = "UTC"
		}
	}
	const hint = "give a name such as Europe/Oslo, or an offset in whole hours"
	if s.zone = ""; name != "UTC" {
		if n.CheckZone(name) != nil {
			return badValue(hint)
		}
		s.zone = name
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		if s.zone, err = n.SpellZone(name); err != nil {
			return "", err
		}
		if location, err = time.LoadLocation(s.zone); err != nil || s.zone == "" {
			return badValue(hint)
		}
	}
	s.location, s.simple = location, &layout{format: values.Described(location)}
	return location.String(), nil
}
