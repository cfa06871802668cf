package pgwire_test

import (
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

func TestAHangUpEndsTheStatement(t *testing.T) {
	f := start(t)
	f.SQL(accounts)
	r := f.connectRaw()
	r.expect("C:BEGIN C:DELETE_3 Z:T", &pgproto3.Query{String: "BEGIN; DELETE FROM a"})
	r.expect("", &pgproto3.Query{String: endless + "; COMMIT"})
	// Closing only this half leaves the reason to be read.
	check(t, r.conn.(*net.TCPConn).CloseWrite())
	reply, err := r.Receive()
	check(t, err)
	if failure, _ := reply.(*pgproto3.ErrorResponse); failure == nil || !strings.Contains(failure.Message, "closed the connection") {
		t.Errorf("got %+v", reply)
	}
	r.expect("Z:E closed")
	f.connect().script("SELECT count(*) FROM a => 3")
}
