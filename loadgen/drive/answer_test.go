package drive

import (
	"bufio"
	"strings"
	"testing"
	"testing/iotest"
)

func TestReadAnswersInARow(t *testing.T) {
	stream := bufio.NewReader(iotest.OneByteReader(strings.NewReader(
		"HTTP/1.1 200 OK\r\ntarn-commit: 12\r\nTarn-Cache: hit\r\nContent-Length: 2\r\n\r\n[]" +
			"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n[\r\nb\r\n1,2,3,4,56]\r\n0\r\nTrailing: x\r\n\r\n" +
			"HTTP/1.1 504 Gateway Timeout\r\nContent-Length: 4\r\n\r\nlate")))
	var a Answer
	for _, want := range []string{"200, Tarn-Commit: 12, Tarn-Cache: hit, []", "200, [1,2,3,4,56]", "504, late"} {
		if err := a.read(stream); err != nil || a.String() != want {
			t.Errorf("got %s and error %v, want %s", &a, err, want)
		}
	}
}

func TestBrokenAnswerIsAnError(t *testing.T) {
	const ok, chunked = "HTTP/1.1 200 OK\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	for response, want := range map[string]string{
		"":                                 "EOF",
		"+PONG\r\n":                        "status line",
		ok + "Content-Length: -1\r\n\r\n":  "malformed header",
		ok + "Tarn-Commit: soon\r\n\r\n":   "malformed header",
		ok + "Content-Length: 9\r\n\r\n[]": "EOF",
		ok + "Content-Length: 999999999999\r\n\r\n": "the answer is over",
		chunked + "zz\r\n":                          "chunk size",
		chunked + "1\r\n[]\r\n0\r\n\r\n":            "followed by",
		chunked + "2\r\n[]\r\n":                     "EOF",
	} {
		wantError(t, new(Answer).read(bufio.NewReader(strings.NewReader(response))), want)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}
