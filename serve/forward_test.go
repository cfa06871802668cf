package serve

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestForwarderTrustsItsOwnChainAndNoStranger(t *testing.T) {
	leader := httptest.NewTLSServer(http.NotFoundHandler())
	defer leader.Close()
	for own, trusted := range map[*tls.Config]bool{leader.TLS: true, {}: false} {
		reply, err := (&http.Client{Transport: newForwarder(own)}).Get(leader.URL)
		if (err == nil) != trusted {
			t.Errorf("with %d chains: %v", len(own.Certificates), err)
		} else if err == nil {
			_ = reply.Body.Close()
		}
	}
}
