package iceberg

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// serveCatalog has one table. It answers a request for it unless before has.
func serveCatalog(t *testing.T, parameters, overrides string, before func(http.ResponseWriter, *http.Request) (answered bool)) *Catalog {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/v1/config" {
			fmt.Fprintf(w, `{"defaults":{},"overrides":{%s}}`, overrides)
		} else if !before(w, r) {
			fmt.Fprint(w, `{"metadata-location":"/t/metadata/v1.metadata.json","metadata":{"format-version":1,"location":"/t",
				"last-updated-ms":1,"last-column-id":1,"partition-spec":[],
				"schema":{"type":"struct","fields":[{"id":1,"name":"id","required":false,"type":"long"}]}}}`)
		}
	}))
	t.Cleanup(server.Close)
	catalog, err := OpenCatalog("iceberg+" + server.URL + parameters)
	if err != nil {
		t.Fatal(err)
	}
	return catalog
}

func TestACatalogCannotAskForTheServersAWSCredentials(t *testing.T) {
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"} {
		t.Setenv(name, "hush")
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	catalog := serveCatalog(t, "", `"rest.sigv4-enabled":"true","rest.signing-name":"s3"`, func(_ http.ResponseWriter, r *http.Request) bool {
		t.Errorf("the catalog got %v", r.Header)
		return false
	})
	if _, _, err := catalog.Load(t.Context(), []string{"a", "t"}); err == nil || !strings.Contains(err.Error(), "signed for AWS") {
		t.Errorf("got %v", err)
	}
}

func TestATokenThatACatalogHasForgottenIsReplaced(t *testing.T) {
	var valid atomic.Int64
	catalog := serveCatalog(t, "?credential=id:secret", "", func(w http.ResponseWriter, r *http.Request) bool {
		switch token := fmt.Sprint("t", valid.Load()); {
		case r.URL.Path == "/v1/oauth/tokens":
			fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer"}`, token)
		case r.Header.Get("Authorization") != "Bearer "+token:
			http.Error(w, `{"error":{"message":"who?","type":"NotAuthorizedException","code":401}}`, http.StatusUnauthorized)
		default:
			return false
		}
		return true
	})
	for range 2 {
		if _, _, err := catalog.Load(t.Context(), []string{"a", "t"}); err != nil {
			t.Fatalf("after %d restarts of the catalog: %v", valid.Load(), err)
		}
		valid.Add(1)
	}
}
