package duck

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB) *Conn {
	db, err := Open(map[string]string{"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"})
	check(t, err)
	t.Cleanup(db.Close)
	conn, err := db.Connect()
	check(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// expectRoundTrip appends rows in chunks of at most capacity, and reads their types and values back.
func expectRoundTrip(t *testing.T, conn *Conn, columns []schema.Field, rows [][]byte, capacity int) {
	t.Helper()
	var definitions []string
	for _, column := range columns {
		definitions = append(definitions, column.Name+" "+column.Type.String())
	}
	check(t, conn.Exec(fmt.Sprintf("CREATE OR REPLACE TABLE t (%s, id BIGINT)", strings.Join(definitions, ", "))))
	appender, err := conn.AppendTo("main", "t")
	check(t, err)
	defer appender.Close()
	appender.capacity = min(appender.capacity, capacity)
	for id, fields := range rows {
		check(t, appender.Append(schema.RowID(id), fields))
	}
	check(t, appender.Finish())

	result, err := conn.Query(t.Context(), "FROM t", nil)
	check(t, err)
	defer result.Close()
	for i, column := range columns {
		if got := result.Columns[i].Type; !got.Equal(column.Type) {
			t.Errorf("%s is read as %s", column.Type, got)
		}
	}
	count := 0
	check(t, result.Each(func(got []byte) error {
		if want := row.AppendInt(slices.Clone(rows[count]), int64(count)); !bytes.Equal(got, want) {
			return fmt.Errorf("chunks of %d, row %d:\n got %.300x\nwant %.300x", capacity, count, got, want)
		}
		count++
		return nil
	}))
	if count != len(rows) {
		t.Errorf("chunks of %d: read %d rows of %d", capacity, count, len(rows))
	}
}

func TestEveryTypeSurvivesChunksOfAnySize(t *testing.T) {
	conn, columns := connect(t), rowtest.Fields(rowtest.Types()...)
	for seed, capacity := range []int{1, 7, 64, 65, 2048} {
		expectRoundTrip(t, conn, columns, rowtest.New(uint64(seed)).Rows(columns, 2*capacity+30), capacity)
	}
}

func TestListsMayBeLongerThanAChunk(t *testing.T) {
	text := rowtest.Of(schema.Varchar)
	element := rowtest.Struct(text, schema.ListOf(rowtest.Decimal(9, 2)), schema.MapOf(text, text))
	source := rowtest.New(1)
	var rows [][]byte
	for _, length := range []int{0, 10_000, 1, 3000, 2049, 20_000} {
		rows = append(rows, row.AppendBytes(nil, slices.Concat(source.Rows(rowtest.Fields(element), length)...)))
	}
	for _, capacity := range []int{1, 4} {
		expectRoundTrip(t, connect(t), rowtest.Fields(schema.ListOf(element)), rows, capacity)
	}
}
