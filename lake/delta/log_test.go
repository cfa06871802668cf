package delta

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// wholeCommit sets every field that a checkpoint holds. Its inline vector has rows 3 and 4.
const wholeCommit = `{"commitInfo":{"operation":"MERGE","timestamp":"odd","more":[1e999]}}
{"protocol":{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":["columnMapping"],"writerFeatures":["columnMapping","x"]}}
{"metaData":{"id":"i","name":"n","format":{"provider":"parquet","options":{"o":"1"}},"partitionColumns":["a","b"],` +
	`"schemaString":"{\"type\":\"struct\",\"fields\":[{\"name\":\"a\",\"type\":\"decimal(9,2)\"},{\"name\":\"b\",\"type\":` +
	`{\"type\":\"map\",\"keyType\":\"string\",\"valueType\":{\"type\":\"array\",\"elementType\":\"long\"}}}]}",` +
	`"configuration":{"k":"v","empty":""}}}
{"add":{"path":"a%20b","partitionValues":{"a":"1","b":null},"size":5000000000,"modificationTime":-1,"dataChange":true,` +
	`"stats":"{}","defaultRowCommitVersion":4,"deletionVector":` +
	`{"storageType":"u","pathOrInlineDv":"ab0123456789abcdefghij","offset":1,"sizeInBytes":2,"cardinality":3}}}
{"add":{"path":"c","deletionVector":{"storageType":"i",` +
	`"pathOrInlineDv":"^Bg9^0rr910000000000iXQKl0rr91000315c8Xg0@@D7","sizeInBytes":36,"cardinality":2}}}
{"remove":{"path":"a%20b","deletionTimestamp":9,"dataChange":true,"deletionVector":` +
	`{"storageType":"p","pathOrInlineDv":"file:/d","offset":7,"sizeInBytes":2,"cardinality":1}}}
{"txn":{"appId":"unknown actions are ignored"}}
`

func only(content []byte) Reader { return func(string) ([]byte, error) { return content, nil } }

func snapshotOf(name string, content []byte) (*Snapshot, error) {
	actions, err := only(content).Actions(name)
	snapshot := NewSnapshot()
	snapshot.Apply(actions)
	return snapshot, err
}

// describe makes no difference between an empty list or map and none.
func describe(t testing.TB, snapshot *Snapshot) string {
	text, err := json.Marshal(snapshot)
	check(t, err)
	return strings.NewReplacer(":[]", ":null", ":{}", ":null").Replace(string(text))
}

// expectRoundTrips writes a snapshot as a checkpoint and as a commit, and reads each back.
func expectRoundTrips(t *testing.T, snapshot *Snapshot, names ...string) {
	t.Helper()
	for _, name := range names {
		content, err := snapshot.EncodeCheckpoint()
		if name == CommitName(0) {
			content, err = EncodeCommit(snapshot.actions())
		}
		check(t, err)
		again, err := snapshotOf(name, content)
		if check(t, err); describe(t, again) != describe(t, snapshot) {
			t.Fatalf("%s has\n%s, not\n%s", name, describe(t, again), describe(t, snapshot))
		}
	}
}

func expectAllSet(t *testing.T, value reflect.Value, path string) {
	if value.IsZero() {
		t.Errorf("%s is not set, so its round trip is not tested", path)
	} else if value = reflect.Indirect(value); value.Kind() == reflect.Struct {
		for field, inner := range value.Fields() {
			expectAllSet(t, inner, path+"."+field.Name)
		}
	}
}

func TestACheckpointKeepsEveryField(t *testing.T) {
	snapshot, err := snapshotOf(CommitName(0), []byte(wholeCommit))
	check(t, err)
	for _, action := range []any{snapshot.Protocol, snapshot.Metadata, snapshot.Files["a b"], snapshot.actions()[4].Remove} {
		expectAllSet(t, reflect.ValueOf(action), fmt.Sprintf("%T", action))
	}
	expectRoundTrips(t, snapshot, CheckpointName(0), CommitName(0))
	if got := string(snapshot.LastCheckpoint(8)); got != `{"version":8,"size":5,"numOfAddFiles":2}`+"\n" {
		t.Errorf("%s has %s", LastCheckpointName, got)
	}
}

func TestAReplayStartsWhereTheCommitsAreWhole(t *testing.T) {
	const partOfTwo = "00000000000000000009.checkpoint.0000000001.0000000002.parquet"
	names := []string{LastCheckpointName, partOfTwo, CheckpointName(2), CheckpointName(4), CheckpointName(6)}
	for _, c := range []struct{ firstCommit, limit, want int64 }{
		{0, 10, -1}, {0, 9, 2}, {1, 99, 2}, {3, 99, 2}, {4, 99, 4}, {0, 5, 4}, {0, 1, 6}, {7, 99, 6},
	} {
		all := slices.Clone(names)
		for version := c.firstCommit; version <= 9; version++ {
			all = append(all, CommitName(version))
		}
		log := List(all)
		commits, err := log.CommitsAfter(log.Oldest(c.limit).Version)
		if err != nil || int64(len(commits)) != 9-c.want || log.Newest().Version != 6 {
			t.Errorf("%+v: got %v, %v", c, commits, err)
		}
	}
}

func TestSchemasThatMakeNoTableAreRefused(t *testing.T) {
	column := func(kind string) string { return `{"type":"struct","fields":[{"name":"a","type":` + kind + `}]}` }
	for text, want := range map[string]string{
		column(`"decimal(39,0)"`):               `"decimal(39,0)" is not supported`,
		column(`"decimal(2,3)"`):                `"decimal(2,3)" is not supported`,
		column(`"decimal(0,0)"`):                `"decimal(0,0)" is not supported`,
		`{"type":"array","elementType":"long"}`: "not a struct",
		column(strings.Repeat(`{"type":"array","elementType":`, 9000) + `"long"` + strings.Repeat("}", 9000)): "nested more than",
	} {
		snapshot := Snapshot{Protocol: &Protocol{}, Metadata: &Metadata{Format: Format{Provider: "parquet"}, Schema: text}}
		if _, _, err := snapshot.Columns(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v", text, err)
		}
	}
}

// expectUsable reads the schema and the deletion vectors, which may be refused but must otherwise add up.
func expectUsable(t *testing.T, snapshot *Snapshot) {
	if columns, origins, err := snapshot.Columns(); err == nil && len(columns) != len(origins) {
		t.Fatalf("%d columns have %d origins", len(columns), len(origins))
	}
	for _, add := range snapshot.Files {
		if add.Vector == nil {
			continue
		}
		if path, err := add.Vector.Path(); err != nil || path != "" {
			continue
		}
		if positions, err := add.Vector.Read(nil); err == nil {
			stored, err := AppendBitmap(nil, positions)
			check(t, err)
			file := Vector{Size: int32(len(stored) - frameBytes), Cardinality: add.Vector.Cardinality}
			if again, err := file.Read(strings.NewReader(string(stored))); err != nil || !again.Equals(positions) {
				t.Fatalf("the vector %+v is not read back from a file: %v", add.Vector, err)
			}
		}
	}
}

// FuzzCommit covers schemas and deletion vectors too.
func FuzzCommit(f *testing.F) {
	f.Add([]byte(wholeCommit))
	f.Add([]byte(strings.Replace(wholeCommit, `"k":"v"`, `"`+MappingMode+`":"id"`, 1)))
	f.Fuzz(func(t *testing.T, content []byte) {
		if snapshot, err := snapshotOf(CommitName(0), content); err == nil && snapshot.Check() == nil {
			expectUsable(t, snapshot)
			expectRoundTrips(t, snapshot, CheckpointName(0), CommitName(0))
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	snapshot, err := snapshotOf(CommitName(0), []byte(wholeCommit))
	check(f, err)
	content, err := snapshot.EncodeCheckpoint()
	check(f, err)
	f.Add(content)
	f.Fuzz(func(t *testing.T, content []byte) {
		if snapshot, err := snapshotOf(CheckpointName(0), content); err == nil && snapshot.Check() == nil {
			expectUsable(t, snapshot)
			expectRoundTrips(t, snapshot, CheckpointName(0))
		}
	})
}
