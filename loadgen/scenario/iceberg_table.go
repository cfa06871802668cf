package scenario

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	ice "github.com/apache/iceberg-go"

	"tarn/loadgen/kv"
)

// An icebergTable holds the first keys of kv. Each commit adds one manifest.
type icebergTable struct {
	name, path string
	files      int
	keys       int64
	manifests  []ice.ManifestFile
}

var icebergSchema = ice.NewSchema(0,
	ice.NestedField{ID: 1, Name: "id", Type: ice.PrimitiveTypes.Int64},
	ice.NestedField{ID: 2, Name: "name", Type: ice.PrimitiveTypes.String},
	ice.NestedField{ID: 3, Name: "amount", Type: ice.PrimitiveTypes.Int64},
	ice.NestedField{ID: 4, Name: "ts", Type: ice.PrimitiveTypes.Timestamp},
)

func newIcebergTable(t *trial, name string) (*icebergTable, error) {
	table := &icebergTable{name: name, path: t.tempPath(filepath.Join(filepath.Base(t.config.attachDir()), name))}
	return table, os.MkdirAll(filepath.Join(table.path, "metadata"), 0o700)
}

// append commits one file of new keys, and links to it, which are further files that take no disk.
func (i *icebergTable) append(rows int64, links int) error {
	version := int64(len(i.manifests) + 1)
	dir := filepath.Join(i.path, "data", fmt.Sprint(version))
	first := filepath.Join(dir, "0.parquet")
	if err := errors.Join(os.MkdirAll(dir, 0o700), kv.WriteParquet(first, kv.KeyRange(i.keys, i.keys+rows))); err != nil {
		return err
	}
	info, err := os.Stat(first)
	if err != nil {
		return err
	}
	var entries []ice.ManifestEntry
	for n := range links + 1 {
		path := filepath.Join(dir, fmt.Sprintf("%d.parquet", n))
		if n > 0 {
			if err := os.Link(first, path); err != nil {
				return err
			}
		}
		file, err := ice.NewDataFileBuilder(*ice.UnpartitionedSpec, ice.EntryContentData, path, ice.ParquetFile, nil, nil, nil, rows, info.Size())
		if err != nil {
			return err
		}
		entries = append(entries, ice.NewManifestEntry(ice.EntryStatusADDED, &version, &version, &version, file.Build()))
	}
	i.files, i.keys = i.files+len(entries), i.keys+rows
	return i.commit(version, entries)
}

func (i *icebergTable) commit(version int64, entries []ice.ManifestEntry) error {
	pathOf := func(form string) string { return filepath.Join(i.path, "metadata", fmt.Sprintf(form, version)) }
	manifestPath, listPath := pathOf("manifest-%d.avro"), pathOf("list-%d.avro")
	var manifest, list bytes.Buffer
	if _, err := ice.WriteManifest(manifestPath, &manifest, 2, *ice.UnpartitionedSpec, icebergSchema, version, entries); err != nil {
		return err
	}
	listed := ice.NewManifestFile(2, manifestPath, int64(manifest.Len()), 0, version).SequenceNum(version, version).AddedFiles(int32(len(entries)))
	i.manifests = append(i.manifests, listed.Build())
	if err := ice.WriteManifestList(2, &list, version, nil, &version, 0, i.manifests); err != nil {
		return err
	}
	type object = map[string]any
	metadata, err := json.Marshal(object{
		"format-version": 2, "table-uuid": "00000000-0000-4000-8000-000000000001", "location": i.path,
		"last-sequence-number": version, "last-updated-ms": version, "last-column-id": 4, "last-partition-id": 999,
		"schemas": []any{icebergSchema}, "current-schema-id": 0,
		"partition-specs": []any{ice.UnpartitionedSpec}, "default-spec-id": 0,
		"sort-orders": []object{{"order-id": 0, "fields": []any{}}}, "default-sort-order-id": 0,
		"properties": object{"schema.name-mapping.default": nameMapping()}, "current-snapshot-id": version,
		"snapshots": []object{{
			"snapshot-id": version, "sequence-number": version, "timestamp-ms": version,
			"manifest-list": listPath, "summary": object{"operation": "append"},
		}},
	})
	return errors.Join(err, os.WriteFile(manifestPath, manifest.Bytes(), 0o600), os.WriteFile(listPath, list.Bytes(), 0o600),
		os.WriteFile(pathOf("v%d.metadata.json"), metadata, 0o600))
}

// nameMapping is needed since kv's files have no field IDs.
func nameMapping() string {
	text, _ := json.Marshal(icebergSchema.NameMapping()) // It has only names and numbers.
	return string(text)
}

// grow appends until there are this many files, of ten rows each.
func (i *icebergTable) grow(files int) (err error) {
	const manifestFiles = 10_000
	for err == nil && i.files < files {
		err = i.append(10, min(manifestFiles, files-i.files)-1)
	}
	return err
}

// attach returns when the server has indexed the table.
func (i *icebergTable) attach(ctx context.Context, t *trial) error {
	body, err := json.Marshal(map[string]any{"path": i.path, "key": []string{"id"}})
	if err != nil {
		return err
	}
	if _, err := t.server.Post(ctx, "/attach/"+i.name, bytes.NewReader(body)); err != nil {
		return err
	}
	t.dropAfter(t.bench, i.name)
	return t.expectLoaded(ctx, i.name, i.keys-1)
}
