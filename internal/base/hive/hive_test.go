package hive

import (
	"slices"
	"testing"
)

func TestParsePath(t *testing.T) {
	for file, want := range map[string][]Partition{
		"a=1.csv":                        nil,
		"plain/=1/x":                     nil,
		"a=1/../x":                       nil,
		"/t/a=1/plain/b=/x":              {{Name: "a", Value: "1"}, {Name: "b"}},
		"a%20b=c%2Fd+e=f/x":              {{Name: "a b", Value: "c/d+e=f"}},
		"a=100%/b=%ff/c=NULL/x":          {{Name: "a", Value: "100%"}, {Name: "b", Value: "%ff"}, {Name: "c", Value: "NULL"}},
		"a=1/b=2/A=" + nullMarker + "/x": {{Name: "A", Null: true}, {Name: "b", Value: "2"}},
	} {
		if got := ParsePath(file); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", file, got, want)
		}
	}
}
