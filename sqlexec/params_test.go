package sqlexec_test

import (
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
)

func TestAJSONParameterTakesTheTypeOfItsPlace(t *testing.T) {
	t.Parallel()
	server := tarntest.Start(t)
	server.SQL(`CREATE TABLE t AS SELECT 0.1::FLOAT AS f, 0.1::DOUBLE AS d, ['1e-7'::FLOAT] AS fs,
		[TIMESTAMPTZ '2026-01-02 03:04:05+01', NULL] AS times, ['a\x22\x5C,]'::BLOB] AS blobs`)
	const params = `{"v":0.1,"huge":1e300,"fs":[1e-7],` +
		`"times":["2026-01-02T03:04:05",null],"blobs":["a\\x22\\x5C,]"],"n":1,"struct":{"n":0.1}}`
	for condition := range strings.Lines(`f = $v
		f IN ($v, 7) AND f BETWEEN $v AND $v AND f < $huge
		f = $v AND d = $v
		f = $v AND $n + 1 = 2 AND d + $v = 0.2
		fs = $fs AND blobs = $blobs
		times = $times AND $n + 1 = 2
		(f, fs) = ($v, $fs::FLOAT[]) AND {a: blobs} = {a: CAST($blobs AS BLOB[])} AND ($fs::FLOAT[])[1] > 0
		(1, {n: f}) = (1, $struct::STRUCT(n FLOAT))
		len($times::TIMESTAMPTZ[]) = len($times)`) {
		body := `{"sql":"SELECT count(*) AS n FROM t WHERE ` + strings.TrimSpace(condition) + `","params":` + params + `}`
		if got := server.Do("POST", "/sql?tz=Europe/Oslo", body).Body; got != `[{"n":1}]` {
			t.Errorf("%s gave %s", strings.TrimSpace(condition), got)
		}
	}
	const deletion = `{"sql":"DELETE FROM t WHERE f = ? RETURNING d","params":[0.1]}`
	if got := server.Must("POST", "/sql", deletion).Body; got != `[{"d":0.1}]` {
		t.Errorf("the DELETE gave %s", got)
	}
}
