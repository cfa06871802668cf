package client

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
)

const loaded = `{"rows":1,"commit":8,"duplicate":false}`

func TestLoadAsksOnlyForWhatItNeeds(t *testing.T) {
	inDirectory(t, map[string]string{"users.csv": "id\n1\n", "events.tsv.gz": "zipped", "New, sales-2026.json": "{}"})
	for _, c := range []struct {
		args               []string
		uri, media, output string
	}{
		{[]string{"users.csv", "--key", "ID", "--mode", "merge"}, "/append/users?mode=merge", "text/csv", "Loaded 1 row into users (commit 8).\n"},
		{[]string{"events.tsv.gz", "--replace", "--skip-errors", "--ignore-unknown", "-o", "delimiter=,", "-o", "null=", "-o", "null=NA"},
			"/append/events?delimiter=%2C&mode=replace&null=&null=NA&on_error=skip&unknown=ignore", "text/tab-separated-values", "Loaded 1 row into events (commit 8).\n"},
		{[]string{"New, sales-2026.json", "--key", "a,b"}, "/append/New_sales_2026?create=true&key=a%2Cb", "application/octet-stream",
			"Created table New_sales_2026 and loaded 1 row (commit 8).\n"},
	} {
		user, server := scripted(t, ok(bothTables), ok(loaded))
		user.terminal = true
		user.run(append([]string{"load"}, c.args...)...).expect(t, 0, c.output)
		content, err := os.ReadFile(c.args[0])
		check(t, err)
		if sent := server.request(1); sent.RequestURI != c.uri || sent.Header.Get("Content-Type") != c.media || sent.body != string(content) {
			t.Errorf("%v: sent %q as %s to %s", c.args, sent.body, sent.Header.Get("Content-Type"), sent.RequestURI)
		}
	}
}

func TestLoadRefusesWhatWouldMislead(t *testing.T) {
	inDirectory(t, map[string]string{"users.csv": "", "empty/_SUCCESS": "", "delta/_delta_log/0.json": "", "delta/0.parquet": ""})
	for note, args := range map[string][]string{
		"the key (id), not (tier)": {"users.csv", "--key", "tier"},
		"to update":                {"users.csv", "--table", "other", "--mode", "update"},
		"no data files":            {"empty", "--replace"},
		"Delta table":              {"delta"},
	} {
		user, _ := scripted(t, ok(bothTables))
		user.run(append([]string{"load"}, args...)...).expect(t, exitRefused, "", note)
	}
}

func TestDirectoryGoesInOneRequest(t *testing.T) {
	inDirectory(t, map[string]string{
		"orders.parquet/day=1/part-0.csv": "a", "orders.parquet/_part \"1\".csv": "", "orders.parquet/part-2": "bc", "orders.parquet/_SUCCESS": "x",
		"orders.parquet/.hidden": "x", "orders.parquet/part-2.crc": "x", "orders.parquet/_temporary/part-3": "x",
	})
	user, server := scripted(t, ok(bothTables), ok(loaded))
	user.run("load", "orders.parquet/").expect(t, 0, loaded+"\n")
	sent := server.request(1)
	_, media, err := mime.ParseMediaType(sent.Header.Get("Content-Type"))
	check(t, err)
	var parts []string
	for form := multipart.NewReader(strings.NewReader(sent.body), media["boundary"]); ; {
		part, err := form.NextPart()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		content, err := io.ReadAll(part)
		check(t, err)
		parts = append(parts, part.FileName()+":"+string(content))
	}
	if !slices.Equal(parts, []string{`_part "1".csv:`, "part-0.csv:a", "part-2:bc"}) || sent.URL.Path != "/append/orders" ||
		sent.URL.Query().Get("partitions") != "known" || sent.ContentLength != int64(len(sent.body)) {
		t.Errorf("sent %q to %s, as %d bytes", parts, sent.URL, sent.ContentLength)
	}
}

func TestContentsOfAPlainLoadAreItsProducer(t *testing.T) {
	inDirectory(t, map[string]string{"a": "n\n1\n", "copy": "n\n1\n", "b": "n\n2\n"})
	mark := func(args ...string) (producer, seq string) {
		user, server := scripted(t, ok(bothTables), ok(loaded))
		user.input = "n\n1\n"
		user.run(append([]string{"load", "--table", "events"}, args...)...).expect(t, 0, loaded+"\n")
		return server.request(1).URL.Query().Get("producer"), server.request(1).URL.Query().Get("seq")
	}
	producer := func(args ...string) string { name, _ := mark(args...); return name }
	first, seq := mark("a")
	if first == "" || seq != "1" || producer("copy") != first || producer("-") != first || producer("a", "b") != producer("b", "a") {
		t.Error("the same contents have different producers")
	}
	if producer("b") == first || producer("a", "copy") == first {
		t.Error("different contents have the same producer")
	}
	if again, seq := mark("a", "--again"); again != first || len(seq) < 2 {
		t.Errorf("--again sends %s, %s", again, seq)
	}
}

func TestLoadIsSentAgainWhole(t *testing.T) {
	const duplicate = `{"rows":0,"commit":8,"duplicate":true}`
	user, server := scripted(t, ok(bothTables), hangUp, replyJSON(http.StatusServiceUnavailable, `{"error":"starting"}`), ok(duplicate), ok(bothTables), ok(duplicate))
	user.input, user.terminal = "n\n1\n", true
	user.run("load", "-", "--table", "events").expect(t, 0, "", "starting", "earlier attempt")
	for i := 2; i <= 3; i++ {
		if sent := server.request(i); sent.RequestURI != server.request(1).RequestURI || sent.body != user.input {
			t.Errorf("attempt %d sent %q to %s", i, sent.body, sent.RequestURI)
		}
	}
	user.run("load", "-", "--table", "events").expect(t, 0, "", "--again")
}

func TestFileThatChangesIsNeverSentWhole(t *testing.T) {
	inDirectory(t, map[string]string{"feed": "12345"})
	for _, size := range []int64{0, 4, 6} {
		var sent strings.Builder
		err := copyInput(&sent, input{name: "feed", size: size})
		if ExitCode(err) != exitRefused || size > 0 && int64(sent.Len()) >= size {
			t.Errorf("a file that had %d bytes: sent %q, %v", size, sent.String(), err)
		}
	}
}

func TestRejectedRowsAreListed(t *testing.T) {
	user, _ := scripted(t, ok(bothTables), ok(`{"rows":2,"commit":8,"rejected_rows":1500,"rejected":[{"line":3,"error":"line 3: bad"},{"line":4,"error":"line 4: worse","file":"b.csv"}]}`))
	user.terminal = true
	user.run("load", "-", "--table", "users", "--skip-errors").
		expect(t, 0, "Loaded 2 rows into users (commit 8).\n", "line 3: bad\n", "b.csv: line 4: worse\n", "Skipped 1,500 bad rows; the first 2")
}
