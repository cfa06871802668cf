package sqlexec_test

import (
	"fmt"
	"testing"

	"tarn/internal/base/schema"
	"tarn/internal/testkit/tarntest"
)

func TestAnyColumnNameIsReadFromTheLake(t *testing.T) {
	server := tarntest.Start(t, fromTheLake)
	for i, name := range []string{"file_index", "file_row_number", "filename", "FILENAME", "#column 1", "a.b, c='d'", "c00000001", "é \"", "rowid", "stored"} {
		table, quoted := fmt.Sprint("t", i), schema.Quote(name)
		server.SQL(fmt.Sprintf(`CREATE TABLE %[1]s (id INTEGER PRIMARY KEY, %[2]s VARCHAR, s STRUCT(%[2]s INTEGER));
			INSERT INTO %[1]s SELECT range, 'v' || range, row(range) FROM range(3); CHECKPOINT;
			INSERT INTO %[1]s VALUES (3, 'v3', row(3)); CHECKPOINT; DELETE FROM %[1]s WHERE id = 1; CHECKPOINT`, table, quoted))
		query := fmt.Sprintf("SELECT string_agg(%[2]s, ' ' ORDER BY id) AS v, sum(s.%[2]s) AS n FROM %[1]s", table, quoted)
		expectAnswer(t, server, query, `[{"v":"v0 v2 v3","n":5}]`)
		makeCopy(t, server, table)
		expectAnswer(t, server, query, `[{"v":"v0 v2 v3","n":5}]`)
	}
	expectSound(t, server)
}

func TestANameThatMovesToAnotherColumnTakesNoValuesAlong(t *testing.T) {
	for _, options := range []string{"", "WITH (publish='plain')"} {
		server := tarntest.Start(t, fromTheLake)
		server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY, a VARCHAR, b VARCHAR) " + options + "; INSERT INTO t VALUES (1, 'a', 'b'); CHECKPOINT")
		server.SQL("ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a; ALTER TABLE t ADD b VARCHAR; INSERT INTO t VALUES (2, 'c', 'd')")
		for range 2 {
			expectAnswer(t, server, "FROM t ORDER BY id", `[{"id":1,"a":"b","b":null},{"id":2,"a":"c","b":"d"}]`)
			server.SQL("CHECKPOINT")
			server.Restart()
		}
		expectSound(t, server)
	}
}
