package attach_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/node"
	"tarn/lake/delta"
)

func (l *lake) attachWith(table, path, options string) (status node.Attachment) {
	l.t.Helper()
	reply := l.Must("POST", "/attach/"+table, `{"path":"`+path+`",`+options+`}`)
	check(l.t, json.Unmarshal([]byte(reply.Body), &status))
	return status
}

func TestTheHighestVersionWinsWhereverItsFileLies(t *testing.T) {
	l := startLake(t)
	day := func(name string, day int, users string) {
		l.write("f/"+name+".parquet", fmt.Sprintf("SELECT unnest(%s) AS id, DATE '2026-03-%d' AS day", users, day))
	}
	day("24", 24, "[1, 2, 3]")
	day("25", 25, "[1, 2]")
	if status := l.attachWith("f", l.path("f"), `"key":["id"],"version_column":"DAY"`); status.Warning != "" || status.DuplicateKeys != 2 {
		t.Errorf("with a version column: %+v", status.Status)
	}
	if status := l.attachWith("unsure", l.path("f"), `"key":["id"]`); !strings.Contains(status.Warning, "--version-column") {
		t.Errorf("without one: %+v", status.Status)
	}
	day("23", 23, "[1, 3, 4]")
	l.refresh("f")
	l.expect("/lookup/f/1", `[{"id":1,"day":"2026-03-25"}]`)
	day("24", 24, "[1, 2]")
	l.refresh("f")
	const want = `[{"id":1,"d":25},{"id":2,"d":25},{"id":3,"d":23},{"id":4,"d":23}]`
	l.expect("SELECT id, day(day) AS d FROM f ORDER BY id", want)
	l.restartWithoutDerived()
	l.expect("SELECT id, day(day) AS d FROM f ORDER BY id", want)
	l.expect("/lookup/f/3", `[{"id":3,"day":"2026-03-23"}]`)
}

// The model is a query of the same files, attached without any option.
func TestAPartOfATableEqualsAQueryOfTheWhole(t *testing.T) {
	for seed, versions := range []string{
		"[NULL, -9223372036854775808, -257, -1, 0, 255, 256, 9223372036854775807]::BIGINT[]",
		"[NULL, '-inf', '-1.5', '-0.0', '0', '1e300', 'inf', 'nan']::DOUBLE[]",
		"[NULL, '', 'a', 'a' || chr(0), 'ab', 'B', 'é', '𝄞']",
	} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			l, random := startLake(t), rand.New(rand.NewPCG(uint64(seed), 0))
			write := func(step int, name int) {
				var rows []string
				for i := range 6 {
					rows = append(rows, fmt.Sprintf("(%d, (%s)[%d], %d, nullif(%d, 0))", random.IntN(4), versions, 1+random.IntN(8), 10*step+i, random.IntN(4)))
				}
				l.write(fmt.Sprintf("t/%d.parquet", name), "FROM (VALUES "+strings.Join(rows, ",")+") v(id, version, serial, tested)")
			}
			write(0, 0)
			l.Attach("whole", l.path("t"))
			l.attachWith("part", l.path("t"), `"key":["id"],"version_column":"version","columns":["serial"],"where":"tested <> 1"`)
			for step := 1; step < 8; step++ {
				if name := random.IntN(4); name > 0 && random.IntN(3) == 0 {
					l.remove(fmt.Sprintf("t/%d.parquet", name))
				} else {
					write(step, name)
				}
				l.refresh("whole")
				l.refresh("part")
				want := l.SQL(`SELECT id, version, serial FROM whole WHERE tested <> 1
					QUALIFY row_number() OVER (PARTITION BY id ORDER BY version DESC NULLS LAST, serial DESC) = 1 ORDER BY id`).Body
				l.expect("FROM part ORDER BY id", want)
				l.expect("FROM part WHERE id IN (0, 1, 2, 3) ORDER BY id", want)
			}
		})
	}
}

func TestAConditionFollowsItsColumns(t *testing.T) {
	l := startLake(t)
	l.write("d/a.parquet", "SELECT range AS c1, range AS c2, 4 - range AS c3 FROM range(5)")
	id := field("id", "c1", `"long"`)
	l.commit("d", 0, protocol(`"columnMapping"`), metadata("name", "", id, field("a", "c2", `"long"`), field("b", "c3", `"long"`)), `{"add":{"path":"a.parquet"}}`)
	l.attachWith("d", l.path("d"), `"key":["id"],"columns":["id"],"where":"a < 2 -- comment"`)
	l.expect("FROM d ORDER BY id", `[{"id":0},{"id":1}]`)
	l.commit("d", 1, metadata("name", "", id, field("b", "c2", `"long"`), field("a", "c3", `"long"`)))
	l.refresh("d")
	l.expect("FROM d ORDER BY id", `[{"id":3},{"id":4}]`)
	l.expect("/lookup/d/0", `[]`)
	l.commit("d", 2, metadata("name", "", id))
	l.refused(l.Do("POST", "/refresh/d", ""), 400, `where: the source has no column \"a\"`)

	l.write("p/day=2026-01-01/a.parquet", "SELECT 1 AS id, 'it''s' AS \"a b\"")
	l.write("p/day=2026-01-02/a.parquet", "SELECT 2 AS id, 'it''s' AS \"a b\"")
	l.attachWith("p", l.path("p"), `"copy":true,"columns":["id"],"where":"day>DATE '2026-01-01' and \"a b\" IN ('it''s', ');') AND id>=-1"`)
	l.expect("FROM p", `[{"id":2}]`)
	l.remove("p/day=2026-01-01")
	l.remove("p/day=2026-01-02")
	l.refresh("p")
	l.expect("FROM p", `[]`)
}

func TestBadOptionsAreRefused(t *testing.T) {
	l := startLake(t)
	l.write("t/a.parquet", "SELECT 1 AS id, [1] AS list")
	for options, words := range map[string]string{
		`"version_column":"id"`:                "needs a key",
		`"key":["id"],"version_column":"nope"`: `version_column: the source has no column \"nope\"`,
		`"key":["id"],"version_column":"list"`: "has no order",
		`"columns":["nope"]`:                   `columns: the source has no column \"nope\"`,
		`"where":"id < random()"`:              `\"random\" cannot be used`,
		`"where":"id IN (SELECT 1)"`:           `\"SELECT\" cannot be used`,
		`"where":"id < current_date"`:          `no column \"current_date\"`,
		`"where":"id = 1; id = 2"`:             "where: ",
		`"where":"id = 1) OR (id = 2"`:         "where: ",
		`"where":"id = "`:                      "where: ",
		`"where":"id = 'one'"`:                 "where: ",
		`"where":" "`:                          "names no column",
	} {
		l.refused(l.tryAttach(l.path("t"), ","+options), 400, words)
	}
}

func TestAnEmptyCheckpointIsPassedOver(t *testing.T) {
	l := startLake(t)
	l.write("d/a.parquet", "SELECT 1 AS id")
	l.commit("d", 0, protocol(""), metadata("none", "", field("id", "", `"long"`)), `{"add":{"path":"a.parquet"}}`)
	l.put("d/_delta_log/"+delta.CheckpointName(0), "")
	l.Attach("d", l.path("d"))
	l.expect("FROM d", `[{"id":1}]`)
}

func TestAPageThatFailsItsChecksumIsRefused(t *testing.T) {
	l := startLake(t)
	type record struct{ First, Second string }
	var content bytes.Buffer
	long := strings.Repeat("long statistics ", 100)
	check(t, parquet.Write(&content, []record{{long, "a"}, {"b", "m"}, {"c", "middle"}, {"d", "z"}}, parquet.DataPageStatistics(true),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain)))
	l.put("t/a.parquet", content.String())
	l.Attach("t", l.path("t"))
	l.put("t/b.parquet", strings.Replace(content.String(), "middle", "muddle", 1))
	l.refused(l.Do("POST", "/refresh/t", ""), 400, "b.parquet: the Parquet file is malformed: the page at byte")
	l.expect("SELECT count(*) AS n FROM t", `[{"n":4}]`)
}
