package natslog

import (
	"bytes"
	"log/slog"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"tarn/internal/base/schema"
	"tarn/internal/testkit/natstest"
	"tarn/tail"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func records(texts ...string) (all [][]byte) {
	for _, text := range texts {
		all = append(all, []byte(text))
	}
	return all
}

func expectRecords(t *testing.T, got, want [][]byte) {
	t.Helper()
	if !slices.EqualFunc(got, want, bytes.Equal) {
		t.Fatalf("read %.20q, want %.20q", got, want)
	}
}

// opener starts a new writer, which has not closed the last, after the records that follow a cut.
type opener func(after mark) (log tail.Log, replayed [][]byte)

// mark is what a manifest says of the log.
type mark struct {
	commit   schema.Commit
	position tail.Position
}

func cutAt(t *testing.T, log tail.Log, commit schema.Commit) mark {
	check(t, log.Cut())
	if shared, ok := log.(tail.SharedLog); ok {
		return mark{commit, shared.Position()}
	}
	return mark{commit: commit}
}

func inFiles(t *testing.T) opener {
	fs, database := vfs.NewMem(), uuid.New()
	return func(after mark) (_ tail.Log, replayed [][]byte) {
		log, err := tail.OpenLog(tail.Recovery{FS: fs, Dir: "/log", Database: database, Tiered: after.commit, From: after.commit + 1,
			Apply: func(commit schema.Commit, record []byte) error {
				if replayed = append(replayed, record); commit != after.commit+schema.Commit(len(replayed)) {
					t.Errorf("commit %d is out of turn", commit)
				}
				return nil
			}})
		check(t, err)
		return log, replayed
	}
}

func connect(t *testing.T, servers string, database uuid.UUID) *Log {
	log, err := Open(t.Context(), Config{Servers: servers, Database: database, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	check(t, err)
	t.Cleanup(log.Close)
	return log
}

func newReader(t *testing.T, log *Log, position tail.Position) *Reader {
	reader, err := log.NewReader()
	check(t, err)
	t.Cleanup(reader.Close)
	reader.Seek(position)
	return reader
}

// takeOver reads on until its fence is stored.
func takeOver(t *testing.T, log *Log, after mark) (term *Term, replayed [][]byte) {
	for reader := newReader(t, log, after.position); term == nil; {
		entry, found, err := reader.NextStored(t.Context())
		check(t, err)
		last := after.commit + schema.Commit(len(replayed))
		if !found {
			term, _ = log.Fence(t.Context(), reader.Position(), last)
		} else if replayed = append(replayed, entry.Records...); entry.Note == nil && entry.First != last+1 {
			t.Fatalf("commit %d is out of turn", entry.First)
		}
	}
	return term, replayed
}

var suite = map[string]func(*testing.T, opener){
	"a new log is empty": func(t *testing.T, open opener) {
		log, replayed := open(mark{})
		expectRecords(t, replayed, nil)
		check(t, log.Verify())
		check(t, log.Close())
	},
	"records of every size outlast their writer": func(t *testing.T, open opener) {
		var want [][]byte
		for _, sizes := range [][]int{{1}, {3, 200, 70_000}, {maxPieceBytes - 11}, {maxPieceBytes - 10}, {5, 3 << 20, 5}} {
			log, replayed := open(mark{})
			expectRecords(t, replayed, want)
			group := len(want)
			for _, size := range sizes {
				want = append(want, bytes.Repeat([]byte(uuid.NewString()), size/36+1)[:size])
			}
			check(t, log.Append(want[group:]))
			check(t, log.Verify())
		}
		_, replayed := open(mark{})
		expectRecords(t, replayed, want)
	},
	"a trim keeps all after its commit": func(t *testing.T, open opener) {
		log, _ := open(mark{})
		check(t, log.Append(records("a", "b")))
		first := cutAt(t, log, 2)
		check(t, log.Append(records("c")))
		cutAt(t, log, 3)
		check(t, log.Append(records("d")))
		check(t, log.Trim(2))
		check(t, log.Verify())
		check(t, log.Close())
		_, replayed := open(first)
		expectRecords(t, replayed, records("c", "d"))
	},
	"commits go on after all is trimmed": func(t *testing.T, open opener) {
		log, _ := open(mark{})
		check(t, log.Append(records("a")))
		end := cutAt(t, log, 1)
		check(t, log.Trim(1))
		log, replayed := open(end)
		expectRecords(t, replayed, nil)
		check(t, log.Append(records("b")))
		_, replayed = open(end)
		expectRecords(t, replayed, records("b"))
	},
}

func TestFileLog(t *testing.T) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) { test(t, inFiles(t)) })
	}
}

func TestJetStreamLog(t *testing.T) {
	t.Parallel()
	cluster := natstest.Start(t, "always")
	for name, test := range suite {
		t.Run(name, func(t *testing.T) {
			log := connect(t, cluster.URLs(), uuid.New())
			test(t, func(after mark) (tail.Log, [][]byte) { return takeOver(t, log, after) })
		})
	}
}
