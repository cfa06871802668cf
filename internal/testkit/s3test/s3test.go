// Package s3test runs an S3 store inside a test, behind a front that can misbehave.
package s3test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"tarn/lake/s3"
)

// Bucket exists from the start.
const Bucket = "bucket"

// Fault stands before the store, which it may call or not.
type Fault func(w http.ResponseWriter, r *http.Request, store http.Handler)

// Server is a store on loopback.
type Server struct {
	URL string
	// Requests counts what has arrived.
	Requests atomic.Int64

	t       testing.TB
	backend *s3mem.Backend
	fault   atomic.Pointer[Fault]
}

// Start starts a store that stops with the test.
func Start(t testing.TB) *Server {
	s := &Server{t: t, backend: s3mem.New()}
	s.check(s.backend.CreateBucket(Bucket))
	store := gofakes3.New(s.backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Requests.Add(1)
		if fault := s.fault.Load(); fault != nil && *fault != nil {
			(*fault)(w, r, store)
		} else {
			store.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Settings reach this store and nothing else, and retry without much of a pause.
func (s *Server) Settings() s3.Settings {
	return s3.Settings{Endpoint: s.URL, AccessKey: "test", SecretKey: "test", Backoff: time.Millisecond}
}

// Lake describes a lake under a prefix. Its Open is what store.Config.Lake takes.
func (s *Server) Lake(prefix string) s3.Lake {
	return s3.Lake{Settings: s.Settings(), URL: s3.Scheme + Bucket + "/" + prefix, CacheBytes: 64 << 20}
}

// Environ returns the variables with which another process reaches this store and nothing else.
func (s *Server) Environ() []string { return Environ(s.URL) }

// Environ is Server.Environ for a store at any endpoint.
func Environ(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_S3=" + endpoint, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
		"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_SESSION_TOKEN=", "AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_PROFILE=", "AWS_DEFAULT_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// Inject puts a fault before every request from now on. Nil ends it.
func (s *Server) Inject(fault Fault) { s.fault.Store(&fault) }

// Down breaks the connection.
func Down(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// LoseAnswer lets the store do its work, and then breaks the connection.
func LoseAnswer(_ http.ResponseWriter, r *http.Request, store http.Handler) {
	store.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// Refuse answers with one of S3's errors.
func Refuse(status int, code string) Fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>injected</Message></Error>", code)
	}
}

// First applies a fault to the first n requests of a method.
func First(n int64, method string, fault Fault) Fault {
	var seen atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == method && seen.Add(1) <= n {
			fault(w, r, store)
		} else {
			store.ServeHTTP(w, r)
		}
	}
}

// Put stores an object without a request.
func (s *Server) Put(key string, content []byte) {
	s.t.Helper()
	_, err := s.backend.PutObject(Bucket, key, map[string]string{}, bytes.NewReader(content), int64(len(content)), nil)
	s.check(err)
}

// Get reads an object without a request. It returns nil if there is none.
func (s *Server) Get(key string) []byte {
	s.t.Helper()
	object, err := s.backend.GetObject(Bucket, key, nil)
	if gofakes3.HasErrorCode(err, gofakes3.ErrNoSuchKey) {
		return nil
	}
	s.check(err)
	content, err := io.ReadAll(object.Contents)
	s.check(err)
	return content
}

// Delete removes an object without a request.
func (s *Server) Delete(key string) {
	s.t.Helper()
	_, err := s.backend.DeleteObject(Bucket, key)
	s.check(err)
}

// Keys lists the bucket without a request.
func (s *Server) Keys() (keys []string) {
	s.t.Helper()
	list, err := s.backend.ListBucket(Bucket, nil, gofakes3.ListBucketPage{})
	s.check(err)
	for _, object := range list.Contents {
		keys = append(keys, object.Key)
	}
	return keys
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
