package peer

import (
	"bufio"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

func TestValkeyReplies(t *testing.T) {
	for reply, want := range map[string]string{
		"+OK\r\n":                               "OK <nil>",
		"*3\r\n$2\r\n\r\n\r\n$-1\r\n$0\r\n\r\n": "[\r\n,null,] <nil>",
		"-OOM no room\r\n":                      "the server reported OOM no room",
		"$999999999999\r\n":                     "malformed",
		"HTTP/1.1 200 OK\r\n":                   "malformed",
		"*2\r\n$1\r\na\r\n":                     "EOF",
	} {
		body, err := readValkeyReply(bufio.NewReader(strings.NewReader(reply)), nil)
		if got := fmt.Sprintf("%s %v", body, err); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", reply, got, want)
		}
	}
}

func encode[M pgproto3.Message](t *testing.T, messages ...M) (wire []byte) {
	t.Helper()
	for _, m := range messages {
		var err error
		if wire, err = m.Encode(wire); err != nil {
			t.Fatal(err)
		}
	}
	return wire
}

func TestExecuteIsWhatPgxSends(t *testing.T) {
	binary := []int16{1}
	want := encode[pgproto3.FrontendMessage](t, &pgproto3.Bind{
		PreparedStatement: "get", ParameterFormatCodes: binary, ResultFormatCodes: binary,
		Parameters: [][]byte{{0, 0, 0, 0, 0, 0, 1, 2}, []byte("abc")},
	}, &pgproto3.Execute{}, &pgproto3.Sync{})
	if got := appendExecute(nil, "get", allBinary,
		appendText(appendInt64(appendTuple(nil, 2), 258), []byte("abc"))); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestPostgresErrorIsReported(t *testing.T) {
	reply := encode(t, &pgproto3.ErrorResponse{Code: "53100", Message: "the disk is full"})
	if _, err := readPostgresReply(bufio.NewReader(strings.NewReader(string(reply))), nil); err == nil || !strings.Contains(err.Error(), "the disk is full") {
		t.Errorf("got %v, want the server's message", err)
	}
}
