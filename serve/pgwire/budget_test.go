package pgwire_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

func TestTheRowsOfOpenPortalsAreCounted(t *testing.T) {
	f := start(t)
	f.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR); INSERT INTO t VALUES (1, repeat('a', 40000)), (2, repeat('b', 9))")
	r := f.connectRaw()
	receive := func(messages ...pgproto3.FrontendMessage) (values string) {
		for _, message := range append(messages, &pgproto3.Sync{}) {
			r.Send(message)
		}
		check(t, r.Flush())
		for {
			message, err := r.Receive()
			check(t, err)
			switch message := message.(type) {
			case *pgproto3.DataRow:
				values += string(message.Values[0])
			case *pgproto3.ErrorResponse:
				t.Fatal(message.Message)
			case *pgproto3.ReadyForQuery:
				return values
			}
		}
	}
	open := func(name, query string) string {
		return receive(&pgproto3.Parse{Query: query}, &pgproto3.Bind{DestinationPortal: name},
			&pgproto3.Execute{Portal: name, MaxRows: 1})
	}
	open("begin", "BEGIN")
	open("by key", "SELECT v FROM t WHERE id IN (1, 2)")
	open("cached", "SELECT v FROM t ORDER BY id")
	if held := f.Metric("tarn_reply_bytes"); held < 80000 {
		t.Errorf("two portals hold %v bytes", held)
	}
	open("later", "SELECT id, v, v FROM t WHERE id = 1")
	for _, name := range []string{"by key", "cached"} {
		if got := receive(&pgproto3.Execute{Portal: name}); got != strings.Repeat("b", 9) {
			t.Errorf("the rest of %q is %.50q", name, got)
		}
	}
	open("end", "ROLLBACK")
	if held := f.Metric("tarn_reply_bytes"); held != 0 {
		t.Errorf("%v bytes stay reserved", held)
	}
}
