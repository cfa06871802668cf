package kafka_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"tarn/internal/base/schema"
)

func TestTableIsMadeAndGrows(t *testing.T) {
	r := newRig(t, 2, "")
	r.send(0, `{"id":1,"price":3,"at":"2026-01-02T03:04:05Z","later":null,"geo":{"x":1}}`, `{"id":2,"price":2.5}`)
	r.create(", key='id'")
	r.catchUp()
	r.expectColumns("id BIGINT, price DOUBLE, at TIMESTAMPTZ, geo JSON")
	r.send(1, `{"id":3,"later":null}`, `{"id":4,"later":7,"geo":{"x":2,"y":3}}`)
	r.catchUp()
	r.expect("SELECT id, price, later, geo.y::INT FROM t ORDER BY id", "1,3,,", "2,2.5,,", "3,,,", "4,,7,3")
	r.SQL("ALTER SOURCE s PAUSE")
	r.SQL("TRUNCATE t")
	r.send(0, `{"id":5}`)
	r.SQL("ALTER SOURCE s RESTART")
	r.SQL("ALTER SOURCE s RESUME")
	r.catchUp()
	r.expect("SELECT count(*) FROM t", "5")
}

func TestExistingTableStaysOrdinary(t *testing.T) {
	r := newRig(t, 1, "")
	r.SQL("CREATE TABLE t (id INT, seen TIMESTAMP, kind VARCHAR DEFAULT 'plain', tag UUID DEFAULT uuid())")
	r.create(", epoch='s'")
	r.SQL("INSERT INTO t (id) VALUES (0)")
	r.send(0, slices.Repeat([]string{`{"id":1,"seen":86400}`}, 200)...)
	r.send(0, `{"id":2,"size":5}`)
	r.expectStop("partition 0, offset 200", `no column "size"`, "unknown='add'")
	r.expect("SELECT count(DISTINCT tag), min(kind), max(seen)::DATE FROM t", "201,plain,1970-01-02")
	r.SQL("ALTER TABLE t ADD COLUMN size INT")
	r.SQL("ALTER SOURCE s RESUME")
	r.catchUp()
	r.SQL("ALTER SOURCE s SET (unknown='ignore')")
	r.send(0, `{"id":3,"dropped":1}`)
	r.catchUp()
	r.SQL("ALTER SOURCE s SET (unknown='add')")
	r.send(0, `{"id":4,"added":true}`)
	r.catchUp()
	r.expect("SELECT id, size, added FROM t WHERE id > 1 ORDER BY id", "2,5,", "3,,", "4,,true")
	r.expectColumns("id INTEGER, seen TIMESTAMP, kind VARCHAR, tag UUID, size INTEGER, added BOOLEAN")
}

func TestOneRecordIsOneRow(t *testing.T) {
	r := newRig(t, 1, "")
	r.SQL("CREATE TABLE t (id INT NOT NULL, name VARCHAR)")
	bad := []string{`{"id":1}{"id":1}`, `[{"id":1}]`, ``, ` `, `{"id":`, `1}`, `{"id":"x"}`, `null`, "{\"id\":1,\"name\":\"\xff\"}", `{"name":"no id"}`, "\x00\x00\x00\x00\x01\x02"}
	const run = 700
	var texts, offsets []string
	for _, text := range bad {
		texts = append(texts, slices.Repeat([]string{`{"id":1}`}, run-2)...)
		offsets = append(offsets, fmt.Sprint(len(texts)+2))
		texts = append(texts, "\ufeff{\"id\":1}", "{\n \"id\": 1\r\n}\n", text)
	}
	r.send(0, texts...)
	r.create("")
	r.expectStop("partition 0, offset 700", "nothing after the object", "on_error='skip'")
	r.expect("SELECT count(*) FROM t", "700")
	r.SQL("ALTER SOURCE s SET (on_error='skip')")
	r.catchUp()
	r.expect("SELECT count(*), sum(id) FROM t", fmt.Sprintf("%d,%[1]d", run*len(bad)))
	r.expect("SELECT kafka_offset FROM t_rejects ORDER BY 1", offsets...)
	r.expect("SELECT topic, decode(value), key, produced_at > '2020-01-01' FROM t_rejects WHERE error LIKE '%an object%1}`'", "t,1},,true")
}

func TestRecordThatBreaksAUniqueIndexIsFound(t *testing.T) {
	r := newRig(t, 1, "")
	r.SQL("CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR)")
	r.SQL("CREATE UNIQUE INDEX by_mail ON t (mail)")
	var texts []string
	for id := range 100 {
		texts = append(texts, fmt.Sprintf(`{"id":%d,"mail":"m%d"}`, id, map[bool]int{true: 3, false: id}[id == 41 || id == 77]))
	}
	r.send(0, texts...)
	r.create("")
	r.expectStop("partition 0, offset 41", "by_mail")
	r.expect("SELECT count(*) FROM t", "41")
	r.SQL("ALTER SOURCE s SET (on_error='skip', rejects='bad')")
	r.catchUp()
	r.expect("SELECT count(*) FROM t", "98")
	r.expect("SELECT kafka_offset FROM bad ORDER BY 1", "41", "77")
}

func TestTombstoneDeletesItsKey(t *testing.T) {
	for name, c := range map[string]struct {
		columns, id string
		keys        []string
	}{
		"number":  {"id INT PRIMARY KEY, n INT, v INT)", "%d", []string{`1`, `{"id":2,"more":0}`, `{"schema":null,"payload":{"id":3}}`}},
		"decimal": {"id DECIMAL(9,2) PRIMARY KEY, n INT, v INT)", "100%d", []string{`1001`, `"1002"`, `1003.00`}},
		"text":    {"id VARCHAR PRIMARY KEY, n INT, v INT)", `"k %d"`, []string{`k 1`, `"k 2"`, `{"id":"k 3"}`}},
		"two":     {"id INT, n INT, v INT, PRIMARY KEY (n, id))", "%d", []string{`{"id":1,"n":1}`, `{"n":2,"id":2}`, `{"id":3,"n":3}`}},
		"version": {"id INT PRIMARY KEY, n INT, v INT) WITH (version_column='v')", "%d", []string{`1`, `2`, `3`, `3`, `9`}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, "")
			r.SQL("CREATE TABLE t (" + c.columns)
			text := func(n, version int) string { return fmt.Sprintf(`{"id":`+c.id+`,"n":%d,"v":%d}`, n, n, version) }
			records := values(0, text(1, 5), text(2, 5), text(3, 5), text(4, 5))
			for _, key := range c.keys {
				records = append(records, tombstone(key))
			}
			r.produce(append(records, values(0, text(2, 6))...)...)
			r.create("")
			r.catchUp()
			r.expect("SELECT n, v FROM t ORDER BY n", "2,6", "4,5")
			if name == "version" {
				r.send(0, text(1, 4), text(4, 4))
				r.catchUp()
				r.expect("SELECT n, v FROM t ORDER BY n", "2,6", "4,5")
			}
		})
	}
}

func TestTombstoneNeedsAKeyedTable(t *testing.T) {
	r := newRig(t, 1, "")
	r.produce(tombstone("0"), values(0, `{"id":1}`)[0], tombstone("1"))
	r.create("")
	r.expectStop("offset 2", "no primary key")
}

func TestWrongKeyRejectsNoRecord(t *testing.T) {
	r := newRig(t, 1, "")
	r.send(0, `{"id":1}`)
	r.create(", key='di', on_error='skip'")
	r.expectStop(`the key column "di" is not among the columns: id`, "Correct the options")
	r.SQL("ALTER SOURCE s SET (key='id')")
	r.catchUp()
	r.expect("SELECT count(*), (SELECT count(*) FROM t_rejects) FROM t", "1,0")
}

func TestCreateChecksAtOnce(t *testing.T) {
	r := newRig(t, 1, "")
	r.SQL("CREATE TABLE k (id INT PRIMARY KEY); CREATE VIEW v AS SELECT 1 AS id; CREATE MATERIALIZED VIEW m AS SELECT id FROM k")
	for options, want := range map[string]string{
		"table='x'":                               "give one topic",
		"topic='a,b'":                             "give one topic",
		"topic='nope'":                            "does not exist",
		"topic='t', group='g'":                    "is not supported",
		"topic='t', format='csv'":                 "json or avro or debezium",
		"topic='t', format='avro'":                "needs a schema registry",
		"topic='t', start='soon'":                 "beginning, end, or a time",
		"topic='t', epoch='ms'":                   "name the columns",
		"topic='t', decimals='text'":              "need format='debezium'",
		"topic='t', table='v'":                    "is a view",
		"topic='t', table='m'":                    "materialized view",
		"topic='t', table='k', key='other'":       "its key is (id)",
		"topic='t', table='k', epoch='id:ms'":     "no date or timestamp column",
		"topic='t', on_error='skip', rejects='k'": "cannot take rejects",
		"topic='t', on_error='skip', rejects='s'": "another table",
	} {
		reply := r.Do(http.MethodPost, "/sql", "CREATE SOURCE s FROM bus WITH ("+options+")")
		if expectParts(t, reply.Body, want); reply.Status != http.StatusBadRequest {
			t.Errorf("%s gave %d %s", options, reply.Status, reply.Body)
		}
	}
}

func TestRecordThatMakesNoColumnsIsBadAlone(t *testing.T) {
	var wide strings.Builder
	for i := range schema.MaxColumns {
		fmt.Fprintf(&wide, `"c%d":1,`, i)
	}
	bad := []string{`{"x\u0000":1}`, "{" + wide.String() + `"last":1}`}
	r := newRig(t, 1, "")
	r.send(0, bad[0], `{"a":1}`, bad[0], bad[1])
	r.create(", on_error='skip'")
	r.catchUp()
	r.send(0, `{"a":2,"b":1}`, bad[0], bad[1], `{"a":3}`)
	r.catchUp()
	r.expectColumns("a BIGINT, b BIGINT")
	r.expect("SELECT a FROM t ORDER BY a", "1", "2", "3")
	r.expect("SELECT kafka_offset FROM t_rejects ORDER BY 1", "0", "2", "3", "5", "6")
}

func TestListTooDeepForATableBecomesJSON(t *testing.T) {
	r := newRig(t, 1, "")
	deep := strings.Repeat(`"type":"array","items":{`, 100) + strings.Repeat("}", 100)
	r.send(0, `{"op":"c","after":{"a":1}}`,
		`{"schema":{"type":"struct","fields":[{"field":"after","fields":[{"field":"deep",`+deep+`}]}]},"payload":{"op":"c","after":{"deep":[]}}}`)
	r.create(", format='debezium'")
	r.catchUp()
	r.expectColumns("a BIGINT, deep JSON")
}
