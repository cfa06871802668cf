package attach_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go/table"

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
