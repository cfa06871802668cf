package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// A loading is a body, and all else that its outcome depends on.
type loading struct {
	body    string
	table   *schema.Table
	options Options
}

// The sink refuses a row with the first of these as its id, and fails at one with the second.
const refusedID, failingID = 7777, 8888

func hasBadID(fields []byte) bool {
	id := row.At(fields, 0)
	return id != nil && (row.Int(id) == refusedID || row.Int(id) == failingID)
}

// outcome has a line for each row that the sink got, and for the result. One in four batches is not taken.
func (l loading) outcome(pieceBytes int) (lines []string, inColumns int) {
	var defaults, batches int64
	options := l.options
	options.PieceBytes = pieceBytes
	options.Default = func(int) ([]byte, error) {
		defaults++
		return row.AppendInt(nil, defaults), nil
	}
	emit := func(r Row) error {
		lines = append(lines, string(r.Fields)+fmt.Sprint(r.Deleted, r.Given))
		switch {
		case !hasBadID(r.Fields):
			return nil
		case row.Int(row.At(r.Fields, 0)) == refusedID:
			return fault.Bad(fault.StateNotNull, "the sink refuses it")
		}
		return errors.New("the sink fails")
	}
	options.Columns = func(batch column.Batch) (bool, error) {
		rows := make([][]byte, batch.Len())
		for slot := range rows {
			rows[slot] = batch.AppendRow(nil, slot)
		}
		if batches++; batches%4 == 0 || slices.ContainsFunc(rows, hasBadID) {
			return false, nil
		}
		for _, fields := range rows {
			must(0, emit(Row{Fields: fields}))
		}
		inColumns += len(rows)
		return true, nil
	}
	result, err := Read(iotest.HalfReader(strings.NewReader(l.body)), l.table, options, emit)
	return append(lines, fmt.Sprintf("%+v", result), fmt.Sprint(err)), inColumns
}

const onePiece = math.MaxInt

func (l loading) expectSameInPieces(t *testing.T, name string, sizes ...int) (want []string, inColumns int) {
	t.Helper()
	want, _ = l.outcome(onePiece)
	for _, size := range sizes {
		got, count := l.outcome(size)
		inColumns += count
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				t.Errorf("%s in pieces of %d, line %d:\ngot  %.2000q\nwant %.2000q", name, size, i, got[i], want[i])
				break
			}
		}
	}
	return want, inColumns
}

// A scribe writes rows that are mostly ordinary.
type scribe struct {
	*rand.Rand
	// One value or row in this many is odd.
	rarity int
}

func (s scribe) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

func (s scribe) mostly(usual string, odd ...string) string {
	if s.IntN(s.rarity) > 0 {
		return usual
	}
	return s.pick(odd...)
}

func (s scribe) id() string {
	return s.mostly(fmt.Sprint(s.IntN(2000)-500), "7777", "7777", s.mostly("7777", "8888"), "null", "1e2", "1.5", "x")
}

// lengthen puts text in the place of each "…" that is wider than a piece, and now and then than the window.
func (s scribe) lengthen(body, text string) string {
	for range 5 {
		body = strings.Replace(body, "…", strings.Repeat(text, (100<<s.IntN(11))/len(text)), 1)
	}
	return body
}

func (s scribe) csv(rows int) string {
	header := s.pick("id,note,price,day", "day,id,price,note", "note,day,price,id,_deleted", "id,note,price,day,serial",
		"note", "note,label")
	delimiter, end := s.pick(",", ",", ";", "\t"), s.pick("\n", "\n", "\r\n", "\r", "\r\r\n")
	// The conventions and the charset may show early, late or never.
	price := s.pick("12", "12.5", `"12,5"`, "1.234", `"1,234"`)
	day, note := s.pick("2026-01-02", "2026-01-02 03:04:05", "01/02/2026", "25/02/2026"), s.pick("a", "é", "\xe9", "\"a\nb\"", "")
	names := strings.Split(header, ",")
	lines := []string{s.mostly("", "Report"+end+end) + strings.Join(names, delimiter)}
	for range rows {
		var cells []string
		for _, name := range names {
			var cell string
			switch name {
			case "id", "serial":
				cell = s.id()
			case "price":
				cell = s.mostly(price, "", "-3", "NA", " 7 ", "0.25", "1.234", s.mostly("2.5", `"2,5"`), "NaN", "x")
			case "day":
				cell = s.mostly(day, "", "03/04/2026", "13/04/2026", s.mostly("2026-02-30", "04/13/2026"), "1700000000")
			case "_deleted":
				cell = s.mostly("", "true", "false")
			default:
				cell = s.mostly(note, "", `""`, `"a ""b"", c"`, `"Big" Joe`, `5" nail`, "Total", s.mostly("b", "ü", "\xfc", `"open`, `"a"b"`),
					"\"x\r\n1,a,12,2026-01-02\n2,b,12,2026-01-02\n\"", "\"\n\"\"\n\"", `"…"`)
			}
			cells = append(cells, cell)
		}
		line, gaps := strings.Join(cells, delimiter), strings.Repeat(delimiter, len(names)-1)
		lines = append(lines, s.mostly(line, "", gaps, "see below"+gaps, `""`+strings.ReplaceAll(gaps, delimiter, delimiter+`""`),
			strings.Join(names, delimiter), line+delimiter+"more", line+"\n"))
	}
	return strings.Join(lines, end) + s.pick(end, end, "", end+end)
}

func (s scribe) json(rows int) string {
	between, array := s.pick("\n", "\n", "\r\n", " ", ""), s.IntN(3) == 0
	if array {
		between = "," + between
	}
	comma := s.pick(",", ",", ", ", ",\n  ")
	objects := make([]string, rows)
	for i := range objects {
		members := []string{
			`"id":` + s.id(),
			`"note":` + s.mostly(`"a"`, `"é\u00e9\n"`, "null", `"{\"id\":1}"`, `"{}"`, "\"\xe9\"", "\"a\nb\"", `"open`, `"…"`),
			`"price":` + s.mostly("12.5", "-3", "NaN", `"1.5"`, "1e400", "[]"),
			s.mostly(`"day":"2026-01-02T03:04:05Z"`, `"day":1700000000`, `"DAY":"2026-01-02"`, `"id":1`, `"_deleted":true`,
				`"serial":5`, "\"other\":[\n{\"id\":1},\n{\"id\":2},\n{\"id\":3}\n]"),
		}
		if s.IntN(s.rarity) == 0 {
			slices.Reverse(members)
		}
		object := "{" + strings.Join(members, comma) + "}"
		objects[i] = s.mostly(object, "{}", "\n\n"+object, object+"\n", s.mostly("{}", object[:len(object)-1], object+",", "null", "]"))
	}
	if array {
		return "[" + strings.Join(objects, between) + s.pick("]", "\n]\n", ",]", "", "] {}")
	}
	return strings.Join(objects, between) + s.pick("\n", "")
}

func (s scribe) loading(t *testing.T) loading {
	settings := []string{
		s.pick("skip", "skip", "skip", ""), s.pick("ignore", ""),
		s.pick("", "", "", "", "", "decimal=comma", "dates=mdy", "null=12", "epoch=s", "omit=40,last"),
	}
	definition := "id BIGINT" + s.pick("", "", " KEY") + ", note VARCHAR, price " + s.pick("DOUBLE", "DOUBLE", "MONEY")
	l := loading{table: newTable(definition + ", day TIMESTAMP, serial INTEGER, label VARCHAR")}
	l.options = newOptions(t, strings.Join(settings, " "))
	l.options.Partial, l.options.TempDir = l.table.Keyed() && s.IntN(2) == 0, t.TempDir()
	if serial := &l.table.Columns[4]; s.IntN(5) == 0 {
		serial.Default = "nextval('s')"
	} else if s.IntN(2) == 0 {
		serial.Default, serial.DefaultField = "9", row.AppendInt(nil, 9)
	}
	if rows := 10 << s.IntN(10); s.IntN(5) < 3 {
		l.body = s.lengthen(s.csv(rows), "3,c,12,2026-01-02\n")
	} else {
		l.body = s.lengthen(s.json(rows), "{} ")
	}
	return l
}

func TestPiecesChangeNoOutcome(t *testing.T) {
	inColumns := 0
	for seed := range uint64(200) {
		s := scribe{Rand: rand.New(rand.NewPCG(seed, 0))}
		s.rarity = 4 << s.IntN(12)
		l := s.loading(t)
		_, count := l.expectSameInPieces(t, fmt.Sprint("seed ", seed), 1+len(l.body)/500+s.IntN(100), 2000+s.IntN(30_000))
		inColumns += count
	}
	if inColumns < 10_000 {
		t.Errorf("only %d rows came as columns", inColumns)
	}
}

func TestPiecesKeepWhatIsCarriedFromRowToRow(t *testing.T) {
	plain, other := newTable("id BIGINT, note VARCHAR, price DOUBLE"), newTable("id INTEGER, note VARCHAR, price DECIMAL")
	other.Columns[2].Type.Precision, other.Columns[2].Type.Scale = 18, 3
	filler := strings.Repeat("1,a,2\n", 30_000)
	for _, c := range []struct{ name, rows, want string }{
		{"totals", filler + ",a,0\n30000,,60000\n", `line 30003: column "id": "30000" is in what looks like a row of totals`},
		{"notes", filler + "30000,,60000\n,see below,\n", "omit=30002,30003 leaves the row out"},
		{"a late bad row", filler + "1,a\n", "line 30002: the row \"1,a\" has 2 fields"},
		{"a late proof", filler + "1,a,1.234\n" + filler + "1,a,\"2,5\"\n" + filler, "Rows:90002"},
		{"two conventions", filler + "1,a,2.5\n" + filler + "1,a,\"2,5\"\n", `line 60003: column "price": "2,5" is written for`},
		{"two charsets", filler + "1,\xe9,2\n" + filler + "1,é,2\n", "line 60003: \"1,é,2\" is UTF-8, but an earlier line is not"},
	} {
		for _, table := range []*schema.Table{plain, other} {
			l := loading{"id,note,price\n" + c.rows, table, Options{TempDir: t.TempDir()}}
			if lines, inColumns := l.expectSameInPieces(t, c.name, 5000); inColumns < 10_000 {
				t.Errorf("%s: only %d rows came as columns", c.name, inColumns)
			} else if end := strings.Join(lines[len(lines)-2:], " "); !strings.Contains(end, c.want) {
				t.Errorf("%s: got %s, want %s", c.name, end, c.want)
			}
		}
	}
}

func TestPiecesLeaveNoRepeatedHeaderUncounted(t *testing.T) {
	body := strings.Repeat("note,label\n"+strings.Repeat("a,b\n", 1000), 4)
	l := loading{body: body, table: newTable("id BIGINT, note VARCHAR, label VARCHAR")}
	if lines, _ := l.expectSameInPieces(t, "joined files", 700); !strings.Contains(lines[len(lines)-2], "as 3 rows do") {
		t.Errorf("got %s", lines[len(lines)-2])
	}
}

// takeColumns reads a body, and counts the rows that came as columns.
func takeColumns(t *testing.T, body io.Reader, table *schema.Table, options Options) (inColumns int64, _ Result, _ error) {
	options.Columns = func(batch column.Batch) (bool, error) {
		if batch.Size() > 2<<20 {
			t.Errorf("a batch has %d bytes", batch.Size())
		}
		inColumns += int64(batch.Len())
		return true, nil
	}
	result, err := Read(body, table, options, discard)
	return inColumns, result, err
}

func TestMostRowsOfALargeTextComeAsColumns(t *testing.T) {
	const rows = 20_000
	narrow, wide := newTable("id BIGINT, note VARCHAR"), newTable("id BIGINT, note VARCHAR"+numbered(", c%d HUGEINT", 100))
	huge := "1," + strings.Repeat("a", schema.MaxRowBytes) + "\n"
	for name, body := range map[string]string{
		"LF": "id,note\n" + numbered("%d,a\n", rows), "CRLF": "id,note\r\n" + numbered("%d,é\r\n", rows),
		"quoted lines": "id,note\n" + numbered("%d,\"a\nb\"\n", rows), "after a huge row": "id,note\n" + huge + numbered("%d,a\n", rows),
		"NDJSON": numbered("{\"id\":%d}\n", rows), "one line": "[" + numbered(`{"id":%d},`, rows) + "{}]",
		"indented": "[\n" + numbered("  {\n    \"id\": %d\n  },\n", rows) + "  {}\n]",
	} {
		for _, table := range []*schema.Table{narrow, wide} {
			if len(body) > len(huge) && table == wide {
				continue
			}
			inColumns, result, err := takeColumns(t, strings.NewReader(body), table, Options{PieceBytes: 8 << 10, SkipBad: true})
			if err != nil || result.Rows < rows || inColumns < rows/2 {
				t.Errorf("%s, %d columns: %d of %d rows came as columns (error %v)", name, len(table.Columns), inColumns, result.Rows, err)
			}
		}
	}
}

// stalledReader waits at the end of its text, as a slow sender does.
type stalledReader struct{ stalled, resumed *sync.WaitGroup }

func (s stalledReader) Read([]byte) (int, error) {
	s.stalled.Done()
	s.resumed.Wait()
	return 0, io.ErrUnexpectedEOF
}

func TestStalledLoadsHoldFewPiecesAndStopNoOther(t *testing.T) {
	const loads, rows = 40, 10_000
	table, options := newTable("id BIGINT, note VARCHAR"), Options{PieceBytes: 16 << 10}
	body := []byte("id,note\n" + numbered("%06d,a\n", rows))
	var stalled, resumed, ended sync.WaitGroup
	resumed.Add(1)
	for range loads {
		stalled.Add(1)
		ended.Go(func() {
			_, _, err := takeColumns(t, io.MultiReader(bytes.NewReader(body), stalledReader{&stalled, &resumed}), table, options)
			if err == nil || !strings.Contains(err.Error(), "cut short") {
				t.Errorf("got %v", err)
			}
		})
		stalled.Wait()
	}
	if inColumns, result, err := takeColumns(t, bytes.NewReader(body), table, options); err != nil || result.Rows != rows || inColumns > 0 {
		t.Errorf("beside them, %d of %d rows came as columns (error %v)", inColumns, result.Rows, err)
	}
	resumed.Done()
	ended.Wait()
	if inColumns, _, err := takeColumns(t, bytes.NewReader(body), table, options); err != nil || inColumns == 0 {
		t.Errorf("after them, %d rows came as columns (error %v)", inColumns, err)
	}
}
