package lake

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/durable"
	"tarn/lake/delta"
)

const (
	smallRoot = `{"database":"0198c0de-0000-7000-8000-000000000001","commit":7,"tables":["tables/1/p.json"],` +
		`"views":[{"name":"v","query":"FROM t"}],"log_position":0}`
	smallPart = `{"definition":{"id":1,"name":"t","columns":[{"id":1,"name":"a","type":{"kind":"BIGINT"}}],"key":[0]},` +
		`"version":7,"producers":{"p":1},"through":7,"files":[{"name":"tables/1/f","rows":4,"bytes":9,` +
		`"deletion_vector":{"name":"tables/1/d.bin","offset":1,"bytes":999}}]}`
)

// bitmapBody is what lies between a stored bitmap's length and its checksum.
func bitmapBody(t testing.TB, values ...uint64) []byte {
	data, err := delta.AppendBitmap(nil, roaring64.BitmapOf(values...))
	check(t, err)
	return data[4 : len(data)-4]
}

// lakeOf gives each content a right checksum, so that it reaches the parser behind.
func lakeOf(t testing.TB, rootBody, partBody string, ids, deleted []byte) vfs.FS {
	fs := vfs.NewMem()
	lake, _ := openLake(t, fs, root)
	check(t, lake.putJSON(manifestName(1), []byte(rootBody)))
	check(t, lake.putJSON("tables/1/p.json", []byte(partBody)))
	for name, body := range map[string][]byte{"tables/1/f.ids": ids, "tables/1/d.bin": deleted} {
		data := append(binary.BigEndian.AppendUint32([]byte{bitmapFileVersion}, uint32(len(body))), body...)
		check(t, lake.put(name, binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(body))))
	}
	return fs
}

func TestAPartThatMakesNoSenseIsDamage(t *testing.T) {
	ids := bitmapBody(t, 5, 6, 7, 9)
	for name, fs := range map[string]vfs.FS{
		"no definition":                 lakeOf(t, smallRoot, `{}`, ids, bitmapBody(t, 0)),
		"a column without a type":       lakeOf(t, smallRoot, strings.Replace(smallPart, "kind", "kin", 1), ids, bitmapBody(t, 0)),
		"a key beyond the columns":      lakeOf(t, smallRoot, strings.Replace(smallPart, `"key":[0]`, `"key":[1]`, 1), ids, bitmapBody(t, 0)),
		"a deletion after the last row": lakeOf(t, smallRoot, smallPart, ids, bitmapBody(t, 5)),
	} {
		if _, _, err := tryOpen(fs, root); !errors.Is(err, durable.ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// What opens has live rows that follow from its bitmaps, and is the same once it has been stored again.
func FuzzManifest(f *testing.F) {
	f.Add(smallRoot, smallPart, bitmapBody(f, 5, 6, 7, 1<<40), bitmapBody(f, 0, 3))
	f.Add(smallRoot, `{"definition":{"id":1},"attached":{"delta_version":1,"files":[{"path":"a","rows":2}]}}`, []byte{}, []byte{})
	f.Fuzz(func(t *testing.T, rootBody, partBody string, ids, deleted []byte) {
		fs := lakeOf(t, rootBody, partBody, ids, deleted)
		lake, manifest, err := tryOpen(fs, root)
		if err != nil {
			return
		}
		describe := func(manifest *Manifest) (text string) {
			for _, part := range manifest.Parts {
				stored, err := json.Marshal([]any{manifest, part, part.Marks.All(), part.Rows.Attached})
				check(t, err)
				text += string(stored)
				for _, file := range part.Rows.Files {
					text += fmt.Sprint(file.FileInfo, file.live)
					if place := file.vector.Load(); place != nil && file.Rows > 0 {
						positions, err := lake.readBitmap(place.Name, place.Offset, place.Bytes)
						if check(t, err); !positions.Equals(file.deletedPositions()) {
							t.Fatalf("the vector has %v, and the file lacks %v", positions, file.deletedPositions())
						}
					}
				}
			}
			return text
		}
		manifest.LogPosition, lake.parts = nil, nil
		want := describe(manifest)
		check(t, lake.Install(manifest))
		if _, again := openLake(t, fs, root); describe(again) != want {
			t.Fatalf("got  %s\nwant %s", describe(again), want)
		}
	})
}
