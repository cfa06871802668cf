// Package hive reads the names of partition folders, such as shop=north, for attaching and loading.
package hive

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

const nullMarker = "__HIVE_DEFAULT_PARTITION__"

// Partition is the value that a folder gives a column in all the files below it.
type Partition struct {
	Name, Value string
	Null        bool
}

// ParseFolder reads a folder's name, and reports whether it is name=value.
func ParseFolder(folder string) (Partition, bool) {
	name, value, found := strings.Cut(folder, "=")
	if value == nullMarker {
		return Partition{Name: unescape(name), Null: true}, name != ""
	}
	return Partition{Name: unescape(name), Value: unescape(value)}, found && name != ""
}

// ParsePath returns the partitions of a file, from a path with slashes. Of two folders that name
// one column, the inner counts.
func ParsePath(file string) (partitions []Partition) {
	places := map[string]int{}
	for folder := range strings.SplitSeq(path.Dir(file), "/") {
		partition, ok := ParseFolder(folder)
		if !ok {
			continue
		}
		if place, repeated := places[schema.Fold(partition.Name)]; repeated {
			partitions[place] = partition
		} else {
			places[schema.Fold(partition.Name)] = len(partitions)
			partitions = append(partitions, partition)
		}
	}
	return partitions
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

// TypeOf chooses the type of a partition column from its values that are not NULL.
func TypeOf(values []string) schema.Type {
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
