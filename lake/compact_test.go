package lake

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
)

func TestCompactionKeepsDeletionsMadeMeanwhile(t *testing.T) {
	lake, _ := openLake(t, vfs.NewMem(), root)
	table, rows := &Table{}, rowSet{}
	for first := range schema.RowID(mergeFiles) {
		if table.Compactable() != nil {
			t.Fatalf("%d files are compactable", first)
		}
		interleaved := randomRows(pairs, first+1, mergeFiles, 30)
		maps.Copy(rows, interleaved)
		table = table.Changed(1, writeRows(t, lake, pairs, interleaved), roaring64.New())
	}
	inputs := table.Compactable()
	rewritten, err := lake.Rewrite(t.Context(), pairs, inputs)
	check(t, err)

	// One input loses all its rows, the others some, and a new file arrives.
	ended := rows.remove(func(id schema.RowID) bool { return id%mergeFiles == 1 || id%7 == 0 })
	added := randomRows(pairs, 1000, 1, 3)
	maps.Copy(rows, added)
	table = table.Changed(2, writeRows(t, lake, pairs, added), ended).Compacted(inputs, rewritten)
	if len(table.Files) != 2 || table.Through != 2 {
		t.Errorf("%d files through commit %d", len(table.Files), table.Through)
	}
	expectRows(t, lake, pairs, table.Files, nil, rows)
}

func TestTombstonesAreMergedOnlyWithThoseOfTheirDay(t *testing.T) {
	lake, _ := openLake(t, vfs.NewMem(), root)
	table := &Table{}
	add := func(tombstones int64) {
		files, err := randomRows(pairs, schema.RowID(len(table.Files)+1), 1, 1).writeTo(lake.NewWriter(pairs, tombstones))
		check(t, err)
		table = table.Changed(1, files, roaring64.New())
	}
	add(0)
	add(3 * secondsPerDay)
	for second := range int64(mergeFiles) {
		add(secondsPerDay + 1 + second)
	}
	inputs := table.Compactable()
	rewritten, err := lake.Rewrite(t.Context(), pairs, inputs)
	check(t, err)
	if !slices.Equal(inputs, table.Files[2:]) || rewritten.files[0].Tombstones != secondsPerDay+mergeFiles {
		t.Errorf("merged %d files into %+v", len(inputs), rewritten.files[0].FileInfo)
	}
	if live := table.Live().ToArray(); !slices.Equal(live, []uint64{1}) {
		t.Errorf("live rows are %v", live)
	}
}

func TestCancelledRewriteLeavesNothing(t *testing.T) {
	lake, _ := openLake(t, vfs.NewMem(), root)
	files := writeRows(t, lake, pairs, randomRows(pairs, 1, 1, 10))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := lake.Rewrite(ctx, pairs, files); !errors.Is(err, context.Canceled) || len(listObjects(t, lake)) != 2 {
		t.Errorf("got %v, with objects %v", err, listObjects(t, lake))
	}
}

func TestEndlessUpsertsLevelOff(t *testing.T) {
	fs, random := vfs.NewMem(), rand.New(rand.NewPCG(1, 1))
	lake, _ := openLake(t, fs, root)
	table, rows := &Table{}, rowSet{}
	for round := range schema.Commit(80) {
		ended := rows.remove(func(schema.RowID) bool { return random.IntN(20) == 0 })
		added := randomRows(pairs, schema.RowID(round*100+1), 1, 40)
		maps.Copy(rows, added)
		table = table.Changed(round, writeRows(t, lake, pairs, added), ended)
		for inputs := table.Compactable(); inputs != nil; inputs = table.Compactable() {
			rewritten, err := lake.Rewrite(t.Context(), pairs, inputs)
			check(t, err)
			table = table.Compacted(inputs, rewritten)
			rewritten.Release()
		}
		check(t, lake.Install(manifestOf(pairs, table)))
		_, err := collect(lake)
		check(t, err)
		if round%5 == 0 {
			var manifest *Manifest
			lake, manifest = openLake(t, fs, root)
			table = manifest.Parts[0].Rows
		}
		expectRows(t, lake, pairs, table.Files, nil, rows)
		var stored int64
		for _, file := range table.Files {
			stored += file.Rows
		}
		if objects := len(listObjects(t, lake)); stored > 2*int64(len(rows)) || objects > 2+3*2*mergeFiles {
			t.Fatalf("round %d: %d live rows take %d rows in %d objects", round, len(rows), stored, objects)
		}
	}
}
