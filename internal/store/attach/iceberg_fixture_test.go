package attach_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	ice "github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// icebergWriter writes a table with iceberg-go. It starts with the columns id, part and v.
type icebergWriter struct {
	*table.Table
	t        testing.TB
	versions int
}

func (w *icebergWriter) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// newIceberg makes the table warehouse/db/t.
func newIceberg(t testing.TB, warehouse string, version int, partitionBy ice.Transform) *icebergWriter {
	w := &icebergWriter{t: t}
	spec := ice.NewPartitionSpec()
	if partitionBy != nil {
		spec = ice.NewPartitionSpec(ice.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "by_part", Transform: partitionBy})
	}
	metadata, err := table.NewMetadata(ice.NewSchema(0,
		ice.NestedField{ID: 1, Name: "id", Type: ice.PrimitiveTypes.Int32},
		ice.NestedField{ID: 2, Name: "part", Type: ice.PrimitiveTypes.String},
		ice.NestedField{ID: 3, Name: "v", Type: ice.PrimitiveTypes.Int64},
	), &spec, table.UnsortedSortOrder, "file://"+warehouse+"/db/t", ice.Properties{"format-version": strconv.Itoa(version), "write.delete.mode": "merge-on-read"})
	w.check(err)
	w.publish(metadata)
	return w
}

func (w *icebergWriter) publish(metadata table.Metadata) {
	content, err := json.Marshal(metadata)
	w.check(err)
	w.versions++
	path := fmt.Sprintf("%s/metadata/v%d.metadata.json", strings.TrimPrefix(metadata.Location(), "file://"), w.versions)
	w.check(os.MkdirAll(filepath.Dir(path), 0o750))
	w.check(os.WriteFile(path, content, 0o600))
	w.Table = table.New([]string{"db", "t"}, metadata, path, iceio.LoadFSFunc(nil, path), w)
}

// LoadTable and CommitTable make the writer its table's catalog.
func (w *icebergWriter) LoadTable(context.Context, table.Identifier) (*table.Table, error) {
	return w.Table, nil
}

func (w *icebergWriter) CommitTable(_ context.Context, _ table.Identifier, _ []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	metadata, err := table.UpdateTableMetadata(w.Metadata(), updates, w.MetadataLocation())
	w.check(err)
	w.publish(metadata)
	return metadata, w.MetadataLocation(), nil
}

func (w *icebergWriter) commit(change func(ctx context.Context, tx *table.Transaction) error) {
	w.t.Helper()
	tx := w.NewTransaction()
	w.check(change(w.t.Context(), tx))
	_, err := tx.Commit(w.t.Context())
	w.check(err)
}

// batch takes rows in JSON, of these columns or else of all.
func (w *icebergWriter) batch(rows string, columns ...string) arrow.RecordBatch {
	w.t.Helper()
	chosen, err := w.Schema(), error(nil)
	if columns != nil {
		chosen, err = chosen.Select(true, columns...)
		w.check(err)
	}
	converted, err := table.SchemaToArrowSchema(chosen, nil, true, false)
	w.check(err)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, converted, strings.NewReader(rows))
	w.check(err)
	return batch
}

func (w *icebergWriter) append(rows string) {
	w.t.Helper()
	batch := w.batch(rows)
	w.commit(func(ctx context.Context, tx *table.Transaction) error {
		return tx.AppendTable(ctx, array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch}), 1000, nil)
	})
}

// deleteWhere writes position deletes in version 2, and deletion vectors in version 3.
func (w *icebergWriter) deleteWhere(filter ice.BooleanExpression) {
	w.t.Helper()
	w.commit(func(ctx context.Context, tx *table.Transaction) error { return tx.Delete(ctx, filter, nil) })
}

func (w *icebergWriter) equalityDeletes(rows string, ids []int, columns ...string) []ice.DataFile {
	w.t.Helper()
	batch := w.batch(rows, columns...)
	files, err := w.NewTransaction().WriteEqualityDeletes(w.t.Context(), ids, func(yield func(arrow.RecordBatch, error) bool) { yield(batch, nil) })
	w.check(err)
	return files
}

func (w *icebergWriter) change(added, deletes []ice.DataFile) {
	w.t.Helper()
	w.commit(func(ctx context.Context, tx *table.Transaction) error {
		return tx.NewRowDelta(nil).AddRows(added...).AddDeletes(deletes...).Commit(ctx)
	})
}

func (w *icebergWriter) dataFiles(rows string) (files []ice.DataFile) {
	w.t.Helper()
	batch := w.batch(rows)
	for file, err := range table.WriteRecords(w.t.Context(), w.Table, batch.Schema(), func(yield func(arrow.RecordBatch, error) bool) { yield(batch, nil) }) {
		w.check(err)
		files = append(files, file)
	}
	return files
}

// describe tells the table of a file that it has not written, and that need not exist.
func (w *icebergWriter) describe(path string, format ice.FileFormat, partition map[int]any, rows int64) []ice.DataFile {
	w.t.Helper()
	builder, err := ice.NewDataFileBuilder(w.Spec(), ice.EntryContentData, path, format, partition, nil, nil, rows, 1)
	w.check(err)
	return []ice.DataFile{builder.Build()}
}

func (w *icebergWriter) alter(change func(*table.UpdateSchema)) {
	w.t.Helper()
	w.commit(func(_ context.Context, tx *table.Transaction) error {
		update := tx.UpdateSchema(true, true)
		change(update)
		return update.Commit()
	})
}

func (w *icebergWriter) mapNames(mapping string) {
	w.commit(func(_ context.Context, tx *table.Transaction) error {
		return tx.SetProperties(ice.Properties{table.DefaultNameMappingKey: mapping})
	})
}
