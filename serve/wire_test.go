package serve_test

import (
	"bufio"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"tarn/internal/testkit/tarntest"
	"tarn/serve"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t testing.TB, reply tarntest.Reply, status int, part string) {
	t.Helper()
	if reply.Status != status || !strings.Contains(reply.Body, part) {
		t.Errorf("got %d %.300s, want %d with %q", reply.Status, reply.Body, status, part)
	}
}

// sendRaw opens a connection and writes bytes that need not make a whole request.
func sendRaw(t *testing.T, addr, request string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	_, err = io.WriteString(conn, request)
	check(t, err)
	return conn.(*net.TCPConn)
}

func readReply(t *testing.T, from io.Reader) tarntest.Reply {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(from), nil)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return tarntest.Reply{Status: response.StatusCode, Header: response.Header, Body: string(body)}
}

func post(target, header string) string {
	return "POST " + target + " HTTP/1.1\r\nHost: localhost\r\n" + header + "\r\n\r\n"
}

const chunked = "Transfer-Encoding: chunked"

func chunk(data string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(data), data) }

func TestChunkedBodies(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY)")
	replies := bufio.NewReader(sendRaw(t, server.Addr,
		post("/append/t", chunked)+chunk(`{"id`)+chunk(`":1}{"id":2}`)+chunk("")+
			post("/sql", chunked)+chunk("SELECT sum(id)")+chunk(" AS n FROM t")+chunk("")+
			post("/lookup/t", chunked)+chunk(`{"keys":[2]}`)+chunk("")))
	for _, want := range []string{`"rows":2`, `[{"n":3}]`, `[{"id":2}]`} {
		expect(t, readReply(t, replies), 200, want)
	}
}

// Each body ends where it could be taken for whole.
func TestABodyCutShortChangesNothing(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (0)")
	rows := strings.Repeat("{\"id\":1}\n", 2000)
	for name, request := range map[string]string{
		"short":              post("/append/t", "Content-Length: 18") + rows[:9],
		"long":               post("/append/t", "Content-Length: 90000") + rows,
		"after a chunk":      post("/append/t", chunked) + chunk(rows),
		"inside a chunk":     post("/append/t", chunked) + "fffff\r\n" + rows,
		"before a chunk end": post("/append/t", chunked) + strings.TrimSuffix(chunk(rows), "\r\n"),
		"in a chunk's size":  post("/append/t", chunked) + chunk(rows) + "1",
		"CSV":                post("/append/t?mode=replace", chunked) + chunk("id\n1\n2\n"),
		"SQL":                post("/sql", chunked) + chunk("DELETE FROM t"),
		"SQL of a length":    post("/sql", "Content-Length: 30") + "DELETE FROM t",
	} {
		conn := sendRaw(t, server.Addr, request)
		check(t, conn.CloseWrite())
		reply, err := io.ReadAll(conn)
		if check(t, err); len(reply) > 0 && !strings.HasPrefix(string(reply), "HTTP/1.1 400") {
			t.Errorf("%s: got %s", name, reply)
		}
	}
	expect(t, server.SQL("SELECT count(*) AS n, max(id) AS most FROM t"), 200, `[{"n":1,"most":0}]`)
}

func TestABodyTooLargeIsRefusedBeforeItEnds(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Serve.MaxBodyBytes, c.Serve.MaxLoadBytes = 10_000, 20_000 })
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY)")
	padding := strings.Repeat(" ", 30_000)
	for target, flag := range map[string]string{"/sql": "--max-body-mb", "/lookup/t": "--max-body-mb", "/append/t": "--max-load-gb"} {
		expect(t, readReply(t, sendRaw(t, server.Addr, post(target, "Content-Length: 99999999999")+padding)), 413, flag)
		expect(t, readReply(t, sendRaw(t, server.Addr, post(target, chunked)+chunk(padding))), 413, flag)
	}
	expect(t, server.Do("POST", "/sql", "SELECT 1"+padding[:10_000-8]), 200, "1")
}

// The rest of a refused request must never be read as a request of its own.
func TestAnUnreadBodyIsNotARequest(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (id INTEGER)")
	inner := post("/sql", "Content-Length: 12") + "DROP TABLE t"
	for _, padding := range []int{0, 8 << 10, 20 << 10} {
		body := strings.Repeat("\n", padding) + inner
		conn := sendRaw(t, server.Addr, post("/nowhere", fmt.Sprint("Content-Length: ", len(body)))+body)
		check(t, conn.CloseWrite())
		if replies, _ := io.ReadAll(conn); strings.Count(string(replies), "HTTP/1.1 ") != 1 {
			t.Errorf("after %d bytes: got %s", padding, replies)
		}
	}
	server.SQL("FROM t")
}

func TestMalformedRequests(t *testing.T) {
	server := tarntest.Start(t)
	expect(t, readReply(t, sendRaw(t, server.Addr, "GET /sql?q=SELECT 1 HTTP/1.1\r\nHost: localhost\r\n\r\n")), 400, "percent-encode")
	expect(t, readReply(t, sendRaw(t, server.Addr, post("/sql", "Content-Length: -5"))), 400, "not valid HTTP")
	expect(t, server.Do("GET", "/sql?q="+strings.Repeat("x", 30_000), ""), 413, "POST")
}

func TestSQLWithAByteOrderMark(t *testing.T) {
	server := tarntest.Start(t)
	for _, body := range []string{"\ufeffSELECT 7", "\xff\xfeS\x00E\x00L\x00E\x00C\x00T\x00 \x007\x00"} {
		expect(t, server.Do("POST", "/sql", body), 200, `[{"7":7}]`)
	}
}

func TestETag(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO t VALUES (1, 0)")
	for _, target := range []string{"/sql?q=SELECT+max(n)+FROM+t", "/sql?q=FROM+t+WHERE+id=1", "/sql?q=FROM+t&cache=off"} {
		known := `If-None-Match: "other", ` + server.Must("GET", target, "").Header.Get("ETag")
		server.SQL("UPDATE t SET n = n")
		if reply := server.Do("GET", target, "", known); reply.Status != 304 || reply.Body != "" || reply.Header.Get("Tarn-Commit") == "" {
			t.Errorf("%s unchanged: got %v", target, reply)
		}
		expect(t, server.Do("GET", target+"&format=csv", "", known), 200, "n")
		server.SQL("UPDATE t SET n = n + 1")
		expect(t, server.Do("GET", target, "", known), 200, "n")
	}
}

// The sizes reach the caller's buffer, a cached body, a streamed one and one on disk.
func TestAnswersOfEverySizeWithAndWithoutGzip(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Node.CacheBytes = 16 << 20 })
	for _, rows := range []int{20, 3000, 30_000} {
		server.SQL(fmt.Sprintf("CREATE OR REPLACE TABLE t (id INTEGER PRIMARY KEY, s VARCHAR); INSERT INTO t SELECT i, repeat('x', 100) FROM range(%d) r(i)", rows))
		objects := make([]string, rows)
		for i := range objects {
			objects[i] = fmt.Sprintf(`{"id":%d,"s":"%s"}`, i, strings.Repeat("x", 100))
		}
		want := "[" + strings.Join(objects, ",") + "]"
		for _, target := range []string{"/sql?q=FROM+t+ORDER+BY+id", "/lookup/t?prefix=true"} {
			plain, packed := server.Must("GET", target, ""), server.Must("GET", target, "", "Accept-Encoding: gzip")
			reader, err := gzip.NewReader(strings.NewReader(packed.Body))
			check(t, err)
			unpacked, err := io.ReadAll(reader)
			if check(t, err); plain.Body != want || string(unpacked) != want || packed.Header.Get("Content-Encoding") != "gzip" {
				t.Errorf("%s with %d rows: %d and %d bytes, want %d", target, rows, len(plain.Body), len(unpacked), len(want))
			}
		}
	}
	expect(t, server.Do("POST", "/sql", "SELECT if(i < 400000, i, error('late')) FROM range(500000) r(i)"), 400, "late")
}

func TestPagesCoverAPrefixOnce(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL(`CREATE TABLE t (a INTEGER, b INTEGER, PRIMARY KEY (a, b)); INSERT INTO t FROM range(254, 257) x, range(-6, 6, 2) y; CHECKPOINT;
		INSERT INTO t FROM range(254, 257) x, range(-3, 3) y; DELETE FROM t WHERE b = 0`)
	for order, want := range map[string]string{"asc": "-6 -4 -3 -2 -1 1 2 4", "desc": "4 2 1 -1 -2 -3 -4 -6"} {
		for _, limit := range []string{"1", "3", "4"} {
			var got []string
			for cursor := ""; cursor != "&cursor=" && len(got) < 20; {
				page := server.Must("GET", "/lookup/t/255?prefix=true&columns=b&format=csv&order="+order+"&limit="+limit+cursor, "")
				got, cursor = append(got, strings.Fields(page.Body)[1:]...), "&cursor="+page.Header.Get("Tarn-Next")
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%s by %s: got %v, want %s", order, limit, got, want)
			}
		}
	}
}

func TestTLS(t *testing.T) {
	// The standard library's test server lends its certificate, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Serve.TLS = &tls.Config{Certificates: lender.TLS.Certificates} })
	server.Client = lender.Client()
	expect(t, server.Do("POST", "/sql", "SELECT 6 * 7 AS n"), 200, "42")
	if reply, _ := io.ReadAll(sendRaw(t, server.Addr, "GET /tables HTTP/1.1\r\nHost: localhost\r\n\r\n")); strings.Contains(string(reply), "200") {
		t.Errorf("plain HTTP got %q", reply)
	}
}

func TestAllowedOriginsAndHosts(t *testing.T) {
	const origin = "https://app.example"
	server := tarntest.Start(t, func(c *tarntest.Config) {
		c.Serve.Access = serve.Access{Origins: []string{origin}, Hosts: []string{"lake"}}
	})
	expect(t, server.Do("GET", "/tables", "", "Host: Lake:80"), 200, "[]")
	expect(t, server.Do("GET", "/tables", "", "Origin: "+origin+".example"), 403, "origin")
	server.Config.Serve.Access.ReadToken = "reader"
	server.Restart()
	for method, status := range map[string]int{"OPTIONS": 204, "GET": 401} {
		if reply := server.Do(method, "/tables", "", "Origin: "+origin); reply.Status != status || reply.Header.Get("Access-Control-Allow-Origin") != origin {
			t.Errorf("%s: got %v, want %d that the page may read", method, reply, status)
		}
	}
}

func TestAliveBeforeReady(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server, served := serve.New(serve.Config{Logger: slog.New(slog.DiscardHandler)}), make(chan error)
	go func() { served <- server.Serve(listener) }()
	for path, status := range map[string]int{"/healthz": 200, "/ready": 503, "/lookup/t/1": 503} {
		conn := sendRaw(t, listener.Addr().String(), "GET "+path+" HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
		expect(t, readReply(t, conn), status, "{")
	}
	check(t, server.Shutdown(t.Context()))
	check(t, <-served)
}

func TestMetrics(t *testing.T) {
	server := tarntest.Start(t)
	expect(t, server.Do("GET", "/metrics", ""), 200, "\ntarn_rows_in_total 0\n")
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE id = 2")
	server.Must("POST", "/append/t", `{"id":3}`)
	for _, query := range []string{"FROM t", "FROM t", "FROM t WHERE id = 1"} {
		server.SQL(query)
	}
	metrics := server.Do("GET", "/metrics", "")
	for _, line := range []string{
		"tarn_rows_in_total 3", "tarn_sql_executions_total 1", `tarn_queries_total{outcome="hit"} 1`, `tarn_queries_total{outcome="lookup"} 1`,
	} {
		expect(t, metrics, 200, "\n"+line+"\n")
	}
}
