package s3_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/testkit/s3test"
	"tarn/lake"
	"tarn/lake/s3"
)

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

func stall(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// altered passes on the store's answer with another body. A shorter one than announced breaks off.
func altered(change func(header http.Header, body []byte) []byte) s3test.Fault {
	return func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		answer := httptest.NewRecorder()
		store.ServeHTTP(answer, r)
		for name, values := range answer.Header() {
			w.Header()[name] = values
		}
		body := change(w.Header(), answer.Body.Bytes())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(body)
	}
}

func TestPassingFaultsAreRetriedAndCounted(t *testing.T) {
	faults := map[string]s3test.Fault{
		"SlowDown":         s3test.Refuse(503, "SlowDown"),
		"429":              s3test.Refuse(429, "TooManyRequests"),
		"InternalError":    s3test.Refuse(500, "InternalError"),
		"RequestTimeout":   s3test.Refuse(400, "RequestTimeout"),
		"409":              s3test.Refuse(409, "ConditionalRequestConflict"),
		"a broken request": s3test.Down,
		"a lost answer":    s3test.LoseAnswer,
		"a stall":          stall,
	}
	for name, injected := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, requests := s3test.Start(t), new(atomic.Int64)
			place := server.Lake("l")
			place.Stall, place.CacheBytes = time.Second, 0
			storage, err := place.Open(t.TempDir(), requests)
			check(t, err)
			content := randomBytes(1000)
			server.Inject(s3test.First(1, "PUT", injected))
			check(t, put(storage, "a", content))
			server.Inject(s3test.First(1, "GET", injected))
			expectContent(t, storage, "a", content)
			server.Inject(s3test.First(1, "GET", injected))
			expectNames(t, storage, "", "a")
			server.Inject(s3test.First(1, "DELETE", injected))
			check(t, storage.Remove("a"))
			if keys := server.Keys(); len(keys) > 0 || requests.Load() != server.Requests.Load() {
				t.Errorf("%v is left, and %d of %d requests were counted", keys, requests.Load(), server.Requests.Load())
			}
		})
	}
}

func TestUploadWithNoAnswerIsSettled(t *testing.T) {
	server := s3test.Start(t)
	storage := open(t, server.Lake("l").Open)
	server.Inject(s3test.First(100, "PUT", s3test.LoseAnswer))
	check(t, put(storage, "mine", []byte("same")))
	// Equal content does not make an object one's own.
	server.Put("l/theirs", []byte("same"))
	if err := put(storage, "theirs", []byte("same")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a taken name gave %v", err)
	}
	server.Inject(s3test.First(100, "PUT", s3test.Down))
	if err := put(storage, "lost", nil); err == nil || errors.Is(err, fs.ErrExist) {
		t.Errorf("an upload that never arrived gave %v", err)
	}
	if _, err := storage.Open("lost"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("it is served all the same: %v", err)
	}
}

func TestManifestInDoubtDoesNotFenceItsOwnWriter(t *testing.T) {
	for name, injected := range map[string]s3test.Fault{"stored": s3test.LoseAnswer, "not stored": s3test.Down} {
		server := s3test.Start(t)
		writer, _ := openLake(t, server.Lake("l").Open)
		installAndCollect(t, writer, 1)
		server.Inject(injected)
		if err := writer.Install(&lake.Manifest{Commit: 2}); !errors.Is(err, lake.ErrInDoubt) {
			t.Fatalf("%s: %v", name, err)
		}
		server.Inject(nil)
		installAndCollect(t, writer, 3)
		if _, manifest := openLake(t, server.Lake("l").Open); manifest.Commit != 3 || len(server.Keys()) != 1 {
			t.Errorf("%s: commit %d is in force, and the bucket has %v", name, manifest.Commit, server.Keys())
		}
	}
}

func TestBodyThatBreaksOffIsNeverServed(t *testing.T) {
	server, content := s3test.Start(t), randomBytes(100_000)
	storage := open(t, server.Lake("l").Open)
	server.Put("l/a", content)
	cut := altered(func(_ http.Header, body []byte) []byte { return body[:len(body)/2] })
	server.Inject(cut)
	_, err := storage.Open("a")
	if kind, _ := fault.Classify(err); kind != fault.Unavailable {
		t.Fatalf("got %v", err)
	}
	server.Inject(s3test.First(2, "GET", cut))
	expectContent(t, storage, "a", content)
}

func TestUploadThatChangesOnItsWayIsRefused(t *testing.T) {
	server := s3test.Start(t)
	storage := open(t, server.Lake("l").Open)
	server.Inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		r.Body = io.NopCloser(strings.NewReader("bad!"))
		store.ServeHTTP(w, r)
	})
	expectError(t, put(storage, "a", []byte("good")), "BadDigest")
}

func TestListingIsReadToItsLastPage(t *testing.T) {
	server := s3test.Start(t)
	storage := open(t, server.Lake("l").Open)
	var want []string
	for i := range 2300 {
		want = append(want, fmt.Sprintf("%04d", i))
		server.Put("l/"+want[i], nil)
	}
	server.Put("l/folder/", nil)
	server.Put("lake/other", nil)
	before := server.Requests.Load()
	if expectNames(t, storage, "", want...); server.Requests.Load()-before != 3 {
		t.Errorf("it took %d requests", server.Requests.Load()-before)
	}
	server.Inject(altered(func(header http.Header, body []byte) []byte {
		header.Del("Content-Length")
		return regexp.MustCompile(`<NextContinuationToken>.*</NextContinuationToken>`).ReplaceAll(body, nil)
	}))
	_, err := storage.List("")
	expectError(t, err, "cut the listing short")
}

func TestUnfitStoresAreRefusedAtTheStart(t *testing.T) {
	without := func(header string) s3test.Fault {
		return func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			r.Header.Del(header)
			store.ServeHTTP(w, r)
		}
	}
	for _, c := range []struct {
		fault s3test.Fault
		want  string
	}{
		{without("If-None-Match"), "no conditional writes"},
		{s3test.Refuse(501, "NotImplemented"), "no conditional writes"},
		{without("X-Amz-Meta-Tarn-Upload"), "metadata"},
		{s3test.Refuse(403, "AccessDenied"), "AWS_ACCESS_KEY_ID"},
		{s3test.Refuse(404, "NoSuchBucket"), "create it first"},
		{s3test.Refuse(301, "PermanentRedirect"), "AWS_REGION"},
	} {
		server := s3test.Start(t)
		server.Inject(c.fault)
		_, err := server.Lake("l").Open(t.TempDir(), new(atomic.Int64))
		if expectError(t, err, c.want); len(server.Keys()) > 0 {
			t.Errorf("%v is left", server.Keys())
		}
	}
}

// With Object Lock, S3 refuses a PUT that has no checksum, and a DELETE that names a version.
func TestEveryRequestSuitsABucketWithObjectLock(t *testing.T) {
	server := s3test.Start(t)
	server.Inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == http.MethodPut && r.Header.Get("Content-MD5") == "" || r.URL.Query().Has("versionId") {
			s3test.Refuse(400, "InvalidRequest")(w, r, store)
		} else {
			store.ServeHTTP(w, r)
		}
	})
	storage := open(t, server.Lake("l").Open)
	check(t, errors.Join(put(storage, "a", nil), storage.Replace("b", []byte("b")), storage.Remove("a")))
	expectNames(t, storage, "", "b")
}

func TestInterruptEndsARequestThatHangs(t *testing.T) {
	server := s3test.Start(t)
	place := server.Lake("l")
	place.Stall = time.Hour
	storage := open(t, place.Open)
	server.Inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		storage.Interrupt()
		stall(w, r, store)
	})
	expectError(t, put(storage, "a", nil), "canceled")
}

func bytesIn(t *testing.T, dir string) (total int64) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		check(t, err)
		total += info.Size()
	}
	return total
}

func TestCopiesAreSharedBoundedAndKeptWhileOpen(t *testing.T) {
	server, dir, content := s3test.Start(t), t.TempDir(), randomBytes(1000)
	place := server.Lake("l")
	place.CacheBytes = 3000
	storage, err := place.Open(dir, new(atomic.Int64))
	check(t, err)
	server.Put("l/held", content)
	before := server.Requests.Load()
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			if _, err := get(storage, "held"); err != nil {
				t.Error(err)
			}
		})
	}
	if readers.Wait(); server.Requests.Load()-before != 1 {
		t.Errorf("one object took %d requests", server.Requests.Load()-before)
	}
	held, err := storage.Open("held")
	check(t, err)
	for i := range 10 {
		check(t, put(storage, fmt.Sprint(i), content))
	}
	server.Inject(s3test.Down)
	for _, name := range []string{"held", "8", "9"} {
		expectContent(t, storage, name, content)
	}
	if _, err := storage.Open("7"); err == nil || bytesIn(t, dir) != 3000 {
		t.Errorf("the cache has %d bytes, and an old object gave %v", bytesIn(t, dir), err)
	}
	check(t, held.Close())
}

func TestProfileGivesCredentialsAndRegion(t *testing.T) {
	server, file := s3test.Start(t), filepath.Join(t.TempDir(), "config")
	endpoint := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	check(t, os.WriteFile(file, []byte("[profile p]\nregion=eu-north-1\naws_access_key_id=KEY\naws_secret_access_key=s\n"), 0o600))
	for _, variable := range append(s3test.Environ(endpoint), "AWS_CONFIG_FILE="+file, "AWS_PROFILE=p", "AWS_REGION=", "AWS_DEFAULT_REGION=", "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	server.Inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if signature := r.Header.Get("Authorization"); !regexp.MustCompile(`Credential=KEY/\d+/eu-north-1/s3/`).MatchString(signature) {
			t.Errorf("signed as %s", signature)
		}
		store.ServeHTTP(w, r)
	})
	check(t, put(open(t, s3.Lake{URL: "s3://bucket/l/"}.Open), "a", nil))
	if keys := server.Keys(); len(keys) != 1 || keys[0] != "l/a" {
		t.Errorf("the bucket has %v", keys)
	}
}

func TestMalformedAddressesAreRefused(t *testing.T) {
	for _, url := range []string{"s3://", "s3:///a", "s3://a:9000/b", "s3://key@host/b", "s3://b/a/../c", "s3://b//a", "s3://../a", "gs://b/a"} {
		if address, err := s3.Parse(url); err == nil {
			t.Errorf("%s was read as %v", url, address)
		}
	}
}
