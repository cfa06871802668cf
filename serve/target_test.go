package serve

import (
	"net/url"
	"strings"
	"testing"
)

// FuzzURL holds the decoding of paths and query strings to that of net/url.
func FuzzURL(f *testing.F) {
	for _, seed := range []string{"a=1&b=%2C+x&&c", "a=1&%61=2", "%", "x=%4", "%+1=%_1", "a%2Fb+c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		x := &target{query: []byte(raw)}
		path, err := x.unescape([]byte(raw), false)
		if want, wantErr := url.PathUnescape(raw); (err == nil) != (wantErr == nil) || string(path) != want {
			t.Fatalf("as a path: got %q, %v; want %q, %v", path, err, want, wantErr)
		}
		// net/url refuses a semicolon, which SQL needs.
		want, wantErr := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B"))
		valid := wantErr == nil
		for _, values := range want {
			valid = valid && len(values) == 1
		}
		got := map[string][]byte{}
		err = x.eachParameter(func(name, raw []byte) (_ bool, err error) {
			got[string(name)], err = x.unescape(raw, true)
			return true, err
		})
		if (err == nil) != valid && len(want["null"]) < 2 || valid && len(got) != len(want) {
			t.Fatalf("as a query: got %q, %v; want %q, %v", got, err, want, wantErr)
		}
		for name, value := range got {
			if valid && want.Get(name) != string(value) {
				t.Errorf("%q is %q, want %q", name, value, want.Get(name))
			}
		}
	})
}
