package hive

import (
	"net/url"
	"testing"
	"unicode/utf8"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// FuzzPartitionFolders checks that an escaped value comes back as it was, and that every value of
// any path fits the type that its column gets.
func FuzzPartitionFolders(f *testing.F) {
	f.Add("day=2026-01-01/n=-5/at=2026-01-02 03%3A04%3A05+01", "DAY=2026-02-30/n=9223372036854775808/%=%ff")
	f.Add("flag=true/at=2026-01-02T03:04:05.120", "flag="+nullMarker+"/=x/plain")
	f.Fuzz(func(t *testing.T, first, second string) {
		// A path that is not UTF-8 is refused before its folders count.
		if !utf8.ValidString(first) || !utf8.ValidString(second) {
			return
		}
		folder, _ := ParseFolder("c=" + url.PathEscape(first))
		if folder.Null != (first == nullMarker) || !folder.Null && folder.Value != first {
			t.Errorf("%q came back as %+v", first, folder)
		}
		values := map[string][]string{}
		for _, partition := range append(ParsePath(first+"/file"), ParsePath(second+"/file")...) {
			if name := schema.Fold(partition.Name); !partition.Null {
				values[name] = append(values[name], partition.Value)
			}
		}
		for _, column := range values {
			typ := TypeOf(column)
			for _, value := range column {
				checkValue(t, value, &typ)
			}
		}
	})
}

func checkValue(t *testing.T, value string, typ *schema.Type) {
	field, err := row.ParseText(nil, typ, []byte(value))
	if err != nil {
		t.Fatal(err)
	}
	// Only times have several spellings.
	spelled := string(row.AppendText(nil, typ, row.At(field, 0)))
	if spelled != value && typ.Kind != schema.Timestamp && typ.Kind != schema.TimestampTZ {
		t.Errorf("%q as %s is %q", value, typ, spelled)
	}
}
