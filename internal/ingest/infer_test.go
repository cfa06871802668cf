package ingest

import (
	"fmt"
	"strings"
	"testing"
)

func TestInferCSV(t *testing.T) {
	runScenarios(t, []scenario{
		{"scalars", "", "", "a,b,c,d,e,f,g\n1,1,TRUE,2026-01-02,2026-01-02 03:04,2026-01-02T03:04Z,9:05\nNA,2.5,false,,2026-01-03,,\n",
			`a BIGINT, b DOUBLE, c BOOLEAN, d DATE, e TIMESTAMP, f TIMESTAMPTZ, g TIME: ` +
				`1,1,true,"2026-01-02","2026-01-02T03:04:00","2026-01-02T03:04:00Z","09:05:00" null,2.5,false,null,"2026-01-03T00:00:00",null,null`},
		{"codes", "", "", "zip,phone,ip,spaced,word,list,none\n01234,+4712345678,192.168.100.200,555 123 456,NA,\"1,2\",\n",
			`zip VARCHAR, phone VARCHAR, ip VARCHAR, spaced VARCHAR, word VARCHAR, list VARCHAR, none VARCHAR: "01234","+4712345678","192.168.100.200","555 123 456","NA","1,2",null`},
		{"no digit is lost", "", "", "a,b,c\n9223372036854775808,9007199254740993,0.1234567890123456789\n1,0.5,1\n",
			`a HUGEINT, b DECIMAL(38,1), c DECIMAL(38,19): 9223372036854775808,9007199254740993.0,0.1234567890123456789 1,0.5,1.0000000000000000000`},
		{"mixed values", "", "", "a;b;c;d\n1,5;25/3/2026;2026-01-02 03:04;1\n2.5;3/25/2026;2026-01-02 03:04Z;2026-01-02\n",
			`a VARCHAR, b VARCHAR, c VARCHAR, d VARCHAR: "1,5","25/3/2026","2026-01-02 03:04","1" "2.5","3/25/2026","2026-01-02 03:04Z","2026-01-02"`},
		{"grouped whole numbers", "", "", "a;b\n1.200;0,5\n3;1\n", `a BIGINT, b DOUBLE: 1200,0.5 3,1`},
		{"options", "", "dates=mdy decimal=comma", "a,b\n3/4/26,\"1,234\"\n", `a DATE, b DOUBLE: "2026-03-04",1.234`},
		{"names", "", "", ",id,ID,id_1,_deleted\nx,1,2,3,\n", `column1 VARCHAR, id BIGINT, ID_2 BIGINT, id_1 BIGINT: "x",1,2,3`},
		{"years as names", "", "", "land,2025,2026\nNO,1,2\n", `land VARCHAR, 2025 BIGINT, 2026 BIGINT: "NO",1,2`},
		{"no header", "", "header=none", "1,a\n", `column1 BIGINT, column2 VARCHAR: 1,"a"`},
		{"numbers as names", "", "header=1", "1,a\n2,b\n", `1 BIGINT, a VARCHAR: 2,"b"`},
		{"text under a title", "", "", "Staff\n\nname,town\nAnn,Oslo\n", `name VARCHAR, town VARCHAR: "Ann","Oslo"`},
		{"blank row under the header", "", "", "name,town\n\nAnn,Oslo\nBo,Rome\n", `name VARCHAR, town VARCHAR: "Ann","Oslo" "Bo","Rome"`},
		{"ragged rows skipped", "", "skip", "a,b\n1,2\nx\n3,4\n", `a BIGINT, b BIGINT: 1,2 3,4`},
		{"late fraction", "", "", "a\n" + strings.Repeat("1\n", 50_000) + "1.5\n", "a DOUBLE: " + strings.Repeat("1 ", 50_000) + "1.5"},

		{"ambiguous date", "", "", "a,day\n1,03/04/2026\n", `!line 2…"day"…03/04/2026…dates=`},
		{"ambiguous number", "", "", "a;b\n1.234;x\n", `!"a"…decimal=`},
		{"header missing", "", "", "1,a\n2,b\n", `!header=none`},
		{"lists or a title", "", "", "tags\na;b\nc;d\n", `!header=…delimiter=`},
		{"empty", "", "", "", `!no columns`},
	})
}

func TestInferJSON(t *testing.T) {
	var wide, tooWide []string
	for i := range 2001 {
		tooWide = append(tooWide, fmt.Sprintf(`"k%d":1`, i))
	}
	wide = tooWide[:maxStructFields+1]
	manyKeys := "{" + strings.Join(wide, ",") + "}"
	runScenarios(t, []scenario{
		{"scalars", "", "", `{"a":1,"b":1,"c":"2026-01-02","d":"7","e":null}{"B":"NaN","f":true,"d":8,"_deleted":false}`,
			`a BIGINT, b DOUBLE, c DATE, d VARCHAR, e VARCHAR, f BOOLEAN: 1,1,"2026-01-02","7",null,null null,"NaN",null,"8",null,true`},
		{"nested", "", "", `[{"l":[1,2.5],"s":{"a":1},"e":[]},{"s":{"b":["x"]}}]`,
			`l DOUBLE[], s STRUCT("a" BIGINT, "b" VARCHAR[]), e VARCHAR[]: [1,2.5],{"a":1,"b":null},[] null,{"a":null,"b":["x"]},null`},
		{"irregular", "", "", `{"a":[1],"b":{},"c":{"x":1,"X":2},"d":[1,[2]]}{"a":"x"}`,
			`a JSON, b JSON, c JSON, d JSON[]: [1],{},{"x":1,"X":2},[1,[2]] "x",null,null,null`},
		{"object as a map", "", "", `{"m":` + manyKeys + `}`, `m JSON: ` + manyKeys},
		{"empty name", "", "", `{"":1}`, `unnamed BIGINT: 1`},
		{"a malformed line leaves no trace", "", "skip", "{\"a\":1}\n{\"a\":\"x\",\"b\":}\n", `a BIGINT: 1`},

		{"repeated", "", "", `{"a":1,"A":2}`, `!line 1…twice`},
		{"too many columns", "", "", "{" + strings.Join(tooWide, ",") + "}", `!2000 columns`},
	})
}
