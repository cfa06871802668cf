package ingest

import (
	"bytes"
	"errors"
	"io"
	"mime/multipart"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"tarn/internal/base/fault"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pack(open func(io.Writer) io.WriteCloser, content string) string {
	var packed bytes.Buffer
	w := open(&packed)
	must(io.WriteString(w, content))
	must(0, w.Close())
	return packed.String()
}

func gzipped(content string) string {
	return pack(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }, content)
}

func zstandard(content string) string {
	return pack(func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w, zstd.WithWindowSize(1<<16))) }, content)
}

const multipartType = "multipart/form-data;boundary=edge"

// parts takes names and contents in turn.
func parts(files ...string) string {
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	must(0, w.SetBoundary("edge"))
	for ; len(files) > 0; files = files[2:] {
		must(io.WriteString(must(w.CreateFormFile("file", files[0])), files[1]))
	}
	must(0, w.Close())
	return body.String()
}

// everyFormat has the row id=1 in each format.
func everyFormat(t testing.TB) map[string]string {
	batch := batchOf(t, `[{"id":1}]`, "id")
	return map[string]string{
		"JSON": `{"id":1}`, "CSV": "id\n1\n", "Parquet": string(parquetOf(t, batch)),
		"Arrow stream": string(arrowStream(t, batch)), "Arrow file": string(arrowFileOf(t, batch)),
	}
}

func TestWrappers(t *testing.T) {
	var scenarios []scenario
	for name, body := range everyFormat(t) {
		for _, table := range []struct{ columns, prefix string }{{"id BIGINT", ""}, {"", "id BIGINT: "}} {
			scenarios = append(scenarios,
				scenario{name, table.columns, "type=application/x-www-form-urlencoded", body, table.prefix + "1"},
				scenario{name + " in gzip", table.columns, "", gzipped(body[:3]) + gzipped(body[3:]), table.prefix + "1"},
				scenario{name + " in zstd", table.columns, "", zstandard(body), table.prefix + "1"},
				scenario{name + " in parts", table.columns, "type=" + multipartType, gzipped(parts("a", body, "_SUCCESS", "", "b", zstandard(body))), table.prefix + "1 1"})
		}
	}
	runScenarios(t, scenarios)
}

func TestParts(t *testing.T) {
	const options = "type=" + multipartType
	integers := string(parquetOf(t, batchOf(t, `[{"a":1}]`, "a")))
	runScenarios(t, []scenario{
		{"columns are unified", "", options, parts("1", integers, "2", "A,b\n2.5,\n", "3", `{"b":true}`), `a DOUBLE, b BOOLEAN: 1,null 2.5,null null,true`},
		{"mixed without names", people, "type=multipart/mixed;boundary=e", "--e\r\n\r\nid\n1\r\n--e\r\nContent-Transfer-Encoding: base64\r\n\r\naWQKMgo=\r\n--e--", `1,null 2,null`},
		{"error names the file", people, options, parts("a.csv", "id\n1\n", "day=2/b.csv", "id\nx\n"), `!file "day=2/b.csv": line 2`},
		{"types clash", "", options, parts("1", integers, "2", `{"a":[1]}`), `!"a"…create the table`},
		{"CSV cannot be nested", "", options, parts("1", "a\nx\n", "2", `{"a":[1]}`), `!"a"…create the table`},
		{"another file takes the proof away", "", options, parts("1", "a\tb\n1.200\t0,5\n3\t1\n", "2", "a,b\n0.5,x\n"), `!"a"…"1.200"…decimal=`},
		{"form field", people, options, "--edge\r\nContent-Disposition: form-data; name=key\r\n\r\nid\r\n--edge--", `!"key" is not a file`},
		{"no boundary", people, "type=multipart/mixed", "x", `!boundary`},
		{"too many layers", people, "", gzipped(gzipped(gzipped(gzipped(gzipped("id\n1"))))), `!layers`},
	})
	_, result, err := readRows(strings.NewReader(parts("a", "id\n1\n", "b", "id\nx\n")), newTable(people), newOptions(t, options+" skip"))
	if err != nil || len(result.Rejected) != 1 || result.Rejected[0].File != "b" || result.Rejected[0].Line != 2 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestNoCutBodyLooksWhole(t *testing.T) {
	bodies := everyFormat(t)
	delete(bodies, "CSV")
	bodies["gzip"], bodies["zstd"] = gzipped("id\n1\n2\n"), zstandard("id\n1\n2\n")
	bodies["gzip around Arrow"] = gzipped(bodies["Arrow stream"])
	bodies[multipartType] = strings.TrimSpace(parts("a", "id\n1\n", "b", "id\n2\n"))
	for name, body := range bodies {
		for size := 1; size < len(body); size++ {
			_, err := Read(strings.NewReader(body[:size]), newTable(people), Options{ContentType: name}, discard)
			if kind, _ := fault.Classify(err); err == nil || kind != fault.Invalid {
				t.Errorf("%s cut to %d of %d bytes: %v", name, size, len(body), err)
			}
		}
	}
}

func TestFailureOfTheBodyComesFirst(t *testing.T) {
	broken := errors.New("the connection is gone")
	bodies := everyFormat(t)
	bodies["gzip"], bodies[multipartType] = gzipped("id\n1\n"), parts("a", "id\n1\n")
	for name, body := range bodies {
		failing := func() io.Reader {
			return io.MultiReader(strings.NewReader(body[:len(body)-3]), iotest.ErrReader(broken))
		}
		options := Options{ContentType: name, SkipBad: true}
		_, readErr := Read(failing(), newTable(people), options, discard)
		if _, inferErr := Infer(failing(), options); !errors.Is(readErr, broken) || !errors.Is(inferErr, broken) {
			t.Errorf("%s: got %v and %v", name, readErr, inferErr)
		}
	}
}

func TestMaxBytes(t *testing.T) {
	large := "id\n" + strings.Repeat("1\n", 5000)
	packed := string(parquetOf(t, batchOf(t, "["+strings.Repeat(`{"id":1},`, 5000)+"{}]", "id")))
	for name, body := range map[string]string{
		"plain": large, "gzip": gzipped(large), "zstd": zstandard(large), "Parquet": packed,
		multipartType: parts("a", gzipped(large[:3001]), "b", gzipped(large[:3001])),
	} {
		t.Run(name, func(t *testing.T) {
			options := Options{ContentType: name, MaxBytes: 5000, SkipBad: true}
			_, err := Read(strings.NewReader(body), newTable(people), options, discard)
			wantFault(t, err, fault.TooLarge, "5000")
			if name != "Parquet" {
				_, err = Infer(strings.NewReader(body), options)
				wantFault(t, err, fault.TooLarge, "5000")
			}
		})
	}
	if _, err := Read(strings.NewReader(large), newTable(people), Options{MaxBytes: int64(len(large))}, discard); err != nil {
		t.Errorf("a body of just the limit: %v", err)
	}
}
