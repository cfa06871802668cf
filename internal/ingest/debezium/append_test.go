package debezium_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tarn/internal/ingest/parse"
	"tarn/internal/testkit/tarntest"
)

func expect(t *testing.T, reply tarntest.Reply, part string) {
	t.Helper()
	if !strings.Contains(reply.Body, part) {
		t.Errorf("%d %s\nlacks %s", reply.Status, reply.Body, part)
	}
}

func post(s *tarntest.Server, table, query string, events ...string) tarntest.Reply {
	return s.Do(http.MethodPost, "/append/"+table+"?format=debezium"+query, strings.Join(events, "\n"))
}

func TestEncodingsWithASchema(t *testing.T) {
	s := tarntest.Start(t)
	named := func(kind, name string) string { return fmt.Sprintf(`"type":%q,"name":"io.debezium.%s"`, kind, name) }
	connect := func(kind, name string) string {
		return fmt.Sprintf(`"type":%q,"name":"org.apache.kafka.connect.data.%s"`, kind, name)
	}
	decimal := func(parameters string) string {
		return connect("bytes", "Decimal") + `,"parameters":{` + parameters + `}`
	}
	for i, c := range [][4]string{
		{named("int32", "time.Date"), `-1`, "DATE", `"1969-12-31"`},
		{named("int32", "time.Date"), `-2147472692`, "DATE", `"infinity"`},
		{connect("int32", "Date"), `20455`, "DATE", `"2026-01-02"`},
		{named("string", "time.IsoDate"), `"2026-01-02Z"`, "DATE", `"2026-01-02"`},
		{named("int32", "time.Time"), `61001`, "TIME", `"00:01:01.001"`},
		{connect("int32", "Time"), `86400000`, "TIME", `"24:00:00"`},
		{named("int64", "time.MicroTime"), `1000001`, "TIME", `"00:00:01.000001"`},
		{named("int64", "time.NanoTime"), `1000001999`, "TIME", `"00:00:01.000001"`},
		{named("string", "time.ZonedTime"), `"13:14:15.5Z"`, "TIME", `"13:14:15.5"`},
		{named("string", "time.IsoTime"), `"13:14:15.123456789Z"`, "TIME", `"13:14:15.123456"`},
		{named("int64", "time.Timestamp"), `-1`, "TIMESTAMP", `"1969-12-31T23:59:59.999"`},
		{connect("int64", "Timestamp"), `86400000`, "TIMESTAMP", `"1970-01-02T00:00:00"`},
		{named("int64", "time.MicroTimestamp"), `1767323045000006`, "TIMESTAMP", `"2026-01-02T03:04:05.000006"`},
		{named("int64", "time.MicroTimestamp"), `-9223372036832400000`, "TIMESTAMP", `"-infinity"`},
		{named("int64", "time.NanoTimestamp"), `1767323045000006999`, "TIMESTAMP", `"2026-01-02T03:04:05.000006"`},
		{named("string", "time.IsoTimestamp"), `"2026-01-02T03:04:05Z"`, "TIMESTAMP", `"2026-01-02T03:04:05"`},
		{named("string", "time.ZonedTimestamp"), `"2026-01-02T03:04:05.1234567+02:00"`, "TIMESTAMPTZ", `"2026-01-02T01:04:05.123456Z"`},
		{named("string", "time.ZonedTimestamp"), `"infinity"`, "TIMESTAMPTZ", `"infinity"`},
		{named("int64", "time.MicroDuration"), `-90000000`, "INTERVAL", `"-00:01:30"`},
		{named("string", "time.Interval"), `"P1Y2M-3DT4H5M6.78S"`, "INTERVAL", `"1 year 2 months -3 days 04:05:06.78"`},
		{named("struct", "time.StructuredDate"), `{"year":2026,"month":1,"day":2,"specialValue":null}`, "DATE", `"2026-01-02"`},
		{named("struct", "time.StructuredTime"), `{"hour":3,"minute":4,"second":5,"nanos":6000}`, "TIME", `"03:04:05.000006"`},
		{named("struct", "time.StructuredTimestamp"), `{"year":null,"specialValue":"NEGATIVE_INFINITY"}`, "TIMESTAMP", `"-infinity"`},
		{named("struct", "time.StructuredZonedTimestamp"), `{"year":2026,"month":1,"day":2,"hour":3,"offsetSeconds":3600}`, "TIMESTAMPTZ", `"2026-01-02T02:00:00Z"`},
		{named("struct", "time.StructuredDuration"), `{"years":1,"days":-2,"seconds":3,"nanos":4000}`, "INTERVAL", `"1 year -2 days 00:00:03.000004"`},
		{named("int32", "time.Year"), `2026`, "INTEGER", `2026`},
		{decimal(`"scale":"2","connect.decimal.precision":"9"`), `"MDk="`, "DECIMAL(9,2)", `123.45`},
		{decimal(`"scale":"3"`), `"/w=="`, "DECIMAL(38,3)", `-0.001`},
		{decimal(`"scale":"-2","connect.decimal.precision":"3"`), `"AIA="`, "DECIMAL(5,0)", `12800`},
		{decimal(`"scale":"1","connect.decimal.precision":"60"`), `"Dw=="`, "VARCHAR", `"1.5"`},
		{decimal(`"scale":"2"`), `1.5E+3`, "DECIMAL(38,2)", `1500.00`},
		{named("struct", "data.VariableScaleDecimal"), `{"scale":4,"value":"MDk="}`, "DECIMAL(38,10)", `1.2345000000`},
		{named("string", "data.Json"), `"{\"a\": [1]}"`, "JSON", `{"a":[1]}`},
		{named("string", "data.Uuid"), `"00000000-0000-0000-0000-000000000001"`, "UUID", `"00000000-0000-0000-0000-000000000001"`},
		{`"type":"bytes"`, `"AP8="`, "BLOB", `"AP8="`},
		{`"type":"array","items":{` + named("int32", "time.Date") + `}`, `[1,null]`, "DATE[]", `["1970-01-02",null]`},
		{`"type":"struct","fields":[{"field":"d",` + decimal(`"scale":"1"`) + `}]`, `{"d":"Dw=="}`, "JSON", `{"d":1.5}`},
	} {
		table := fmt.Sprint("t", i)
		const event = `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"v",%s}]}]},"payload":{"op":"c","after":{"v":%s}}}`
		expect(t, post(s, table, "&create=true", fmt.Sprintf(event, c[0], c[1])), fmt.Sprintf(`"type":%q`, c[2]))
		expect(t, s.Do(http.MethodPost, "/sql", "FROM "+table), `{"v":`+c[3]+`}`)
	}
}

func TestOneSchemaSettlesANewColumn(t *testing.T) {
	s := tarntest.Start(t)
	const bare = `{"op":"c","after":{"v":1}}`
	expect(t, post(s, "t", "&create=true", bare, `{"payload":`+bare+`,"schema":{"type":"struct","fields":[
		{"field":"after","fields":[{"field":"v","name":"io.debezium.time.Date"}]}]}}`, bare), `"DATE"`)
	expect(t, s.SQL("SELECT DISTINCT v FROM t"), `[{"v":"1970-01-02"}]`)
}

func TestEncodingsWithoutASchema(t *testing.T) {
	s := tarntest.Start(t)
	for _, c := range []struct{ column, query, value, want, refusal string }{
		{"DATE", "&epoch=ms", `2`, `"1970-01-03"`, ""},
		{"DATE", "", `1767323045000`, "", "outside the years"},
		{"TIMESTAMP", "", `1767323045000`, "", "give epoch="},
		{"TIMESTAMP", "&epoch=v:ms", `1767323045000`, `"2026-01-02T03:04:05"`, ""},
		{"TIMESTAMP", "&epoch=us", `9223372036825200000`, `"infinity"`, ""},
		{"TIME", "", `1000`, "", "send schemas"},
		{"INTERVAL", "", `1000`, "", "send schemas"},
		{"DECIMAL(9,2)", "", `12.5`, `12.50`, ""},
		{"DECIMAL(9,2)", "", `"12.5"`, `12.50`, ""},
		{"DECIMAL(9,2)", "", `"1234"`, "", "decimals=base64"},
		{"DECIMAL(9,2)", "&decimals=text", `"1234"`, `1234.00`, ""},
		{"DECIMAL(9,2)", "&decimals=base64", `"1234"`, `-26588.24`, ""},
		{"DECIMAL(9,2)", "&decimals=base64", `"12.5"`, "", "no decimal in base64"},
		{"DECIMAL(9,2)", "", `{"scale":1,"value":"Dw=="}`, `1.50`, ""},
		{"DECIMAL(9,2)", "", `{"scale":3,"value":"Dw=="}`, "", "does not fit"},
		{"DECIMAL(9,2)[]", "", `["MDk="]`, "", "decimals=base64"},
		{"DOUBLE", "&decimals=base64", `"MDk="`, "", "has no scale"},
		{"DOUBLE", "&decimals=base64", `"NaN"`, `"NaN"`, ""},
		{"DOUBLE", "&decimals=base64", `"Infinity"`, `"Infinity"`, ""},
		{"JSON NOT NULL", "", `"null"`, `null`, ""},
		{"JSON NOT NULL", "", `null`, "", "is NOT NULL"},
		{"JSON", "", `"[1]"`, `[1]`, ""},
	} {
		s.SQL("CREATE OR REPLACE TABLE t (v " + c.column + ")")
		if expect(t, post(s, "t", c.query, `{"op":"r","after":{"v":`+c.value+`}}`), c.refusal); c.refusal == "" {
			expect(t, s.SQL("FROM t"), `{"v":`+c.want+`}`)
		} else {
			expect(t, s.SQL("SELECT count(*) AS n FROM t"), `{"n":0}`)
		}
	}
}

const unchanged = `"__debezium_unavailable_value"`

func TestUnchangedValues(t *testing.T) {
	s := tarntest.Start(t)
	for _, c := range [][3]string{
		{"VARCHAR", `"a"`, unchanged},
		{"JSON", `{"a":1}`, `"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"`},
		{"BLOB", `"AP8="`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`},
		{"VARCHAR[]", `["a"]`, `[ ` + unchanged + ` ]`},
		{"UUID[]", `[]`, `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`},
		{"INT[]", `[1]`, `[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]`},
	} {
		s.SQL("CREATE OR REPLACE TABLE t (id INT PRIMARY KEY, n INT, v " + c[0] + " NOT NULL)")
		update := func(id, n int) string { return fmt.Sprintf(`{"op":"u","after":{"id":%d,"n":%d,"v":%s}}`, id, n, c[2]) }
		expect(t, post(s, "t", "", `{"op":"c","after":{"id":1,"v":`+c[1]+`}}`, update(1, 1)), `"rows":2`)
		expect(t, post(s, "t", "", update(1, 2)), `"rows":1`)
		expect(t, post(s, "t", "", update(2, 3)), "no earlier row")
		expect(t, post(s, "t", "", `{"op":"d","before":{"id":1}}`, update(1, 3)), "line 2: the event leaves a large value unchanged")
		expect(t, post(s, "t", "&mode=replace", update(1, 3)), "request of their own")
		expect(t, s.SQL("FROM t"), `[{"id":1,"n":2,"v":`+c[1]+`}]`)
	}
	expect(t, post(s, "t", "&placeholder=same", `{"op":"u","after":{"id":1,"v":"same"}}`), `"rows":1`)
	expect(t, s.SQL("FROM t"), `[{"id":1,"n":null,"v":[1]}]`)
}

func TestOperations(t *testing.T) {
	s := tarntest.Start(t)
	insert := func(id int) string { return fmt.Sprintf(`{"op":"c","before":null,"after":{"id":%d,"v":"a"}}`, id) }
	expect(t, post(s, "t", "&create=true&key=id", insert(9), `{"op":"t"}`, insert(1), insert(2), insert(3)), `"columns"`)
	expect(t, post(s, "t", "", `{"op":"d","before":{"id":1,"v":{},"other":0}}`, "null", `{"schema":null,"payload":null}`, `{"op":"m"}`,
		`{"op":"u","before":{"id":2,"v":"kept"},"after":{"id":4,"v":`+unchanged+`}}`), `"rows":3`)
	expect(t, s.SQL("FROM t ORDER BY id"), `[{"id":3,"v":"a"},{"id":4,"v":"kept"}]`)
	for event, refusal := range map[string]string{
		`{"id":1}`:                        `no \"op\"`,
		`{"op":"x"}`:                      "not c, r, u, d, t or m",
		`{"op":"c","after":"{}"}`:         "is no object",
		`{"op":"d","before":null}`:        "replica identity",
		`{"schema":5,"payload":{}}`:       "no schema of Kafka Connect",
		`{"op":"c","after":{"other":1}}`:  "has no column",
		`{"op":"c","after":{"id":"1.5"}}`: "does not fit",
	} {
		expect(t, post(s, "t", "", `{"op":"t"}`, event), refusal)
		expect(t, post(s, "t", "&on_error=skip", event, insert(3)), `"rejected_rows":1`)
	}
	expect(t, s.SQL("SELECT count(*) AS n FROM t"), `{"n":2}`)
	expect(t, post(s, "t", "", insert(5), `{"op":"t"}`), `"commit"`)
	expect(t, s.SQL("SELECT count(*) AS n FROM t"), `{"n":0}`)
	s.SQL("CREATE TABLE plain (id INT, v VARCHAR)")
	expect(t, post(s, "plain", "", insert(1), `{"op":"u","after":{"id":1}}`), "needs a primary key")
	expect(t, s.Do(http.MethodPost, "/append/t?decimals=text", "{}"), "need format=debezium")
}

func TestUnchangedKeyKeepsItsRow(t *testing.T) {
	s := tarntest.Start(t)
	s.SQL("CREATE TABLE t (id VARCHAR PRIMARY KEY, n INT)")
	post(s, "t", "", `{"op":"c","after":{"id":"a","n":1}}`, `{"op":"u","before":{"id":"a"},"after":{"id":`+unchanged+`,"n":2}}`)
	expect(t, post(s, "t", "", `{"op":"u","after":{"id":`+unchanged+`,"n":3}}`), "REPLICA IDENTITY FULL")
	expect(t, s.SQL("FROM t"), `[{"id":"a","n":2}]`)
}

func TestRowThatMovesLeavesItsOldKeyWhateverItsOldVersion(t *testing.T) {
	s := tarntest.Start(t)
	for _, before := range []string{`{"id":1}`, `{"id":1,"v":0}`, `{"id":1,"v":"x"}`} {
		s.SQL("CREATE OR REPLACE TABLE t (id INT PRIMARY KEY, v INT) WITH (version_column='v')")
		post(s, "t", "&on_error=skip", `{"op":"c","after":{"id":1,"v":1}}`, `{"op":"u","before":`+before+`,"after":{"id":2,"v":2}}`)
		expect(t, s.SQL("FROM t"), `[{"id":2,"v":2}]`)
	}
}

func TestEventsAreBounded(t *testing.T) {
	s := tarntest.Start(t)
	s.SQL("CREATE TABLE t (v DECIMAL(9,2)[])")
	decimals := strings.Repeat(`{"scale":-16000,"value":"AQ=="},`, 4000)
	expect(t, post(s, "t", "", `{"op":"c","after":{"v":[`+decimals+`null]}}`), parse.ErrRowTooLarge.Error()[:20])
	fields := strings.Repeat("{},", 1<<20)
	expect(t, post(s, "t", "", `{"schema":{"type":"struct","fields":[`+fields+`{}]},"payload":null}`), "the schema is over")
}
