package ingest

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"tarn/internal/base/fault"
	pt "tarn/internal/testkit/parquettest"
)

var durationList = pt.File{
	Column: pt.Group("x", pt.Required, pqschema.ConvertedTypes.List, pt.Int("element", pt.Repeated)),
	Leaves: []pt.Values{{Of: []int64{1, 2}, Defined: []int16{1, 1}, Repeated: []int16{0, 1}}},
	Arrow:  arrow.ListOf(arrow.FixedWidthTypes.Duration_s),
}

func TestParquetDurations(t *testing.T) {
	millis := pt.Durations(arrow.Millisecond, 90_000)
	otherShape := millis
	otherShape.Arrow = arrow.MapOf(millis.Arrow, millis.Arrow)
	seconds := pt.Durations(arrow.Second, 90).String()
	listInMillis, bare := durationList, millis
	listInMillis.Arrow, bare.Arrow = arrow.ListOf(millis.Arrow), nil
	several, lists := "type="+multipartType, parts("a", durationList.String(), "b", listInMillis.String())
	runScenarios(t, []scenario{
		{"two units into BIGINT", "x BIGINT", several, parts("a", millis.String(), "b", seconds),
			`!column "x"…ms in one file and s in another…INTERVAL`},
		{"one unit into BIGINT", "x BIGINT", several, parts("a", seconds, "b", seconds), `90 90`},
		{"two nested units into integers", "x LIST", several, lists, `!s in one file and ms in another`},
		{"two nested units into JSON", "x JSON", several, lists, `!s in one file and ms in another`},
		{"two nested units", "", several, lists, `x INTERVAL[]: ["00:00:01","00:00:02"] ["00:00:00.001","00:00:00.002"]`},
		{"beside bare integers", "", several, parts("a", bare.String(), "b", millis.String()), `x BIGINT: 90000 90000`},
		{"beside CSV", "", several, parts("a", millis.String(), "b", "x\n5\n"), `x BIGINT: 90000 5`},
		{"into INTERVAL", "x INTERVAL", "", millis.String(), `"00:01:30"`},
		{"new table", "", "", durationList.String(), `x INTERVAL[]: ["00:00:01","00:00:02"]`},
		{"two units", "", several, parts("a", millis.String(), "b", seconds),
			`x INTERVAL: "00:01:30" "00:01:30"`},
		{"into BIGINT", "x BIGINT", "", millis.String(), `90000`},
		{"into text", "x VARCHAR", "", millis.String(), `"90000"`},
		{"nested into JSON", "x JSON", "", durationList.String(), `[1,2]`},
		{"nested into integers", "x LIST", "", durationList.String(), `[1,2]`},
		{"damaged Arrow schema", "", "", millis.Edited("/////", "AAAAf"), `x BIGINT: 90000`},
		{"Arrow schema of other columns", "", "", otherShape.String(), `x BIGINT: 90000`},
		{"too long", "x INTERVAL", "", pt.Durations(arrow.Second, 1<<62).String(), `!out of range`},
	})
}

func TestParquetDurationAsNewKey(t *testing.T) {
	got, err := inferRows(t, pt.Durations(arrow.Second, 90).String(), Options{Key: []string{"X"}})
	if want := "x BIGINT: 90"; err != nil || got != want {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
}

func TestParquetRefusalsNameTheirCause(t *testing.T) {
	encrypted := func(options ...parquet.EncryptOption) string {
		file := pt.Durations(arrow.Second, 1)
		keys := parquet.NewFileEncryptionProperties("0123456789abcdef", options...)
		file.Options = append(file.Options, parquet.WithEncryptionProperties(keys))
		return file.String()
	}
	// The codec follows the column's path.
	lzo := pt.Durations(arrow.Second, 1).Edited("\x01x\x15\x00", "\x01x\x15\x06")
	for body, want := range map[string]string{
		encrypted(): "encrypted", encrypted(parquet.WithPlaintextFooter()): "encrypted", lzo: "compressed with LZO",
	} {
		_, err := Read(strings.NewReader(body), newTable("x BIGINT"), Options{}, discard)
		wantFault(t, err, fault.Invalid, want)
	}
	runScenarios(t, []scenario{{"a header with the same letters", "", "", "PARENT\n1\n", "PARENT BIGINT: 1"}})
}
