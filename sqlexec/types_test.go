package sqlexec_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
	"tarn/internal/testkit/tarntest"
)

// Rows of every type come in by SQL and by /append, and read the same wherever they lie.
func TestEveryTypeSurvivesEveryPath(t *testing.T) {
	const count = 12
	server, columns := tarntest.Start(t), rowtest.Fields(rowtest.Types()...)
	object := format.NewObject(append([]schema.Field{{Name: "id", Type: rowtest.Of(schema.Integer)}}, columns...))
	definition := "id INTEGER PRIMARY KEY"
	for _, column := range columns {
		definition += ", " + column.Name + " " + column.Type.String()
	}
	var ids, literals, objects []string
	for id, fields := range rowtest.New(1).Rows(columns, count) {
		literal := fmt.Sprint(id)
		for i, value := range row.Split(nil, fields) {
			literal += ", " + rowtest.Literal(columns[i].Type, value)
		}
		ids, literals = append(ids, fmt.Sprint(id)), append(literals, "("+literal+")")
		objects = append(objects, string(object.Append(nil, append(row.AppendInt(nil, int64(id)), fields...))))
	}
	want := "[" + strings.Join(objects, ",") + "]"
	server.SQL("CREATE TABLE inserted (" + definition + "); CREATE TABLE appended (" + definition + "); INSERT INTO inserted VALUES " + strings.Join(literals, ", "))
	server.Must("POST", "/append/appended", want)
	compare := func(stage string) {
		for _, table := range []string{"inserted", "appended"} {
			for path, reply := range map[string]tarntest.Reply{
				"lookup": server.Must("POST", "/lookup/"+table, `{"keys":[`+strings.Join(ids, ",")+`]}`),
				"SQL":    server.SQL("FROM "+table+" ORDER BY id", "cache=off"),
			} {
				if at := firstDifference(reply.Body, want); at >= 0 {
					t.Fatalf("%s of %s %s:\n got …%.200s\nwant …%.200s", path, table, stage, reply.Body[max(0, at-60):], want[max(0, at-60):])
				}
			}
		}
	}
	compare("in the tail")
	server.Restart()
	compare("after a restart")
	server.SQL("UPDATE appended SET id = id; CHECKPOINT")
	server.Stop()
	check(t, os.RemoveAll(filepath.Join(server.Config.Store.Dir, "derived")))
	server.Restart()
	compare("from the lake")
}

func firstDifference(a, b string) int {
	for i := range max(len(a), len(b)) {
		if i >= len(a) || i >= len(b) || a[i] != b[i] {
			return i
		}
	}
	return -1
}
