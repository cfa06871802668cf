package serve_test

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"

	"tarn/internal/testkit/tarntest"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStalledReadersShareABoundedMemory(t *testing.T) {
	const cacheBytes, readers = 64 << 20, 20
	server := tarntest.Start(t)
	server.SQL(`CREATE TABLE t (id BIGINT PRIMARY KEY, v VARCHAR);
		INSERT INTO t SELECT range, repeat(md5(range::VARCHAR), 30) FROM range(3500); CHECKPOINT`)
	want := server.Must("GET", "/lookup/t?prefix=true", "").Body
	server.SQL("SELECT count(*) FROM t")
	for _, target := range []string{"/lookup/t?prefix=true", "/sql?cache=off&q=FROM+t", "/live?cache=off&q=FROM+t"} {
		before := liveHeap()
		var replies []*http.Response
		var conns []*net.TCPConn
		for range readers {
			conn := sendRaw(t, server.Addr, "GET "+target+" HTTP/1.1\r\nHost: localhost\r\n\r\n")
			reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
			check(t, err)
			replies, conns = append(replies, reply), append(conns, conn)
		}
		if grown := liveHeap() - before; grown > cacheBytes/2+8<<20 {
			t.Errorf("%s: %d readers hold %d MiB", target, readers, grown>>20)
		}
		// The first is in memory, and the last may be in a file. The others hang up.
		for _, reply := range []*http.Response{replies[0], replies[readers-1]} {
			got, err := io.ReadAll(io.LimitReader(reply.Body, int64(len(want))))
			if err != nil || !strings.Contains(string(got), want[:len(want)-100]) {
				t.Errorf("%s gave %.100s: %v", target, got, err)
			}
		}
		for _, conn := range conns {
			check(t, conn.Close())
		}
		eventually(t, "the memory is given back", func() bool { return server.Metric("tarn_reply_bytes") == 0 })
	}
}

func TestRepliesOfEverySizeAreCompressedWhole(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Node.CacheBytes = 4 << 20 })
	server.SQL("CREATE TABLE t (id BIGINT PRIMARY KEY, v VARCHAR); INSERT INTO t SELECT range, md5(range::VARCHAR) FROM range(9000)")
	targets := []string{"/sql?format=csv&q=SELECT+repeat('x',(8<<16)-3)+AS+v"}
	for _, rows := range []int{100, 1500, 4000, 9000} {
		targets = append(targets, fmt.Sprint("/lookup/t?prefix=true&limit=", rows), fmt.Sprint("/sql?q=FROM+t+LIMIT+", rows),
			fmt.Sprint("/lookup/t?prefix=true&format=arrow&limit=", rows))
	}
	for _, target := range targets {
		unpacked, err := gzip.NewReader(strings.NewReader(server.Must("GET", target, "", "Accept-Encoding: gzip").Body))
		check(t, err)
		if got, err := io.ReadAll(unpacked); err != nil || string(got) != server.Must("GET", target, "").Body {
			t.Errorf("%s gave %d bytes: %v", target, len(got), err)
		}
	}
	eventually(t, "the memory is given back", func() bool { return server.Metric("tarn_reply_bytes") == 0 })
}

func TestStalledUploadsHoldUpNoOtherLoad(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Node.LoadBytes = 0 })
	server.SQL("CREATE TABLE t (v VARCHAR)")
	line := `{"v":"` + strings.Repeat("x", 991) + "\"}\n"
	var stalled []*net.TCPConn
	for _, size := range []int{3000, 3000, 3000, 2000, 2000, 2000} {
		header := fmt.Sprint("Content-Length: ", size*len(line))
		stalled = append(stalled, sendRaw(t, server.Addr, post("/append/t", header)+strings.Repeat(line, 20)))
	}
	// One of each size runs, and the others go to files.
	const running = 44<<20 + 6*2000*1000
	eventually(t, "two loads run", func() bool { return server.Metric("tarn_load_bytes") == running })
	var clients sync.WaitGroup
	for _, rows := range []int{1, 100, 1000, 1000, 3000, 3000, 3000} {
		clients.Go(func() {
			expect(t, server.Do("POST", "/append/t", strings.Repeat(line, rows)), 200, fmt.Sprintf(`"rows":%d,`, rows))
		})
	}
	clients.Wait()
	inChunks := sendRaw(t, server.Addr, post("/append/t", chunked)+chunk(strings.Repeat(line, 2500))+chunk(""))
	expect(t, readReply(t, inChunks), 200, `"rows":2500,`)
	for _, conn := range stalled[:3] {
		_, err := io.WriteString(conn, strings.Repeat(line, 2980))
		check(t, err)
		expect(t, readReply(t, conn), 200, `"rows":3000,`)
	}
	for _, conn := range stalled {
		check(t, conn.Close())
	}
	eventually(t, "the memory is given back", func() bool { return server.Metric("tarn_load_bytes") == 0 })
	expect(t, server.SQL("SELECT count(*) AS n FROM t"), 200, `"n":22601}`)
}
