package ingest

import (
	"encoding/binary"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/parse"
)

func toUTF16(text string, bigEndian bool) string {
	order := binary.AppendByteOrder(binary.LittleEndian)
	if bigEndian {
		order = binary.BigEndian
	}
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestWaysToSaveOneFile(t *testing.T) {
	const clean = "id,city,price,day\n1,Zürich,1234.50,2026-03-25\n2,Oslo,0.75,2026-04-01\n"
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	var scenarios []scenario
	for name, body := range map[string]string{
		"clean":                  clean,
		"CRLF":                   replace("\n", "\r\n"),
		"CR":                     replace("\n", "\r"),
		"CR CR LF":               replace("\n", "\r\r\n"),
		"no last line end":       strings.TrimSpace(clean),
		"byte order mark":        "\ufeff" + clean,
		"UTF-16 with tabs":       toUTF16("\ufeff"+replace(",", "\t"), false),
		"UTF-16 without a mark":  toUTF16(clean, true),
		"Windows-1252":           replace("ü", "\xfc"),
		"pipes":                  replace(",", "|"),
		"separator line":         "sep=:\r\n" + replace(",", ":"),
		"empty rows":             "\n" + replace("\n2", "\n\n,,,\n  \n2") + "\n\n",
		"title":                  "Sales, first quarter\n\n" + clean,
		"quoted empty row above": `"","","",""` + "\n" + clean,
		"title right above":      "Sales\n" + clean,
		"padded title":           "Sales,,,\n,,,\nBy,Ann,,\n,,,\n" + clean,
		"title with a quote":     "\"Sales\" of \"ours\"\n\n" + clean,
		"comments":               "# made by a, b, c, d, e\n# units: none\n" + clean,
		"groups of columns":      "Who,,What,\n" + clean,
		"spaces in the header":   replace("id,city,price,day", "id ,city\u00a0,price , day"),
		"spaces everywhere":      replace(",", ", "),
		"all quoted":             `"` + strings.TrimSuffix(replace(",", `","`, "\n", "\"\n\""), `"`) + `"","","",""`,
		"decimal commas":         "id;city;price;day\n1;Zürich;1.234,50;25.03.2026\n2;Oslo;0,75;01.04.2026\n",
		"title and semicolons":   "Sales, first quarter\n\nid;city;price;day\n1;Zürich;1234,50;2026-03-25\n2;Oslo;0,75;2026-04-01\n",
		"month first":            replace("1234.50", `"1,234.50"`, "2026-03-25", "3/25/2026", "2026-04-01", "4/1/2026"),
		"separator ends lines":   replace("\n", ",\n"),
		"separator ends rows":    replace("25\n", "25,\n", "01\n", "01,\n"),
		"separator ends header":  replace("day\n", "day,\n"),
	} {
		scenarios = append(scenarios,
			scenario{name, "id BIGINT, city VARCHAR, price MONEY, day DATE", "", body, `1,"Zürich",1234.50,"2026-03-25" 2,"Oslo",0.75,"2026-04-01"`},
			scenario{name + ", inferred", "", "", body, `id BIGINT, city VARCHAR, price DOUBLE, day DATE: 1,"Zürich",1234.5,"2026-03-25" 2,"Oslo",0.75,"2026-04-01"`})
	}
	runScenarios(t, scenarios)
}

func TestCSVStructure(t *testing.T) {
	runScenarios(t, []scenario{
		{"text stays text", people, "", "id,name\n1,\n2,\"\"\n3,NA\n4,\"a\r\nb\"\n5,5\" disk\n6, a \n7,\"Big\" Joe\n", `1,null 2,"" 3,"NA" 4,"a\r\nb" 5,"5\" disk" 6," a " 7,"\"Big\" Joe"`},
		{"order and case", people, "", "NAME,Id\na,1\n", `1,"a"`},
		{"spaces for underscores", "unit_price BIGINT", "", "Unit Price\n1\n", `1`},
		{"one column with other delimiters", "name VARCHAR", "", "name\na;b\nc;d\n", `"a;b" "c;d"`},
		{"header only", people, "", "id,name", ``},
		{"blank lines only", people, "type=text/csv", "\n\n", ``},
		{"names in brackets", "[id] BIGINT", "", "[id]\n1\n", `1`},
		{"header like Parquet", "PAR1 BIGINT", "", "PAR1\n1\n", `1`},
		{"declared TSV", "a,b VARCHAR", "type=text/tab-separated-values", "a,b\n1,2\n", `"1,2"`},
		{"delete", people, "", "id,_deleted\n1,true\n2,\n", `1,null(deleted) 2,null`},
		{"unknown dropped", people, "ignore", "x,id,y\n1,2,3\n", `2,null`},
		{"title as wide as the table", people, "", "Made,today\n\nid,name\n1,a\n", `1,"a"`},
		{"no header", people, "header=none", "1,a\n2,b\n", `1,"a" 2,"b"`},
		{"header by number", people, "header=3", "id,name\n\"x\nid,name\n1,a\n", `1,"a"`},
		{"delimiter", people, "delimiter=space", "id name\n1 \"a b\"\n", `1,"a b"`},
		{"named nulls", people, "null=- null=?", "id,name\n-,?\n1,\"-\"\n", `null,null 1,"-"`},
		{"named encoding", people, "encoding=windows-1251", "name\n\xcc\xee\xf1\xea\xe2\xe0\n", `null,"Москва"`},
		{"declared charset", people, "type=text/csv;charset=windows-1250", "name\n\xe8\n", `null,"č"`},
		{"nested", "l LIST, j JSON, b BLOB", "", "l,j,b\n\"[1, 2]\",null,\"\"\n,,NULL\n", `[1,2],null,"" null,null,"NULL"`},

		{"long row", people, "", "id,name\n1,\"a\nb\"\n2,b,c\n", `!line 4…2,b,c…3 fields`},
		{"short row", people, "", "id,name\n1,a\n2\n", `!line 3…1 fields`},
		{"one row ends with a separator", people, "", "id,name\n1,a\n2,b,\n", `!line 3`},
		{"all rows are long", people, "", "id,name\n1,a,x\n2,b,y\n", `!line 2`},
		{"value without a name", people, "", "id,name,\n1,a,x\n", `!line 2…field 3…"x"`},
		{"unclosed quote", people, "", "id,name\n1,\"a\n", `!line 2…never closed`},
		{"backslash before a quote", people, "", "id,name\n1,\"a \\\"b\\\" c\"\n", `!line 2…closing quote`},
		{"unknown column", people, "", "id,nmae\n1,a\n", `!line 1…"nmae"`},
		{"repeated column", people, "ignore", "id,ID\n1,2\n", `!twice`},
		{"header missing", people, "", "1,a\n2,b\n", `!header=none`},
		{"no known column", people, "ignore", "a,b\n1,2\n", `!none of the columns`},
		{"header below rows", people, "ignore", "1,a\nid,name\n2,b\n", `!none of the columns`},
		{"too few without a header", people, "header=none", "1\n", `!all 2 columns`},
		{"header past the end", people, "header=9", "id\n1\n", `!header=9`},
		{"other script", people, "", "name\n\xcc\xee\xf1\xea\xe2\xe0\n", `!line 2…encoding=`},
		{"UTF-8, then not", people, "", "name\né\n\xe9\n", `!line 3…encoding=`},
		{"not UTF-8, then so", people, "", "name\n\xe9\né\n", `!line 3…encoding=`},
		{"wrong encoding", people, "encoding=shift_jis", "name\n\x81\n", `!encoding=`},
		{"binary", "", "", "\x89PNG\x01\x02\n", `!not JSON, CSV`},
		{"spreadsheet", people, "", "PK\x03\x04", `!spreadsheet`},
	})
}

// oneColumn makes a scenario of values between "|", in a column of a file with this delimiter.
func oneColumn(delimiter, kind, options, values, want string) scenario {
	body := "x" + delimiter + "pad\n\"" + strings.ReplaceAll(values, "|", "\""+delimiter+"\n\"") + "\"" + delimiter + "\n"
	return scenario{kind + " " + values, "x " + kind, options + " ignore", body, want}
}

func TestCSVNumbers(t *testing.T) {
	runScenarios(t, []scenario{
		oneColumn(",", "DOUBLE", "", " 1 |+2|−3|(4.5)|6-|.5|1e3|NaN|-inf|NA|#N/A", `1 2 -3 -4.5 -6 0.5 1000 "NaN" "-Infinity" null null`),
		oneColumn(",", "DOUBLE", "", "1,234,567.5|12,34,567|1 234|1'234.5", `1234567.5 1234567 1234 1234.5`),
		oneColumn(";", "DOUBLE", "", "1\u00a0234,5|1.234.567|1,5E3", `1234.5 1234567 1500`),
		oneColumn(",", "DOUBLE", "", "1,234|2.5", `1234 2.5`),
		oneColumn(",", "DOUBLE", "", "1.234|2,5", `1234 2.5`),
		oneColumn(";", "DOUBLE", "", "1.234|0.125", `1.234 0.125`),
		oneColumn(",", "DOUBLE", "", "1.234", `1.234`),
		oneColumn(";", "DOUBLE", "decimal=comma", "1.234|1,234", `1234 1.234`),
		oneColumn(",", "BIGINT", "", "1,234|1.0", `1234 1`),
		oneColumn(",", "BIGINT", "", "1,234", `1234`),
		{"another column has points", "a DOUBLE, b DOUBLE", "", "a;b\n1,234;1\n1;2.5\n", `1234,1 1,2.5`},
		{"another column has commas", "a DOUBLE, b BIGINT, c DOUBLE", "", "a;b;c\n1,234;1.200;2,5\n", `1.234,1200,2.5`},

		oneColumn(",", "DOUBLE", "", "1,234", `!line 2…"x"…"1,234"…decimal=`),
		oneColumn(";", "DOUBLE", "", "1.234", `!"1.234"…decimal=`),
		oneColumn(";", "BIGINT", "", "1.234", `!"1.234"…decimal=`),
		oneColumn(",", "BIGINT", "", "1.234", `!"1.234"…fraction`),
		oneColumn(";", "BIGINT", "", "1,5", `!"1,5"…fraction`),
		oneColumn(";", "DOUBLE", "skip", "1,5|2.5", `!line 3…"2.5"…"1,5" on line 2`),
		oneColumn(";", "DOUBLE", "decimal=comma", "2.5", `!"2.5"…decimal=comma`),
		oneColumn(",", "DOUBLE", "decimal=point", "12,34", `!"12,34"`),
		oneColumn(",", "DOUBLE", "", "1,23,4", `!not a number`),
		oneColumn(",", "DOUBLE", "", "$5", `!not a number`),
		oneColumn(",", "DOUBLE", "", "-", `!not a number`),
		{"coordinates among commas", "lat DOUBLE, c DOUBLE", "", "lat;c\n47.123;2,5\n", `!"lat"…decimal=`},
	})
}

func TestCSVDatesAndBooleans(t *testing.T) {
	const day = `"2026-03-04"`
	runScenarios(t, []scenario{
		oneColumn(",", "DATE", "", "2026/3/4|2026.03.04|20260304|4 Mar 2026|04-MAR-2026|March 4th, 2026|Wed, 4 Mar 2026|2026-03-04 00:00:00", strings.Repeat(day+" ", 7)+day),
		oneColumn(",", "DATE", "", "04/03/2026|25/03/2026", day+` "2026-03-25"`),
		oneColumn(",", "DATE", "", "3/4/2026|3/25/2026", day+` "2026-03-25"`),
		oneColumn(",", "DATE", "", "05/05/2026|infinity", `"2026-05-05" "infinity"`),
		oneColumn(",", "DATE", "dates=dmy", "4.3.2026|4/3/26|31-Dec-69", day+" "+day+` "1969-12-31"`),
		oneColumn(",", "TIMESTAMP", "dates=mdy", "3/4/2026 12:05 AM|3/4/2026, 1:05:06\u202fPM|2026-03-04T01:02:03,5+01:00|Wed, 04 Mar 2026 01:02:03 GMT",
			`"2026-03-04T00:05:00" "2026-03-04T13:05:06" "2026-03-04T00:02:03.5" "2026-03-04T01:02:03"`),
		oneColumn(",", "TIME", "", "9:05|12:30 pm|24:00:00", `"09:05:00" "12:30:00" "24:00:00"`),
		oneColumn(",", "BOOLEAN", "", "TRUE|no|Y|0|On|off", `true false true false true false`),
		{"each column has its order", "a DATE, b DATE", "", "a,b\n4/3/2026,3/4/2026\n13/1/2026,1/13/2026\n", day + "," + day + ` "2026-01-13","2026-01-13"`},

		oneColumn(",", "DATE", "", "03/04/2026|05/06/2026", `!line 2…"x"…"03/04/2026"…dates=dmy`),
		oneColumn(",", "DATE", "", "25/03/2026|03/25/2026", `!line 3…"03/25/2026"…"25/03/2026"`),
		oneColumn(",", "DATE", "", "25/03/26", `!two digits…dates=`),
		oneColumn(",", "DATE", "", "31/02/2026", `!"31/02/2026"`),
		oneColumn(",", "DATE", "", "46106", `!"46106"`),
		oneColumn(",", "TIMESTAMP", "", "2026-03-04 13:00 PM", `!13:00 PM`),
		oneColumn(",", "TIMESTAMP", "", "2026-03-04 10:00 EST", `!EST`),
		{"no order from another column", "a DATE, b DATE", "", "a,b\n4/3/2026,25/3/2026\n", `!"a"…dates=`},
	})
}

func TestEvidenceFarAhead(t *testing.T) {
	const rows = 60_000
	filler := strings.Repeat("4/3/2026;1;some text to fill the spool\n", rows)
	body := "day;x;pad\n" + filler + "25/3/2026;1.234;\n" + filler + "4/3/2026;0,5;\n" + filler
	options := Options{IgnoreUnknown: true, TempDir: t.TempDir()}
	got, _, err := readRows(strings.NewReader(body), newTable("day DATE, x DOUBLE"), options)
	same := strings.Repeat(`"2026-03-04",1 `, rows)
	if want := same + `"2026-03-25",1234 ` + same + `"2026-03-04",0.5 ` + same; err != nil || got+" " != want {
		t.Errorf("the rows differ: %v", err)
	}
	if left, _ := filepath.Glob(filepath.Join(options.TempDir, "*")); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}

	options.TempDir, options.SkipBad = filepath.Join(options.TempDir, "missing"), true
	_, err = Read(strings.NewReader(body), newTable("day DATE"), options, discard)
	wantFault(t, err, fault.Internal, "spool")
	early := io.MultiReader(strings.NewReader("day;x;pad\n4/3/2026;;\n25/3/2026;;\n"), strings.NewReader(filler))
	if result, err := Read(early, newTable("day DATE"), options, discard); err != nil || result.Rows != rows+2 {
		t.Errorf("a file that shows its order early should need no spool: %d rows, %v", result.Rows, err)
	}
}

func TestLineEndAtTheWindowsEdge(t *testing.T) {
	for size := parse.WindowBytes - 24; size < parse.WindowBytes-8; size++ {
		body := fmt.Sprintf("id,name\r\n1,\"%s\"\r\n2,b\r\nx,c\r\n", strings.Repeat("a", size))
		_, err := Read(strings.NewReader(body), newTable(people), Options{}, discard)
		wantFault(t, err, fault.Invalid, "line 4:")
	}
}

func TestTextOptionsRefuseNonsense(t *testing.T) {
	for name, value := range map[string]string{"dates": "ymd", "decimal": ".", "delimiter": `"`, "header": "0", "encoding": "ebcdic"} {
		_, err := new(Options).Set(name, value)
		wantFault(t, err, fault.Invalid, name+"="+value)
	}
	if known, err := new(Options).Set("mode", "merge"); known || err != nil {
		t.Errorf("got %v, %v for another's option", known, err)
	}
}
