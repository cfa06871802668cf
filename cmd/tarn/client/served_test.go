package client

import (
	"fmt"
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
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

func TestPartitionFoldersFillColumns(t *testing.T) {
	user := served(t)
	inDirectory(t, map[string]string{"tills/shop=a%2Fb/_y=1/0.csv": "n\n1\n", "tills/shop=c/_y=2/0.json": `{"n":1}`, "more/shop=d/0.csv": "n\n1\n", "more/shop=e/0.csv": "n\n1\n"})
	expectRows := func(table, rows string) {
		t.Helper()
		user.run("sql", "FROM "+table+" ORDER BY ALL", "--format", "csv").expect(t, 0, rows)
	}
	user.run("load", "tills", "--key", "shop").
		expect(t, 0, "Created table tills and loaded 2 rows (commit 1).\n", "  shop VARCHAR\n", `"_y=1"`, "partitions=all")
	expectRows("tills", "n,shop\n1,a/b\n1,c\n")
	user.run("load", "tills", "--table", "plain", "--partitions", "all").expect(t, 0, "Created table plain and loaded 2 rows (commit 2).\n")
	user.run("load", "tills", "--table", "plain").expect(t, 0, "", "--again")
	// The same contents in another partition are other rows.
	user.run("load", "more/shop=d", "--table", "plain").expect(t, 0, "Loaded 1 row into plain (commit 3).\n")
	user.run("load", "more/shop=e/0.csv", "--table", "plain").expect(t, 0, "Loaded 1 row into plain (commit 4).\n")
	expectRows("plain", "n,shop,_y\n1,a/b,1\n1,c,2\n1,d,\n1,e,\n")

	user.run("load", "more", "--partitions", "ignore").expect(t, 0, "Created table more and loaded 2 rows (commit 5).\n")
	user.run("load", "more").expect(t, 0, "", "--again")
}

func TestFolderThatFillsNoColumnDoesNotDoubleRows(t *testing.T) {
	user := served(t)
	inDirectory(t, map[string]string{"run=1/t.csv": "n\n1\n", "run=2/t.csv": "n\n1\n", "t.csv": "n\n1\n"})
	user.run("load", "run=1/t.csv").expect(t, 0, "Created table t and loaded 1 row (commit 1).\n", "run=1")
	user.run("load", "run=2/t.csv").expect(t, 0, "", "--again")
	user.run("load", "t.csv").expect(t, 0, "", "--again")
}

func TestOmitNamesTheOnlyFile(t *testing.T) {
	user := served(t)
	inDirectory(t, map[string]string{"d/t.csv": "n\n1\n2\n"})
	user.run("load", "d", "--omit", "d/t.csv:3").expect(t, 0, "Created table d and loaded 1 row (commit 1).\n", "BIGINT")
}

func TestTextOfFilesCannotActOnTheTerminal(t *testing.T) {
	user := served(t)
	inDirectory(t, map[string]string{"t.json": `{"a\u001b[2J":1}`, "d/\u009b2J.json": `{"b":1}`, "d/e.json": `{}`})
	user.run("load", "t.json").expect(t, 0, "Created table t and loaded 1 row (commit 1).\n", `a\x1b[2J`)
	user.run("load", "d", "--table", "t").expect(t, exitRefused, "", `its columns are a\x1b[2J`)
	user.run("load", "d", "--table", "t", "--skip-errors").
		expect(t, 0, "Loaded 1 row into t (commit 2).\n", `d/\u009b2J.json`, `its columns are a\x1b[2J`)
}

func TestLoadTellsWhatItMadeOfAFile(t *testing.T) {
	user := served(t)
	inDirectory(t, map[string]string{"sales.csv": "id,at,amount\n,s,EUR\n1,60,1.5\n1,120,2\n2,180,4\nTotal,,7.5\n"})
	user.run("load", "sales.csv", "--table", "raw").
		expect(t, 0, "Created table raw and loaded 5 rows (commit 1).\n", "  amount VARCHAR\n", "Warning: line 2: ", "Warning: line 6: ", "drop table raw")
	user.run("load", "sales.csv", "--key", "id", "--omit", "2", "-o", "omit=last", "--epoch", "at:s").
		expect(t, 0, "Created table sales and loaded 3 rows (commit 2).\n", "  id BIGINT\n", "1 row replaced an earlier row")
	user.run("get", "sales", "1", "--format", "csv").expect(t, 0, "id,at,amount\n1,1970-01-01T00:02:00Z,2\n")

	// A bulk write counts them too.
	var rows strings.Builder
	for n := range 90_000 {
		fmt.Fprintf(&rows, "%d\n", n%1000)
	}
	user.input = "id\n" + rows.String()
	user.run("load", "-", "--table", "sales").expect(t, 0, "Loaded 90,000 rows into sales (commit 3).\n", "89,000 rows replaced")
}

func TestExportAttachAndRefresh(t *testing.T) {
	inDirectory(t, map[string]string{"t.csv": "id,Full name\n1,a\n1,b\n,c\n"})
	user := served(t, tarntest.Attaching(t, "."))
	user.run("load", "t.csv").expect(t, 0, "Created table t and loaded 3 rows (commit 1).\n")
	user.run("export", "t", "out/one").expect(t, 0, "", "as of commit 1")
	user.run("export", "t", "out/one").expect(t, exitRefused, "", "not an empty directory")
	user.run("export", "missing", "out/two").expect(t, exitRefused, "", "does not exist")
	user.run("attach", "files", "out", "--key", "id").expect(t, 0, "", "has 1 row in 1 file", "1 row whose key another row holds", "1 row with a NULL key")
	user.run("attach", "root", "/").expect(t, exitNotAllowed, "", "--allow-attach")
	user.run("sql", "UPDATE t SET id = 2").expect(t, 0, "OK: 3 rows, commit 3\n")
	user.run("export", "t", "out/two").expect(t, 0, "", "as of commit 3")
	user.run("refresh").expect(t, 0, "", "Table files has 2 rows in 2 files, as of commit 4.")
	user.run("get", "files", "1", "--format", "csv").expect(t, 0, "id,Full name\n1,b\n")
}
