package ingest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

const people = "id BIGINT KEY, name VARCHAR"

func TestJSON(t *testing.T) {
	runScenarios(t, []scenario{
		{"lines", people, "", "{\"id\":1,\"name\":\"a\"}\r\n\n{\"NAME\":null,\"id\":2.0}", `1,"a" 2,null`},
		{"array", people, "", ` [ {"id":"1"} , {"id":2} ] `, `1,null 2,null`},
		{"empty array", people, "", `[]`, ``},
		{"white space", people, "", " \n", ``},
		{"byte order mark", people, "", "\ufeff{\"id\":1}", `1,null`},
		{"UTF-16", people, "", toUTF16(`{"name":"é😀"}`, false), `null,"é😀"`},
		{"named encoding", people, "encoding=latin1", "{\"name\":\"\xe9\"}", `null,"é"`},
		{"escapes", people, "", `{"name":"\ud83d\ude00\n\/"}`, `null,"😀\n/"`},
		{"delete", people, "", `{"id":1,"_deleted":true}{"id":2,"_deleted":false}`, `1,null(deleted) 2,null`},
		{"nested", "l LIST, p PAIR, j JSON", "", `{"l":[1,null],"p":{"f1":"x"},"j":{"a": [NaN, 1.50]}}`, `[1,null],{"f0":null,"f1":"x"},{"a":["NaN",1.50]}`},
		{"bare NaN", "x DOUBLE", "", `{"x":NaN}{"x":-Infinity}`, `"NaN" "-Infinity"`},
		{"unknown dropped", people, "ignore", `{"x":{"y":[1]},"id":1}`, `1,null`},

		{"fraction", people, "", "{\"id\":1}\n{\"id\":1.5}", `!line 2…"id"…1.5`},
		{"place in an array", people, "", `[{"id":1},{"id":"x"}]`, `!row 2…"id"…"x"`},
		{"place in a list", "l LIST", "", `{"l":[1,"x"]}`, `!"l"…element 2…"x"`},
		{"unknown", people, "", `{"nmae":1}`, `!line 1…"nmae"…id, name`},
		{"repeated", people, "", `{"id":1,"ID":2}`, `!"id" is given twice`},
		{"delete without a key", "id BIGINT", "", `{"id":1,"_deleted":true}`, `!primary key`},
		{"cut in a row", people, "", "{\"id\":1}\n{\"id\":", `!line 2…ends before`},
		{"cut in an array", people, "", `[{"id":1}`, `!ends before`},
		{"lone surrogate", people, "", `{"name":"\ud83d"}`, `!surrogate`},
		{"not UTF-8", people, "", "{\"name\":\"\xe9\"}", `!UTF-8…encoding=`},
		{"number as a date", "d DATE", "", `{"d":20260102}`, `!no unit`},
		{"too deep", "j JSON", "", `{"j":` + strings.Repeat("[", 200), `!128`},
		{"comment", people, "", "// exported\n{\"id\":1}", `!line 1…invalid JSON…// exported`},
		{"code fence", "", "", "```json\n[{\"id\":1}]\n```", `!line 1…invalid JSON`},
		{"dropped value is still checked", people, "ignore", `{"x":[1,,],"id":1}`, `!invalid JSON`},
	})
}

func TestSkipBadRows(t *testing.T) {
	for _, test := range []struct {
		name, body, rows string
		lines            []int64
	}{
		{"misfit", "{\"id\":1}\n{\"id\":\"x\"} {\"id\":3}\n", "1,null 3,null", []int64{2}},
		{"malformed lines", "{\"id\":\n{\"id\":2}\nnonsense {\"id\":9}\n{\"id\":4}\n{\"id", "2,null 4,null", []int64{1, 3, 5}},
		{"object over lines", "{\n\"id\":\n{\"id\":9}\n}\n{\"id\":2}", "2,null", []int64{1}},
		{"array", "[{\"id\":1},\n7,\n{\"x\":1},\n{\"id\":4}]", "1,null 4,null", []int64{2, 3}},
		{"CSV", "id,name\n1,a\nx,b\n3\n4,\"d\"\"e\"f\n5,\"two\nlines\"\n6,a,b\n", `1,"a" 5,"two\nlines"`, []int64{3, 4, 5, 8}},
	} {
		rows, result, err := readRows(strings.NewReader(test.body), newTable(people), Options{SkipBad: true})
		var lines []int64
		for _, rejection := range result.Rejected {
			lines = append(lines, rejection.Line)
		}
		if err != nil || rows != test.rows || !slices.Equal(lines, test.lines) || result.RejectedRows != int64(len(lines)) {
			t.Errorf("%s: got %s, %+v, %v; want %s without lines %v", test.name, rows, result, err, test.rows, test.lines)
		}
	}
}

func TestSkipBadStillRefuses(t *testing.T) {
	runScenarios(t, []scenario{
		{"malformed array", people, "skip", `[{"id":1},{"id":},{"id":3}]`, `!row 2`},
		{"malformed object over lines", people, "skip", "{\n\"name\" oops\n{\"id\":9}\n}", `!line 2`},
		{"stray quote", people, "skip", "id,name\n1,\"a\n2,b\n", `!line 2…never closed`},
		{"ambiguous date", "d DATE", "skip", "d\n03/04/2026\n", `!dates=`},
		{"unknown in a header", people, "skip", "id,x\n1,2\n", `!"x"`},
	})
}

func TestErrorsOfEmit(t *testing.T) {
	body, table := strings.Repeat("{\"id\":1}\n", 150), newTable(people)
	result, err := Read(strings.NewReader(body), table, Options{SkipBad: true}, func(Row) error { return fault.Bad(fault.StateNotNull, "no") })
	if err != nil || result.Rows != 0 || result.RejectedRows != 150 || len(result.Rejected) != maxRejections {
		t.Errorf("got %d rows, %d rejected and %d reported, %v", result.Rows, result.RejectedRows, len(result.Rejected), err)
	}
	broken := errors.New("the disk is gone")
	if _, err = Read(strings.NewReader(body), table, Options{SkipBad: true}, func(Row) error { return broken }); !errors.Is(err, broken) {
		t.Errorf("got %v, want the error of emit", err)
	}
}

func TestDefaultsAndGiven(t *testing.T) {
	table := newTable("id BIGINT, fixed BIGINT, counted BIGINT")
	table.Columns[1].DefaultField, table.Columns[2].Default = row.AppendInt(nil, 7), "nextval('s')"
	for _, body := range []string{`{"id":1,"fixed":null}`, "fixed,id\n,1", string(arrowStream(t, batchOf(t, `[{"id":1}]`, "id", "fixed")))} {
		options := Options{Partial: true, Default: func(int) ([]byte, error) { return row.AppendInt(nil, 9), nil }}
		var got string
		_, err := Read(strings.NewReader(body), table, options, func(r Row) error {
			got = fmt.Sprint(row.Split(nil, r.Fields), r.Given)
			return nil
		})
		if want := "[[1] [] [9]] [true true false]"; err != nil || got != want {
			t.Errorf("%q: got %s, %v; want %s", body, got, err, want)
		}
	}
	if rows, _, err := readRows(strings.NewReader(`{"counted":1}`), table, Options{}); rows != "null,7,1" {
		t.Errorf("got %s, %v", rows, err)
	}
}

func TestRowsAcrossTheWindow(t *testing.T) {
	for _, form := range []struct{ header, row string }{{"", "{\"id\":%d,\"name\":\"%s\\\"\"}\n"}, {"id,name\r\n", "%d,\"%s\"\"\"\r\n"}} {
		body, want := form.header, []string{}
		for id, size := range []int{parse.WindowBytes - 30, 1, 2, 3, 3 * parse.WindowBytes, 0, parse.WindowBytes} {
			name := strings.Repeat("é", size/2)
			body += fmt.Sprintf(form.row, id, name)
			want = append(want, fmt.Sprintf(`%d,"%s\""`, id, name))
		}
		rows, _, err := readRows(iotest.HalfReader(strings.NewReader(body)), newTable(people), Options{})
		if err != nil || rows != strings.Join(want, " ") {
			t.Errorf("%q: the rows differ: %v", form.row, err)
		}
	}
}

func TestRowTooLarge(t *testing.T) {
	for _, size := range []int{schema.MaxRowBytes + 1, parse.MaxRowText + 1} {
		huge := strings.Repeat("x", size)
		for _, body := range []string{`{"name":"` + huge + "\"}\n{\"id\":2}", "id,name\n0,a\n0,b\n1," + huge + "\n2,"} {
			_, err := Read(strings.NewReader(body), newTable(people), Options{}, discard)
			wantFault(t, err, fault.TooLarge, "16 MiB")
			rows, result, err := readRows(strings.NewReader(body), newTable(people), Options{SkipBad: true})
			if err != nil || result.RejectedRows != 1 || !strings.HasSuffix(rows, "2,null") {
				t.Errorf("got %s with %d rejected, %v", fault.Excerpt(rows), result.RejectedRows, err)
			}
		}
	}
}

func TestNoAllocationsPerRow(t *testing.T) {
	const rows = 5000
	table := newTable("id BIGINT, name VARCHAR, price MONEY, at TIMESTAMP, ok BOOLEAN, p PAIR")
	for _, body := range []string{
		strings.Repeat(`{"id":1,"name":"é\n","price":1.5,"at":"2026-01-02T03:04:05Z","ok":true,"p":{"f1":"x"}}`+"\n", rows),
		"id;name;price;at;ok;p\n" + strings.Repeat("1;\"\xe9\"\"\";1.234,5;25.03.2026 3:04 PM;yes;\"{\"\"f0\"\":1}\"\n", rows),
	} {
		allocations := testing.AllocsPerRun(3, func() {
			if result, err := Read(strings.NewReader(body), table, Options{}, discard); err != nil || result.Rows != rows {
				t.Fatal(result, err)
			}
		})
		if allocations > rows/3 {
			t.Errorf("%.0f allocations for %d rows of %.20q", allocations, rows, body)
		}
	}
}
