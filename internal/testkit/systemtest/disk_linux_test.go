package systemtest

import (
	"net/http"
	"testing"

	"golang.org/x/sys/unix"
)

// A limit on the size of the process's files makes its writes fail, and needs no privilege.
func TestWritesResumeAfterTheDiskRefusedThem(t *testing.T) {
	s := serveNumbers(t, t.TempDir())
	s.must("/append/t", numbered(0, 1000, 2))
	expectIn(t, s.sql("SELECT sum(v) AS total FROM t"), `{"total":2000}`)
	var usual unix.Rlimit
	check(t, unix.Prlimit(s.process.Process.Pid, unix.RLIMIT_FSIZE, nil, &usual))
	check(t, unix.Prlimit(s.process.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 16, Max: usual.Max}, nil))
	for _, write := range [][2]string{{"/append/t", numbered(0, 5, 3)}, {"/append/t?mode=replace", numbered(0, 5, 3)}, {"/sql", "INSERT INTO t VALUES (0, 3)"}, {"/sql", "DROP TABLE t"}} {
		if answer, err := s.send(write[0], write[1]); answer.status != http.StatusServiceUnavailable {
			t.Errorf("%s gives %d: %v", write[0], answer.status, err)
		}
	}
	expectIn(t, s.must("/lookup/t/0", ""), `"v":2`)
	expectIn(t, s.must("/sql?cache=off", "SELECT sum(v) AS total FROM t"), `{"total":2000}`)
	check(t, unix.Prlimit(s.process.Process.Pid, unix.RLIMIT_FSIZE, &usual, nil))
	s.must("/append/t", numbered(0, 1, 5))
	s.sql("CHECKPOINT")
	s.kill()
	s.start()
	expectIn(t, s.sql("SELECT sum(v) AS total FROM t"), `{"total":2003}`)
	run(t, 0, "check", "--url", s.url())
}
