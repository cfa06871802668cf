package attach_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tarn/internal/node"
	"tarn/internal/testkit/tarntest"
)

// lake is a server with a directory that it may attach.
type lake struct {
	*tarntest.Server
	t   *testing.T
	dir string
	// clock gives each file that is written a later time than the last.
	clock time.Time
}

func startLake(t *testing.T, adjust ...func(*tarntest.Config)) *lake {
	t.Parallel()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	return &lake{tarntest.Start(t, append(adjust, tarntest.Attaching(t, dir))...), t, dir, time.Now().Add(-time.Hour)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (l *lake) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lake) parquet(query string) string { return l.SQL(query, "format=parquet").Body }

// put writes a file under another name first, as careful writers do.
func (l *lake) put(name, content string) {
	l.t.Helper()
	l.clock = l.clock.Add(time.Second)
	check(l.t, os.MkdirAll(filepath.Dir(l.path(name)), 0o750))
	check(l.t, os.WriteFile(l.path(".new"), []byte(content), 0o600))
	check(l.t, os.Chtimes(l.path(".new"), l.clock, l.clock))
	check(l.t, os.Rename(l.path(".new"), l.path(name)))
}

func (l *lake) write(name, query string) { l.put(name, l.parquet(query)) }

func (l *lake) remove(name string) { check(l.t, os.RemoveAll(l.path(name))) }

func (l *lake) refresh(table string) (status node.Attachment) {
	l.t.Helper()
	check(l.t, json.Unmarshal([]byte(l.Must("POST", "/refresh/"+table, "").Body), &status))
	return status
}

func (l *lake) table(name string) node.TableInfo {
	l.t.Helper()
	var tables []node.TableInfo
	check(l.t, json.Unmarshal([]byte(l.Must("GET", "/tables", "").Body), &tables))
	for _, table := range tables {
		if table.Name == name {
			return table
		}
	}
	l.t.Fatalf("there is no table %s", name)
	return node.TableInfo{}
}

// expect checks a query with and without the cache, or a lookup if request is a path.
func (l *lake) expect(request, want string) {
	l.t.Helper()
	var got []string
	if request[0] == '/' {
		got = []string{l.Must("GET", request, "").Body}
	} else {
		got = []string{l.SQL(request).Body, l.SQL(request, "cache=off").Body}
	}
	for _, body := range got {
		if body != want {
			l.t.Fatalf("%s\n got: %s\nwant: %s", request, body, want)
		}
	}
}

func (l *lake) refused(reply tarntest.Reply, status int, words string) {
	l.t.Helper()
	if reply.Status != status || !strings.Contains(reply.Body, words) {
		l.t.Errorf("got %d %s\nwant %d with %q", reply.Status, reply.Body, status, words)
	}
}

func (l *lake) tryAttach(path string, more string) tarntest.Reply {
	return l.Do("POST", "/attach/refused", `{"path":"`+path+`"`+more+`}`)
}

func (l *lake) restartWithoutDerived() {
	derived := l.Store.DerivedDir()
	l.Stop()
	check(l.t, os.RemoveAll(derived))
	l.Restart()
}
