package node_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
)

// modelColumn is a column besides id and n. Each of its values is spelt in SQL and in JSON.
type modelColumn struct {
	name, typ string
	values    [][2]string
}

var modelTypes = []modelColumn{
	{typ: "VARCHAR", values: [][2]string{{"''", `""`}, {"'it''s'", `"it's"`}, {"'é'", `"é"`}}},
	{typ: "DECIMAL(20,2)", values: [][2]string{{"-1.5", "-1.50"}, {"123456789012345678.91", "123456789012345678.91"}}},
	{typ: "DOUBLE", values: [][2]string{{"0.1", "0.1"}, {"'NaN'", `"NaN"`}}},
	{typ: "TIMESTAMP", values: [][2]string{{"'2026-01-02 03:04:05.5'", `"2026-01-02T03:04:05.5"`}, {"'1969-12-31'", `"1969-12-31T00:00:00"`}}},
	{typ: "UBIGINT", values: [][2]string{{"0", "0"}, {"18446744073709551615", "18446744073709551615"}}},
	{typ: "STRUCT(l INTEGER[])", values: [][2]string{{"{l: [1, NULL]}", `{"l":[1,null]}`}, {"{l: NULL}", `{"l":null}`}}},
}

const modelKeys = 16

// modelRow holds the JSON of its other columns by name.
type modelRow struct {
	id, n int
	other map[string]string
}

// modelTable is what a table of the server must hold.
type modelTable struct {
	*rand.Rand
	name    string
	keyed   bool
	columns []modelColumn
	rows    []modelRow
	// versions is set if n is the version column. It has the last version of each key, deleted or not.
	versions map[int]int
	names    int
	// sliced counts the answers that came from slices.
	sliced int
}

func (m *modelTable) find(id int) int {
	return slices.IndexFunc(m.rows, func(r modelRow) bool { return m.keyed && r.id == id })
}

func (m *modelTable) late(r modelRow) bool {
	if m.versions == nil {
		return false
	}
	m.versions[r.id] = max(m.versions[r.id], r.n)
	return r.n < m.versions[r.id]
}

func (m *modelTable) put(r modelRow) {
	if !m.late(r) {
		m.rows = append(slices.DeleteFunc(m.rows, func(old modelRow) bool { return m.keyed && old.id == r.id }), r)
	}
}

// newRow also returns the row as SQL.
func (m *modelTable) newRow() (modelRow, string) {
	r := modelRow{m.IntN(modelKeys), m.IntN(50), map[string]string{}}
	text := fmt.Sprintf("(%d, %d", r.id, r.n)
	for _, column := range m.columns {
		value := [2]string{"NULL", "null"}
		if m.IntN(4) > 0 {
			value = column.values[m.IntN(len(column.values))]
		}
		text, r.other[column.name] = text+", "+value[0], value[1]
	}
	return r, text + ")"
}

func (m *modelTable) json(r modelRow) string {
	text := fmt.Sprintf(`{"id":%d,"n":%d`, r.id, r.n)
	for _, column := range m.columns {
		text += fmt.Sprintf(`,%q:%s`, column.name, cmp.Or(r.other[column.name], "null"))
	}
	return text + "}"
}

// append returns a request's target and body.
func (m *modelTable) append() (target, body string) {
	mode := []string{"upsert", "upsert", "replace", "merge", "update"}[m.IntN(5)]
	partial := mode == "merge" || mode == "update"
	if m.versions != nil || partial && !m.keyed {
		mode, partial = "upsert", false
	} else if mode == "replace" {
		m.rows = nil
	}
	for range 1 + m.IntN(8) {
		r, _ := m.newRow()
		switch at := m.find(r.id); {
		case m.keyed && mode != "replace" && m.IntN(4) == 0:
			if body += fmt.Sprintf(`{"id":%d,"n":%d,"_deleted":true}`, r.id, r.n); !m.late(r) && at >= 0 {
				m.rows = slices.Delete(m.rows, at, at+1)
			}
		case partial:
			if body += fmt.Sprintf(`{"id":%d,"n":%d}`, r.id, r.n); at >= 0 {
				m.rows[at].n = r.n
			} else if mode == "merge" {
				m.put(modelRow{r.id, r.n, map[string]string{}})
			}
		default:
			body += m.json(r)
			m.put(r)
		}
	}
	return "/append/" + m.name + "?mode=" + mode, body
}

func (m *modelTable) insert() string {
	conflict, texts := "", []string{}
	if m.keyed && m.versions == nil {
		conflict = []string{"", " ON CONFLICT DO NOTHING", " ON CONFLICT DO UPDATE SET n = n + excluded.n"}[m.IntN(3)]
	}
	given := map[int]bool{}
	for range 1 + m.IntN(5) {
		r, text := m.newRow()
		if given[r.id] && conflict != "" {
			continue
		}
		given[r.id], texts = true, append(texts, text)
		if at := m.find(r.id); at < 0 || conflict == "" {
			m.put(r)
		} else if strings.Contains(conflict, "UPDATE") {
			m.rows[at].n += r.n
		}
	}
	return "INSERT INTO " + m.name + " VALUES " + strings.Join(texts, ", ") + conflict
}

// write returns a statement that changes rows.
func (m *modelTable) write() string {
	rest := m.IntN(4)
	where, matches := fmt.Sprintf(" WHERE n %% 4 = %d", rest), func(r modelRow) bool { return r.n%4 == rest }
	switch choice := m.IntN(12); {
	case choice < 5:
		return m.insert()
	case choice < 8:
		for i, r := range m.rows {
			if matches(r) {
				m.rows[i].n++
				m.late(m.rows[i])
			}
		}
		return "UPDATE " + m.name + " SET n = n + 1" + where
	case choice < 10 || m.versions != nil:
		m.rows = slices.DeleteFunc(m.rows, matches)
		return "DELETE FROM " + m.name + where
	case choice == 10:
		for i, r := range m.rows {
			m.rows[i].id = (r.id + 3) % modelKeys
		}
		return fmt.Sprintf("UPDATE %s SET id = (id + 3) %% %d", m.name, modelKeys)
	}
	m.rows = nil
	return "TRUNCATE " + m.name
}

func (m *modelTable) alter() string {
	m.names++
	name, head := "c"+strconv.Itoa(m.names), "ALTER TABLE "+m.name
	if len(m.columns) < 3 {
		column := modelTypes[m.IntN(len(modelTypes))]
		column.name = name
		m.columns = append(m.columns, column)
		for _, r := range m.rows {
			r.other[name] = column.values[0][1]
		}
		return fmt.Sprintf("%s ADD %s %s DEFAULT %s; %[1]s ALTER %[2]s DROP DEFAULT", head, name, column.typ, column.values[0][0])
	}
	at := m.IntN(len(m.columns))
	old := m.columns[at].name
	switch m.IntN(3) {
	case 0:
		m.columns = slices.Delete(m.columns, at, at+1)
		return head + " DROP " + old
	case 1:
		return head + " ALTER id TYPE BIGINT; " + head + " ALTER n TYPE HUGEINT"
	}
	m.columns[at].name = name
	for _, r := range m.rows {
		r.other[name] = r.other[old]
	}
	return head + " RENAME " + old + " TO " + name
}

// compare reads the table in every way that there is.
func (m *modelTable) compare(server *tarntest.Server) error {
	want, byKey, sum := map[string]int{}, slices.Repeat([]string{"null"}, modelKeys), 0
	for _, r := range m.rows {
		want[m.json(r)]++
		byKey[r.id], sum = m.json(r), sum+r.n
	}
	for _, cache := range []string{"cache=on", "cache=off"} {
		got := map[string]int{}
		for line := range strings.Lines(server.SQL("FROM "+m.name, "format=ndjson", cache).Body) {
			got[strings.TrimSpace(line)]++
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("with %s the rows are\n%v, want\n%v", cache, got, want)
		}
	}
	wanted := map[[2]string]string{
		{"/sql", "SELECT count(*) AS c, coalesce(sum(n), 0) AS s FROM " + m.name}: fmt.Sprintf(`[{"c":%d,"s":%d}]`, len(m.rows), sum),
	}
	if id := m.IntN(modelKeys); m.keyed {
		wanted[[2]string{"/lookup/" + m.name, `{"keys":[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15]}`}] = "[" + strings.Join(byKey, ",") + "]"
		wanted[[2]string{"/sql", fmt.Sprintf("FROM %s WHERE id = %d", m.name, id)}] = "[" + strings.TrimPrefix(byKey[id], "null") + "]"
	}
	for request, want := range wanted {
		if got := server.Must("POST", request[0], request[1]); got.Body != want {
			return fmt.Errorf("%s (%s) gave\n%s, want\n%s", request, got.Cache(), got.Body, want)
		}
	}
	return nil
}

// compareVaried asks a text that is new, so that only slices can spare it a run.
func (m *modelTable) compareVaried(server *tarntest.Server, step int) error {
	id, least, sum, values := m.IntN(modelKeys), m.IntN(25), 0, map[int]bool{}
	for _, r := range m.rows {
		if (r.id == id || r.id == modelKeys-id) && r.n >= least {
			sum, values[r.n] = sum+r.n, true
		}
	}
	const query = `SELECT count(DISTINCT n) AS c, coalesce(sum(n), 0) AS s FROM %s
		WHERE id IN (%d, %d) AND n >= %d AND n < %d`
	sql := fmt.Sprintf(query, m.name, id, modelKeys-id, least, 1000+step)
	got := server.SQL(sql)
	if want := fmt.Sprintf(`[{"c":%d,"s":%d}]`, len(values), sum); got.Body != want {
		return fmt.Errorf("%s (%s) gave\n%s, want\n%s", sql, got.Cache(), got.Body, want)
	} else if got.Cache() == "patched" {
		m.sliced++
	}
	return nil
}

func TestWritesAgainstAModel(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			// With the odd seed, all but the smallest writes go straight to the lake.
			server := tarntest.Start(t, func(c *tarntest.Config) { c.Store.BulkBytes = int(seed % 2 * 300) })
			random := rand.New(rand.NewPCG(seed, 0))
			tables := []*modelTable{
				{Rand: random, name: "keyed", keyed: true}, {Rand: random, name: "plain"},
				{Rand: random, name: "versioned", keyed: true, versions: map[int]int{}},
			}
			server.SQL(`CREATE TABLE keyed (id INTEGER PRIMARY KEY, n INTEGER); CREATE TABLE plain (id INTEGER, n INTEGER);
				CREATE TABLE versioned (id INTEGER PRIMARY KEY, n INTEGER) WITH (version_column='n')`)
			for step := range 110 {
				done := modelStep(t, server, tables[random.IntN(len(tables))], tables[:2])
				for _, table := range tables {
					if err := table.compare(server); err != nil {
						t.Fatalf("table %s after step %d, %s: %v", table.name, step, done, err)
					}
				}
				if err := tables[seed].compareVaried(server, step); err != nil {
					t.Fatalf("after step %d, %s: %v", step, done, err)
				}
			}
			if tables[seed].sliced == 0 {
				t.Error("no answer came from slices")
			}
		})
	}
}

// modelStep does one thing to m, or a transaction to the tables in together, and says what.
func modelStep(t *testing.T, server *tarntest.Server, m *modelTable, together []*modelTable) (done string) {
	var err error
	switch choice := m.IntN(20); {
	case choice < 5:
		target, body := m.append()
		server.Must("POST", target, body)
		return target + " " + body
	case choice < 10:
		done = m.write()
	case choice < 14:
		for done = "BEGIN; "; m.IntN(6) > 0; {
			done += together[m.IntN(len(together))].write() + "; "
		}
		done += "COMMIT"
	case choice < 17:
		done = m.alter()
	case choice == 17:
		done = "CHECKPOINT"
	case choice == 18:
		server.SQL("CHECKPOINT")
		done, err = "-- a compaction\nSELECT 1", server.Store.Compactor.Compact(t.Context())
	default:
		if server.Stop(); m.IntN(2) == 0 {
			err = os.RemoveAll(filepath.Join(server.Config.Store.Dir, "derived"))
		}
		server.Restart()
		done = "-- a restart\nSELECT 1"
	}
	if err != nil {
		t.Fatal(err)
	}
	server.SQL(done)
	return done
}
