package attach_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"tarn/internal/testkit/s3test"
	"tarn/internal/testkit/tarntest"
	"tarn/lake/iceberg"
)

func TestACatalogSaysWhatIsCurrent(t *testing.T) {
	var current, outside atomic.Pointer[table.Table]
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	t.Cleanup(elsewhere.Close)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		load := func(t *table.Table) {
			_ = json.NewEncoder(w).Encode(map[string]any{"metadata-location": t.MetadataLocation(), "metadata": t.Metadata()})
		}
		switch path := r.URL.Path; {
		case path == "/api/v1/oauth/tokens" && r.FormValue("client_secret") == "secret":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token":"good","token_type":"bearer","expires_in":3600}`)
		case r.Header.Get("Authorization") != "Bearer good":
			http.Error(w, `{"error":{"message":"who?","type":"NotAuthorizedException","code":401}}`, http.StatusUnauthorized)
		case path == "/api/v1/config":
			fmt.Fprintf(w, `{"defaults":{},"overrides":{"prefix":%q}}`, r.FormValue("warehouse"))
		case path == "/api/v1/w/namespaces/a\x1fb/tables/t":
			load(current.Load())
		case path == "/api/v1/w/namespaces/a/tables/outside":
			load(outside.Load())
		case path == "/api/v1/w/namespaces/a/tables/moved":
			http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
		default:
			http.Error(w, `{"error":{"message":"no","type":"NoSuchTableException","code":404}}`, http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	l := startLake(t, func(c *tarntest.Config) {
		c.Node.Attach.Catalogs = map[string]*iceberg.Catalog{}
		for name, secret := range map[string]string{"lake": "credential=id:secret", "bad": "token=bad"} {
			catalog, err := iceberg.OpenCatalog("iceberg+" + server.URL + "/api?warehouse=w&" + secret)
			check(t, err)
			c.Node.Attach.Catalogs[name] = catalog
		}
	})
	w, other := newIceberg(t, l.dir, 2, nil), newIceberg(t, t.TempDir(), 2, nil)
	other.append(`[{"id":9}]`)
	outside.Store(other.Table)
	w.append(`[{"id":1}]`)
	current.Store(w.Table)
	w.append(`[{"id":2}]`)
	l.Attach("t", "iceberg://Lake/a/b/t", "id")
	l.expect("SELECT list(id) AS ids FROM t", `[{"ids":[1]}]`)
	current.Store(w.Table)
	l.refresh("t")
	l.expect("/lookup/t/2?columns=id", `[{"id":2}]`)

	l.refused(l.tryAttach("iceberg://lake/a/outside", ""), 403, "--allow-attach")
	l.refused(l.tryAttach("iceberg://"+elsewhere.Listener.Addr().String()+"/a/t", ""), 403, "no Iceberg catalog named")
	l.refused(l.tryAttach("iceberg://lake/a/moved", ""), 503, "which --connection does not name")
	l.refused(l.tryAttach("iceberg://lake/a/nope", ""), 400, `no table \"a.nope\"`)
	l.refused(l.tryAttach("iceberg://lake/../t", ""), 400, "CONNECTION/NAMESPACE/TABLE")
	l.refused(l.tryAttach("iceberg://bad/a/b/t", ""), 400, "refuses the token")
	server.Close()
	l.refused(l.Do("POST", "/refresh/t", ""), 503, "Iceberg catalog")
	l.expect("SELECT count(*) AS n FROM t", `[{"n":2}]`)
}

// With this many files, the table's location is listed.
func TestACatalogsLocationMayEndInSlashes(t *testing.T) {
	var answer atomic.Pointer[string]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, *answer.Load()) }))
	t.Cleanup(server.Close)
	catalog, err := iceberg.OpenCatalog("iceberg+" + server.URL)
	check(t, err)
	l := startBucketLake(t, 1<<20, func(c *tarntest.Config, _ *s3test.Server) {
		c.Node.Attach.Catalogs = map[string]*iceberg.Catalog{"lake": catalog}
	})
	w, content := newIceberg(t, t.TempDir(), 2, nil), l.parquet("SELECT 1 AS id")
	var files []ice.DataFile
	for i := range 20 {
		key := fmt.Sprintf("in/t/%d.parquet", i)
		l.bucket.Put(key, []byte(content))
		files = append(files, w.describe("s3://bucket/"+key, ice.ParquetFile, nil, 1)...)
	}
	w.change(files, nil)
	w.mapNames(`[{"field-id":1,"names":["id"]}]`)
	snapshot := w.CurrentSnapshot()
	for _, path := range filesUnder(t, strings.TrimPrefix(w.Location(), "file://"), ".avro") {
		if !strings.HasSuffix(snapshot.ManifestList, path) {
			manifest, err := os.ReadFile(path)
			check(t, err)
			l.bucket.Put("in/t/manifest.avro", manifest)
		}
	}
	var list bytes.Buffer
	listed := ice.NewManifestFile(2, "s3://bucket/in/t/manifest.avro", 1, 0, snapshot.SnapshotID).SequenceNum(1, 1).AddedFiles(20).Build()
	check(t, ice.WriteManifestList(2, &list, snapshot.SnapshotID, nil, new(int64(1)), 0, []ice.ManifestFile{listed}))
	l.bucket.Put("in/t/list.avro", list.Bytes())
	text, err := json.Marshal(map[string]any{"metadata-location": "s3://bucket/in/t/v1.metadata.json", "metadata": w.Metadata()})
	check(t, err)
	answer.Store(new(strings.NewReplacer(snapshot.ManifestList, "s3://bucket/in/t/list.avro", w.Location(), "s3://bucket/in/t//").Replace(string(text))))
	l.Attach("t", "iceberg://lake/db/t")
	l.expect("SELECT count(id) AS n FROM t", `[{"n":20}]`)
}
