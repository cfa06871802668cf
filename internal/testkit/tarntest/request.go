package tarntest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Reply is a whole HTTP reply.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Cache returns the header Tarn-Cache.
func (r Reply) Cache() string { return r.Header.Get("Tarn-Cache") }

// Do sends a request to target, a path with its query string. Each header is "Name: value".
// It may be called from any goroutine: without a reply, the test fails and the status is 0.
func (s *Server) Do(method, target, body string, headers ...string) Reply {
	s.t.Helper()
	reply, err := s.roundTrip(method, target, body, headers)
	if err != nil {
		s.t.Errorf("%s %.200s: %v", method, target, err)
	}
	return reply
}

func (s *Server) roundTrip(method, target, body string, headers []string) (Reply, error) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL, strings.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	// The target goes out as it is written, bad escapes included.
	request.URL.Opaque, request.URL.RawQuery, _ = strings.Cut(target, "?")
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Add(name, value)
		}
	}
	response, err := s.Client.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, string(content)}, err
}

// Must is Do for a request that must give 200. It ends the test otherwise.
func (s *Server) Must(method, target, body string, headers ...string) Reply {
	s.t.Helper()
	reply := s.Do(method, target, body, headers...)
	if reply.Status != http.StatusOK {
		s.t.Fatalf("%s %.200s %.2000s\ngave %d %s", method, target, body, reply.Status, reply.Body)
	}
	return reply
}

// SQL runs statements that must succeed. Each parameter is "name=value", encoded for a URL.
func (s *Server) SQL(text string, parameters ...string) Reply {
	s.t.Helper()
	return s.Must(http.MethodPost, "/sql?"+strings.Join(parameters, "&"), text)
}

// Attach attaches a path, which must succeed.
func (s *Server) Attach(table, path string, key ...string) Reply {
	s.t.Helper()
	body, err := json.Marshal(map[string]any{"path": path, "key": key})
	s.check(err)
	return s.Must(http.MethodPost, "/attach/"+table, string(body))
}

// Metric returns the value of one series of /metrics, such as `tarn_queries_total{outcome="hit"}`.
func (s *Server) Metric(series string) (value float64) {
	s.t.Helper()
	_, rest, _ := strings.Cut(s.Must(http.MethodGet, "/metrics", "").Body, "\n"+series+" ")
	_, err := fmt.Sscan(rest, &value)
	s.check(err)
	return value
}
