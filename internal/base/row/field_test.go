package row_test

import (
	"bytes"
	"math/big"
	"reflect"
	"testing"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

func TestFieldsOfEveryLengthAreSplitAgain(t *testing.T) {
	values := [][]byte{nil, {}}
	for _, length := range []int{1, 126, 127, 128, 16_382, 16_383, 16_384, 1 << 21} {
		values = append(values, bytes.Repeat([]byte{1, 2, 3}, length)[:length])
	}
	var whole, begun []byte
	for _, value := range values {
		if whole = row.AppendValue(whole, value); value == nil {
			begun = row.AppendNull(begun)
			continue
		}
		var start int
		begun, start = row.Begin(begun)
		begun = row.End(append(begun, value...), start)
	}
	if !bytes.Equal(whole, begun) {
		t.Error("Begin and End give other bytes than AppendValue")
	}
	if !reflect.DeepEqual(row.Split(nil, whole), values) || !bytes.Equal(row.At(whole, 4), values[4]) {
		t.Error("the values are not read back")
	}
}

func TestIntegersTakeTheirShortestForm(t *testing.T) {
	for power := range uint(128) {
		for _, offset := range []int64{-1, 0, 1} {
			for _, sign := range []int64{1, -1} {
				number := new(big.Int).Lsh(big.NewInt(sign), power)
				if number.Add(number, big.NewInt(offset)); new(big.Int).Not(number).BitLen() > 127 && sign < 0 {
					continue
				}
				expectInteger(t, number)
			}
		}
	}
}

func expectInteger(t *testing.T, number *big.Int) {
	t.Helper()
	field := row.AppendBig(nil, number)
	value, magnitude := row.At(field, 0), number
	if number.Sign() < 0 {
		magnitude = new(big.Int).Not(number)
	}
	if row.Big(value).Cmp(number) != 0 || len(value) != magnitude.BitLen()/8+1 || row.FitsInt64(value) != number.IsInt64() {
		t.Fatalf("%v is %x", number, value)
	}
	if number.IsInt64() && (row.Int(value) != number.Int64() || !bytes.Equal(field, row.AppendInt(nil, number.Int64()))) {
		t.Fatalf("%v differs as an int64", number)
	}
	if high, low := row.Int128(value); len(value) <= 16 && !bytes.Equal(field, row.AppendInt128(nil, high, low)) {
		t.Fatalf("%v differs as 128 bits", number)
	}
}

func parse(t *testing.T, typ schema.Type, text string) []byte {
	t.Helper()
	field, err := row.ParseText(nil, &typ, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return field
}

func TestWideningKeepsTheValue(t *testing.T) {
	of := rowtest.Of
	for _, c := range []struct {
		from, to schema.Type
		text     string
	}{
		{of(schema.TinyInt), of(schema.HugeInt), "-128"},
		{of(schema.UBigInt), rowtest.Decimal(38, 18), "18446744073709551615"},
		{rowtest.Decimal(4, 1), rowtest.Decimal(30, 25), "-999.9"},
		{of(schema.Float), of(schema.Double), "0.375"},
		{of(schema.Integer), of(schema.Double), "-2147483648"},
		{of(schema.UBigInt), of(schema.Double), "9223372036854775808"},
		{of(schema.SmallInt), of(schema.Float), "32767"},
		{of(schema.Date), of(schema.Timestamp), "1969-12-31"},
		{of(schema.Date), of(schema.Timestamp), "-infinity"},
		{of(schema.Date), of(schema.TimestampTZ), "2026-01-02"},
	} {
		got := row.AppendWidened(nil, &c.from, &c.to, row.At(parse(t, c.from, c.text), 0))
		if want := parse(t, c.to, c.text); !bytes.Equal(got, want) {
			t.Errorf("%s from %s to %s is %x, want %x", c.text, c.from, c.to, got, want)
		}
	}
}

func TestOldRowIsUpgraded(t *testing.T) {
	number := rowtest.Of(schema.Integer)
	old := rowtest.Table(1, number, number, number, number, number)
	table := &schema.Table{Layout: 1, Former: [][]schema.Column{old.Columns}, LastColumn: old.LastColumn}
	table.Columns = []schema.Column{old.Columns[1], {ID: old.Columns[3].ID, Type: rowtest.Decimal(12, 1)}}
	table.AddColumn(schema.Column{Type: number, Fill: row.AppendInt(nil, 9)})
	table.AddColumn(schema.Column{Type: number})

	stored := row.AppendStored(nil, 0, []byte{2, 1, 0, 2, 3, 2, 4, 2, 5})
	want := []byte{0, 2, 40, 2, 9, 0}
	if got := row.Fields(table, stored); !bytes.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := row.Fields(table, row.AppendStored(nil, 1, want)); !bytes.Equal(got, want) {
		t.Errorf("a current row became %v", got)
	}
}
