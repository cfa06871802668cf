package delta

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/parquet-go/parquet-go"
)

// Another writer's checkpoint has other columns, orders, names and forms of lists.
func TestACheckpointIsReadByTheNamesOfItsFields(t *testing.T) {
	type (
		protocol struct {
			Bare     []string `parquet:"readerFeatures"`
			TwoLevel struct {
				Array []string `parquet:"array"`
			} `parquet:"writerFeatures"`
			Reader int64 `parquet:"minReaderVersion"`
		}
		entry struct {
			Key   string  `parquet:"k"`
			Value *string `parquet:"v"`
		}
		add struct {
			Other  []float64 `parquet:"stats_parsed"`
			Vector struct {
				Storage *string `parquet:"storageType"`
			} `parquet:"deletionVector"`
			Partition struct {
				Entries []entry `parquet:"entries"`
			} `parquet:"partitionValues"`
			Path *string `parquet:"path,dict"`
		}
		metadata struct {
			Schema      string  `parquet:"schemaString"`
			ListOfPairs []entry `parquet:"configuration,list"`
		}
		action struct {
			Metadata *metadata `parquet:"metaData"`
			Add      *add      `parquet:"add"`
			Protocol *protocol `parquet:"protocol"`
		}
	)
	both := action{Add: &add{Other: []float64{1, 2}, Path: new("a")}, Protocol: &protocol{Bare: []string{"x", "y"}, Reader: 3}}
	both.Add.Partition.Entries, both.Protocol.TwoLevel.Array = []entry{{"p", nil}, {"q", new("1")}}, []string{"z"}
	var content bytes.Buffer
	rows := []action{{}, both, {Add: &add{}}, {Add: &add{Path: new("b")}}}
	rows = append(rows, action{Metadata: &metadata{"s", []entry{{"k", new("v")}, {"l", nil}}}})
	check(t, parquet.Write(&content, rows, parquet.MaxRowsPerRowGroup(3)))

	got, err := decodeCheckpoint(content.Bytes())
	check(t, err)
	want := []Action{
		{Protocol: &Protocol{Reader: 3, ReaderFeatures: []string{"x", "y"}, WriterFeatures: []string{"z"}}},
		{Add: &Add{Path: "a", Partition: map[string]string{"p": "", "q": "1"}}},
		{Add: &Add{Path: "b"}},
		{Metadata: &Metadata{Schema: "s", Configuration: map[string]string{"k": "v", "l": ""}}},
	}
	if !reflect.DeepEqual(got, want) {
		text, _ := EncodeCommit(got)
		t.Errorf("got %s", text)
	}
}
