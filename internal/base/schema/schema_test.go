package schema

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

var point = Type{Kind: Struct, Fields: []Field{
	{`a "b"`, Type{Kind: Decimal, Precision: 9, Scale: 2}},
	{"c", MapOf(Type{Kind: Varchar}, ListOf(Type{Kind: TimestampTZ}))},
}}

func TestKindsAreStoredByName(t *testing.T) {
	for kind := Boolean; kind < KindCount; kind++ {
		var read Kind
		text, err := kind.MarshalText()
		if err != nil || read.UnmarshalText(text) != nil || read != kind {
			t.Errorf("kind %d is stored as %q and read as %d", kind, text, read)
		}
	}
	for _, unknown := range []string{"", "GEOMETRY"} {
		if new(Kind).UnmarshalText([]byte(unknown)) == nil {
			t.Errorf("%q is read as a kind", unknown)
		}
	}
}

func TestEveryKindHasAWholeRow(t *testing.T) {
	if KindCount != Map+1 {
		t.Fatalf("the table ends before kind %d, and the constants with %d", KindCount, Map)
	}
	for kind := Boolean; kind < KindCount; kind++ {
		traits := kind.Traits()
		if traits.Name == "" || traits.Family == 0 || traits.DuckDB == 0 || traits.Postgres == "" {
			t.Errorf("kind %d has the row %+v", kind, traits)
		}
		if kind == Decimal || kind.IsNested() {
			continue
		}
		if traits.Arrow == nil || traits.Parquet == nil {
			t.Fatalf("%s lacks a type for answers", kind)
		}
		width := 0
		if fixed, is := traits.Arrow.(arrow.FixedWidthDataType); is {
			width = (fixed.BitWidth() + 7) / 8
		}
		if traits.Width != width {
			t.Errorf("%s has the width %d, and its Arrow type %d", kind, traits.Width, width)
		}
		if traits.Delta == asText && width == 0 {
			t.Errorf("%s is bytes, which the lake would not convert to text", kind)
		}
	}
}

func TestIntegerWidths(t *testing.T) {
	var signed, unsigned []int
	for kind := Boolean; kind < KindCount; kind++ {
		if kind.IsUnsigned() {
			unsigned = append(unsigned, kind.Bits())
		} else if kind.IsInteger() {
			signed = append(signed, kind.Bits())
		}
	}
	if want := []int{8, 16, 32, 64, 128}; !slices.Equal(signed, want) || !slices.Equal(unsigned, want) {
		t.Errorf("signed %v, unsigned %v", signed, unsigned)
	}
}

func TestTypeIsSpelledInSQL(t *testing.T) {
	if got, want := point.String(), `STRUCT("a ""b""" DECIMAL(9,2), "c" MAP(VARCHAR, TIMESTAMPTZ[]))`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTypesDifferInAnyPart(t *testing.T) {
	renamed := Type{Kind: Struct, Fields: []Field{{"a", point.Fields[0].Type}, point.Fields[1]}}
	types := []Type{point, renamed, ListOf(point), ListOf(renamed), {Kind: Decimal, Precision: 9}, {Kind: Decimal, Precision: 8}, point.Fields[0].Type}
	for i, a := range types {
		for j, b := range types {
			if a.Equal(b) != (i == j) {
				t.Errorf("%s and %s: Equal is %v", a, b, a.Equal(b))
			}
		}
	}
}

func TestStructFieldsGetIDsOfTheirOwn(t *testing.T) {
	var table Table
	table.AddColumn(Column{Type: ListOf(Type{Kind: Struct, Fields: []Field{{"p", point}}})})
	table.AddColumn(Column{Type: Type{Kind: Date}})
	if table.Columns[0].ID != 1 || table.Columns[1].ID != 5 || table.LastColumn != 5 {
		t.Errorf("got %+v", table)
	}
}

func TestDefinitionIsReadBackIndexed(t *testing.T) {
	table := &Table{ID: 3, Name: "Places", Key: []int{1, 0}, Layout: 1, Former: [][]Column{{{ID: 1, Type: point}}}}
	table.AddColumn(Column{Name: "At", Type: point, Fill: []byte{1}})
	table.AddColumn(Column{Name: "ID", Type: Type{Kind: UUID}, NotNull: true, Default: "uuid()"})
	stored, err := json.Marshal(table.Indexed())
	read := new(Table)
	if err != nil || json.Unmarshal(stored, read) != nil || !reflect.DeepEqual(read, table) {
		t.Fatalf("%s is read as %+v", stored, read)
	}
	if !slices.Equal(read.KeyNames(), []string{"ID", "At"}) || len(read.ColumnsAt(0)) != 1 || len(read.ColumnsAt(1)) != 2 {
		t.Errorf("key %v, layouts %v and %v", read.KeyNames(), read.ColumnsAt(0), read.ColumnsAt(1))
	}
}

func TestNamesMatchWithoutRegardToCase(t *testing.T) {
	table := (&Table{Columns: []Column{{Name: "Id"}, {Name: "År"}, {Name: "éé"}, {Name: "ÉÉ"}}}).Indexed()
	for name, want := range map[string]int{"iD": 0, "åR": 1, "éé": 2, "ÉÉ": 3, "éÉ": -1, "i": -1} {
		if got, found := table.ColumnIndex([]byte(name)); found != (want >= 0) || found && got != want {
			t.Errorf("%s is column %d (%v), want %d", name, got, found, want)
		}
	}
}

func TestCatalogFindsTablesByNameAndID(t *testing.T) {
	years, users := &Table{ID: 9, Name: "År"}, &Table{ID: 2, Name: "Users"}
	catalog := NewCatalog(1, []*Table{years, users})
	if catalog.Table("USERS") != users || catalog.Find([]byte("år")) != years || catalog.Find([]byte("none")) != nil {
		t.Error("a name finds the wrong table")
	}
	if catalog.Table("år") != nil {
		t.Error("SQL folds ASCII letters only")
	}
	if position, found := catalog.Position(9); !found || position != 1 {
		t.Errorf("table 9 is at %d (%v)", position, found)
	}
	if _, found := catalog.Position(3); found {
		t.Error("table 3 is found")
	}
}
