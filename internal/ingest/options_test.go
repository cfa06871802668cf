package ingest

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/parse"
)

const inParts = "type=" + multipartType + " "

func TestOmit(t *testing.T) {
	const table = "k VARCHAR, n BIGINT"
	blanks, spaces := strings.Repeat(",\n", parse.WindowBytes), strings.Repeat(" ", 2*parse.WindowBytes)
	runScenarios(t, []scenario{
		{"lines", "", "omit=2,5", "k,n\n,kg\n\"a\nb\",1\nTotal\n", `k VARCHAR, n BIGINT: "a\nb",1`},
		{"a title", "", "omit=1", "x,y\nk,n\na,1\n", `k VARCHAR, n BIGINT: "a",1`},
		{"units under a title", "", "omit=3", "Report\nk,n\n,kg\na,1\nb,2\n", `k VARCHAR, n BIGINT: "a",1 "b",2`},
		{"a malformed line", table, "omit=3", "k,n\na,1\n\"b\"c\"d,2\ne,3", `"a",1 "e",3`},
		{"last", table, "omit=last", "k,n\na,1\n" + blanks + "b,2\nTotal,3\n" + blanks, `"a",1 "b",2`},
		{"last of none", table, "omit=last", "k,n\n", ``},
		{"last, read ahead", "d DATE", "omit=last", "d\n3/4/2026\n25/4/2026\n4/25/2026", `"2026-04-03" "2026-04-25"`},
		{"headers", table, "omit=headers", "k,n\na,1\nk,n\nk,2\nK,N\n", `"a",1 "k",2`},
		{"JSON", "", "omit=row1,2,last", "{\"n\":\"a\"}{\"n\":1}\n{\"x\":1}\n{\"n\":2}" + spaces + `{"n":"b"}` + spaces, `n BIGINT: 1 2`},
		{"JSON array", table, "omit=last", `[{"n":1}, {"n":"x"} ]`, `null,1`},
		{"every part", table, inParts + "omit=last", parts("a", "n\n1\n2\n", "b", `{"n":3}{"n":4}`), `null,1 null,3`},
		{"one part", table, inParts + "omit=d/b:2", parts("a", "n\n1\n", "d/b", "n\n2\n3\n"), `null,1 null,3`},

		{"no such line", table, "omit=2,9", "k,n\na,1\n", `!omit=9 matches no row`},
		{"no such part", table, inParts + "omit=c:last", parts("a", "n\n1\n"), `!omit=c:last`},
		{"two parts of a name", table, inParts + "omit=a:2", parts("a", "n\n1\n", "a", "n\n2\n"), `!same name`},
		{"Parquet", "id BIGINT", "omit=last", everyFormat(t)["Parquet"], `!for CSV and JSON`},
		{"refused totals", "n BIGINT", "", "n\n1\nTotal\n", `!line 3…totals, omit=3`},
		{"ragged totals", "", "", "k,n,m\na,1,2\nb,1,2\nTotal,2\n", `!line 4…omit=4`},
		{"refused units", table, "", "k,n\n,kg\na,1\nb,2\n", `!line 2…units, omit=2`},
		{"refused header", table, "", "k,n\na,1\nk,n\n", `!line 3…omit=headers`},
	})
}

func TestEpoch(t *testing.T) {
	counts := typedBatch(t, `[{"at":1700000000123},{"at":null}]`, arrow.Field{Name: "at", Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	runScenarios(t, []scenario{
		{"units", "a TIMESTAMP, b TIMESTAMP, c TIMESTAMP, d TIMESTAMPTZ, n BIGINT", "epoch=s,B:ms,c:us,d:ns",
			"a,b,c,d,n\n1700000000,1700000000123,-1,1700000000123456789,5\n",
			`"2023-11-14T22:13:20","2023-11-14T22:13:20.123","1969-12-31T23:59:59.999999","2023-11-14T22:13:20.123456Z",5`},
		{"spellings", "at TIMESTAMP, k VARCHAR", "epoch=s", "at;k\n1700000000,5;\n1.7e9;\n20260325;\nNA;x\n25.3.2026;\n",
			`"2023-11-14T22:13:20.5",null "2023-11-14T22:13:20",null "1970-08-23T11:52:05",null null,"x" "2026-03-25T00:00:00",null`},
		{"JSON", "at TIMESTAMP", "epoch=s", `{"at":1700000000.0000019}{"at":"-0.5"}{"at":null}{"at":"2026-01-02"}`,
			`"2023-11-14T22:13:20.000001" "1969-12-31T23:59:59.5" null "2026-01-02T00:00:00"`},
		{"dates", "d DATE", "epoch=ms", `{"d":-86400000}`, `"1969-12-31"`},
		{"new table", "", "epoch=AT:ms", "at,n\n1700000000123,1\n", `at TIMESTAMPTZ, n BIGINT: "2023-11-14T22:13:20.123Z",1`},
		{"Parquet", "", "epoch=at:ms", string(parquetOf(t, counts)), `at TIMESTAMPTZ: "2023-11-14T22:13:20.123Z" null`},
		{"Arrow", "at TIMESTAMP", "epoch=ms", string(arrowStream(t, counts)), `"2023-11-14T22:13:20.123" null`},

		{"no option in CSV", "at TIMESTAMP", "", "at\n1700000000\n", `!line 2…epoch=s`},
		{"no option in JSON", "at TIMESTAMP", "", `{"at":1700000000}`, `!line 1…epoch=s`},
		{"wrong unit", "at TIMESTAMP", "epoch=s", `{"at":1700000000123}`, `!1700000000123…check the unit`},
		{"overflow", "at TIMESTAMP", "epoch=s", `{"at":18446744073710}`, `!check the unit`},
		{"time of day", "d DATE", "epoch=s", `{"d":1}`, `!time of day`},
		{"not a time", "n BIGINT", "epoch=n:s", `{"n":1}`, `!no date or timestamp column "n"`},
		{"new table without names", "", "epoch=s", `{"n":1}`, `!epoch=created:ms`},
	})
}

func TestPartitions(t *testing.T) {
	const known, all, null = inParts + "partitions=known", inParts + "partitions=all", "__HIVE_DEFAULT_PARTITION__"
	const table = "shop VARCHAR KEY, day DATE, id BIGINT"
	scenarios := []scenario{
		{"not asked for", table, inParts, parts("shop=a/f", "id\n1\n"), `null,null,1`},
		{"nested", table, known, parts("t/SHOP=a%2Fb/x=1/day=20260325/f", "id\n1\n", "shop=/day="+null+"/f", "id\n2\n", "f", "id\n3\n"),
			`"a/b","2026-03-25",1 "",null,2 null,null,3`},
		{"the file's own values", table, known, parts("shop=a/day=x/f", "shop,day\nb,\n", "shop=a/g", `{"shop":null}{"id":1}`),
			`"b",null,null null,null,null "a",null,1`},
		{"a delete", table, known, parts("shop=a/f", `{"_deleted":true}`), `"a",null,null(deleted)`},
		{"no header", table, known + " header=none", parts("shop=a/f", "2026-01-02,1\n"), `"a","2026-01-02",1`},
		{"new table", "", all, parts("y=2026/m=01/id=x/f", "id\n1\n", "y="+null+"/m=12/f", "id\n2\n"),
			`id BIGINT, y BIGINT, m VARCHAR: 1,2026,"01" 2,null,"12"`},
		{"new table without them", "", known, parts("y=2026/f", "id\n1\n"), `id BIGINT: 1`},

		{"misfit", table, known, parts("day=x/f", "id\n1\n"), `!"day=x/f"…column "day"…folder`},
		{"unknown", table, all, parts("x=1/f", "id\n1\n"), `!folder…no column "x"`},
	}
	for name, body := range everyFormat(t) {
		scenarios = append(scenarios, scenario{name, table, known, parts("shop=north/f", body), `"north",null,1`})
	}
	runScenarios(t, scenarios)
}

func TestBadOptions(t *testing.T) {
	for _, setting := range []string{"omit=", "omit=0", "omit=1,,2", "omit=a.csv", `omit="1`, "epoch=min", "epoch=s,ms", "epoch=a:s,A:s", "partitions=yes"} {
		name, value, _ := strings.Cut(setting, "=")
		_, err := new(Options).Set(name, value)
		wantFault(t, err, fault.Invalid, setting, "is not valid")
	}
}
