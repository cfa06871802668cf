package client

import (
	"strings"
	"testing"

	"tarn/internal/tarntest"
)

// served starts a real server, and returns a user at a terminal.
func served(t *testing.T, adjust ...func(*tarntest.Config)) user {
	return user{t: t, url: tarntest.Start(t, adjust...).Addr, terminal: true}
}

func TestKeyedTableFromLoadToLookup(t *testing.T) {
	user := served(t)
	inDirectory(t, map[string]string{"prices.csv": "zone,id,price\n\"a,b/c+\",-1,5\nd,2,6\n", "change.json": `{"zone":"d","id":2,"other":1}`})
	user.run("load", "prices.csv", "--key", "zone,id").expect(t, 0, "Created table prices and loaded 2 rows (commit 1).\n")
	user.run("get", "--columns", "price,id", "--", "prices", "a,b/c+", "-1").expect(t, 0, "price  id\n-----  --\n    5  -1\n(1 row)\n")
	user.run("sql", "DELETE FROM prices WHERE id IN $ids", "--param", "ids=[2,3]").expect(t, 0, "OK: 1 row, commit 2\n")
	user.run("get", "prices", "d", "2").expect(t, exitKeyNotFound, "")
	user.run("load", "prices.csv").expect(t, 0, "Loaded 2 rows into prices (commit 3).\n")
	user.run("load", "change.json", "--table", "prices", "--mode", "merge").expect(t, exitRefused, "", "other")
	user.run("load", "change.json", "--table", "prices", "--mode", "merge", "--ignore-unknown").expect(t, 0, "Loaded 1 row into prices (commit 4).\n")
	user.run("tables", "--format", "csv").expect(t, 0, "name,key,columns,rows,version\nprices,\"zone, id\",3,2,4\n")
	user.terminal = false
	user.run("get", "prices", "d", "2").expect(t, 0, `{"zone":"d","id":2,"price":6}`+"\n")
}

func TestPlainTableTakesTheSameFilesOnce(t *testing.T) {
	user := served(t)
	inDirectory(t, map[string]string{"events/0.csv": "n\n1\n", "events/1.csv": "n\n2\n", "events/_SUCCESS": "", "bad.csv": "n\n4\nx\n"})
	expectSum := func(sum string) {
		t.Helper()
		user.run("sql", "SELECT sum(n) AS sum FROM events", "--format", "csv").expect(t, 0, "sum\n"+sum+"\n")
	}
	user.run("load", "events").expect(t, 0, "Created table events and loaded 2 rows (commit 1).\n")
	user.run("load", "events").expect(t, 0, "", "--again")
	expectSum("3")
	user.run("load", "events", "--again").expect(t, 0, "Loaded 2 rows into events (commit 2).\n")
	user.run("load", "events", "bad.csv", "--table", "events").expect(t, exitRefused, "", "bad.csv", "line 3")
	expectSum("6")
	user.run("load", "events", "bad.csv", "--table", "events", "--skip-errors").
		expect(t, 0, "Loaded 3 rows into events (commit 3).\n", "bad.csv: line 3: ", "Skipped 1 bad row.")
	user.run("load", "events", "--replace").expect(t, 0, "Loaded 2 rows into events (commit 4).\n")
	expectSum("3")

	// The refusal comes while most of the body is still unsent.
	user.input = "n\nx\n" + strings.Repeat("1\n", 8<<20)
	user.run("load", "-", "--table", "events").expect(t, exitRefused, "", "line 2")
}

func TestExportAttachAndRefresh(t *testing.T) {
	inDirectory(t, map[string]string{"t.csv": "id,Full name\n1,a\n1,b\n,c\n"})
	user := served(t, tarntest.Attaching(t, "."))
	user.run("load", "t.csv").expect(t, 0, "Created table t and loaded 3 rows (commit 1).\n")
	user.run("export", "t", "out/one").expect(t, 0, "", "as of commit 1")
	user.run("export", "t", "out/one").expect(t, exitRefused, "", "not an empty directory")
	user.run("export", "missing", "out/two").expect(t, exitRefused, "", "does not exist")
	user.run("attach", "files", "out", "--key", "id").expect(t, 0, "", "has 1 row in 1 file", "1 row whose key a later row has", "1 row with a NULL key")
	user.run("attach", "root", "/").expect(t, exitNotAllowed, "", "--allow-attach")
	user.run("sql", "UPDATE t SET id = 2").expect(t, 0, "OK: 3 rows, commit 3\n")
	user.run("export", "t", "out/two").expect(t, 0, "", "as of commit 3")
	user.run("refresh").expect(t, 0, "", "Table files has 2 rows in 2 files, as of commit 4.")
	user.run("get", "files", "1", "--format", "csv").expect(t, 0, "id,Full name\n1,b\n")
}
