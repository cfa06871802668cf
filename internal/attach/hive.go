package attach

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"tarn/internal/row"
	"tarn/internal/schema"
)

const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// withPartition adds what a directory's name says, if that is name=value.
func (l *listing) withPartition(outer map[string]string, dir string) map[string]string {
	name, value, isPartition := strings.Cut(dir, "=")
	if name = unescape(name); !isPartition || name == "" {
		return outer
	}
	if !slices.ContainsFunc(l.partitionNames, func(known string) bool { return schema.Fold(known) == schema.Fold(name) }) {
		l.partitionNames = append(l.partitionNames, name)
	}
	partition := map[string]string{}
	maps.Copy(partition, outer)
	if value != hiveNull {
		partition[schema.Fold(name)] = unescape(value)
	}
	return partition
}

// unescape leaves alone a percent sign that is no escape, as Hive does.
func unescape(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil && utf8.ValidString(decoded) {
		return decoded
	}
	return text
}

// A partition column has the first of these types in which all its values are spelled plainly.
var partitionTypes = []struct {
	kind     schema.Kind
	spelling *regexp.Regexp
}{
	{schema.BigInt, regexp.MustCompile(`^(0|-?[1-9]\d*)$`)},
	{schema.Boolean, regexp.MustCompile(`^(true|false)$`)},
	{schema.Date, regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)},
	{schema.Timestamp, regexp.MustCompile(`^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6}0*)?$`)},
	{schema.TimestampTZ, regexp.MustCompile(`^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6}0*)?(Z|[+-]\d\d(:\d\d)?)$`)},
}

func (l *listing) partitionColumns() (columns []schema.Field) {
	for _, name := range l.partitionNames {
		values := map[string]bool{}
		for _, file := range l.files {
			if value, has := file.Partition[schema.Fold(name)]; has {
				values[value] = true
			}
		}
		columns = append(columns, schema.Field{Name: name, Type: typeOf(slices.Collect(maps.Keys(values)))})
	}
	return columns
}

func typeOf(values []string) schema.Type {
	for _, candidate := range partitionTypes {
		typ := schema.Type{Kind: candidate.kind}
		misfits := func(value string) bool {
			_, err := row.ParseText(nil, &typ, []byte(value))
			return err != nil || !candidate.spelling.MatchString(value)
		}
		if len(values) > 0 && !slices.ContainsFunc(values, misfits) {
			return typ
		}
	}
	return schema.Type{Kind: schema.Varchar}
}
