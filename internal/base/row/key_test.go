package row_test

import (
	"bytes"
	"cmp"
	"math"
	"strings"
	"testing"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

// compareValues is SQL's order.
func compareValues(kind schema.Kind, a, b []byte) int {
	switch {
	case kind.StoredAsInteger():
		return row.Big(a).Cmp(row.Big(b))
	case kind != schema.Float && kind != schema.Double:
		return bytes.Compare(a, b)
	case math.IsNaN(row.Float(a)), math.IsNaN(row.Float(b)):
		return -cmp.Compare(row.Float(a), row.Float(b))
	}
	return cmp.Compare(row.Float(a), row.Float(b))
}

func TestKeysCompareAsTheirValuesAndNoneIsAPrefix(t *testing.T) {
	source := rowtest.New(1)
	for _, typ := range rowtest.Scalars() {
		if !typ.Kind.CanBeKey() {
			continue
		}
		for range 2000 {
			a, b := source.Value(typ), source.Value(typ)
			keyA, keyB := row.AppendKeyPart(nil, typ.Kind, a), row.AppendKeyPart(nil, typ.Kind, b)
			order := compareValues(typ.Kind, a, b)
			if bytes.Compare(keyA, keyB) != order || order != 0 && bytes.HasPrefix(keyA, keyB) {
				t.Fatalf("%s: values %x and %x have keys %x and %x", typ, a, b, keyA, keyB)
			}
		}
	}
}

func TestWideningAKeyColumnKeepsItsKeys(t *testing.T) {
	narrow := row.AppendKeyPart(nil, schema.Float, row.At(row.AppendFloat(nil, -1.5), 0))
	if wide := row.AppendKeyPart(nil, schema.Double, row.At(row.AppendDouble(nil, -1.5), 0)); !bytes.Equal(narrow, wide) {
		t.Errorf("%x became %x", narrow, wide)
	}
}

func TestCompositeKey(t *testing.T) {
	table := rowtest.Table(1, rowtest.Of(schema.Varchar), rowtest.Of(schema.Date), rowtest.Of(schema.BigInt))
	table.Key = []int{2, 0}
	fields := func(text string) []byte { return row.AppendInt(row.AppendNull(row.AppendBytes(nil, text)), -256) }
	if key, err := row.AppendKey(nil, table, fields("a\x00")); err != nil || string(key) != "\x7e\xff\x00a\x00\xff\x00\x01" {
		t.Errorf("got %x, %v", key, err)
	}
	if _, err := row.AppendKey(nil, table, fields(strings.Repeat("x", schema.MaxKeyBytes-2))); err != nil {
		t.Errorf("a key at the limit: %v", err)
	}
	for state, refused := range map[string][]byte{
		fault.StateLimit:   fields(strings.Repeat("x", schema.MaxKeyBytes-1)),
		fault.StateNotNull: row.AppendInt([]byte{0, 0}, 1),
	} {
		_, err := row.AppendKey(nil, table, refused)
		if _, got := fault.Classify(err); got != state || !strings.Contains(err.Error(), `"f0"`) {
			t.Errorf("want %s, got %v", state, err)
		}
	}
}
