package console_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
)

func TestFilesNeedNoTokenAndForbidFraming(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Serve.Access.AdminToken = "admin" })
	files, err := os.ReadDir("static")
	if err != nil {
		t.Fatal(err)
	}
	targets := []string{"/", "/?utm_source=chat"}
	for _, file := range files {
		targets = append(targets, "/console/"+file.Name())
	}
	for _, target := range targets {
		header := server.Must("GET", target, "", "Sec-Fetch-Site: cross-site").Header
		policy := header.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", target, policy)
		}
		if strings.HasPrefix(header.Get("Content-Type"), "text/plain") || header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s has no type of its own: %v", target, header)
		}
		if again := server.Do("GET", target, "", "If-None-Match: "+header.Get("ETag")); again.Status != http.StatusNotModified {
			t.Errorf("%s gave %d for its own ETag", target, again.Status)
		}
	}
	for _, target := range []string{"/console/absent.js", "/console/../console.go", "/console/.", "/console/main.js/"} {
		if reply := server.Do("GET", target, ""); reply.Status != http.StatusNotFound {
			t.Errorf("%s gave %d", target, reply.Status)
		}
	}
}
