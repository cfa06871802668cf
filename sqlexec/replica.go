package sqlexec

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// replicaFormat is part of the file's name, so that another format or database starts afresh.
const replicaFormat = 1

// Beside a table's rows lie two tables that are empty outside a trial write.
const (
	// newSuffix names the one that takes an INSERT's rows, with their casts and defaults.
	newSuffix = "#new"
	// keyedSuffix names the one with a real primary key, for ON CONFLICT.
	keyedSuffix = "#keyed"
)

// hiddenSchema changes when a table is altered, so its rows are then loaded anew.
func hiddenSchema(table *schema.Table) string { return fmt.Sprintf("#%d.%d", table.ID, table.Revision) }

func hidden(table *schema.Table, suffix string) string {
	return schema.Quote(hiddenSchema(table)) + "." + schema.Quote(table.Name+suffix)
}

func dropSchema(name string) string {
	return "DROP SCHEMA IF EXISTS " + schema.Quote(name) + " CASCADE"
}

const withID = ", " + schema.RowIDColumn + " BIGINT"

func createCopy(table *schema.Table, suffix string) string {
	return "CREATE TABLE " + hidden(table, suffix) + " (" + columnList(table, false) + withID + ")"
}

func describeCopy(table *schema.Table) []object {
	columns := columnList(table, false)
	create := "CREATE SCHEMA " + schema.Quote(hiddenSchema(table)) + "; "
	if readsInPlace(table) {
		create += describeInPlace(table)
	} else {
		create += createCopy(table, "") +
			"; CREATE TABLE " + hidden(table, newSuffix) + " (" + columns + ")" +
			"; CREATE TABLE " + hidden(table, keyedSuffix) + " (" + columns + withID + primaryKey(table) + ")"
	}
	view := "CREATE VIEW " + schema.Quote(table.Name) + " AS SELECT " + quoteAll(table.ColumnNames()) + " FROM " + hidden(table, "")
	return []object{{create, dropSchema(hiddenSchema(table))}, {view, dropView(table.Name)}}
}

func (e *Executor) replicaDir() string { return filepath.Join(e.store.DerivedDir(), "sql") }

func (e *Executor) spillDir() string { return filepath.Join(e.store.TempDir(), "sql") }

func (e *Executor) openReplica(damaged bool) (*instance, error) {
	dir := e.replicaDir()
	path := filepath.Join(dir, fmt.Sprintf("%s.%d.duckdb", e.store.Database(), replicaFormat))
	if _, err := os.Stat(path); err == nil && !damaged {
		in, err := e.attachReplica(path)
		if err == nil {
			return in, nil
		}
		e.config.Logger.Warn("the executor's copy is unusable and will be rebuilt from the lake", "cause", err)
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o750)); err != nil {
		return nil, err
	}
	in, err := e.attachReplica(path)
	if err != nil {
		return nil, fmt.Errorf("create the executor's copy in %s: %w", dir, err)
	}
	return in, nil
}

func (e *Executor) attachReplica(path string) (in *instance, err error) {
	e.humbly(func() { in, err = e.openInstance(path, e.config.MemoryBytes, runtime.GOMAXPROCS(0), describeCopy) })
	if err != nil {
		return nil, err
	}
	in.copies = map[string]*tableCopy{}
	if err := in.adoptFile(); err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

// adoptFile keeps the copies in the file that are of the store's tables. It refuses a file that
// is ahead of the store, whose row IDs would be given to other rows.
func (in *instance) adoptFile() error {
	ctx, head := context.Background(), in.executor.store.Head()
	s, err := in.connect()
	if err != nil {
		return err
	}
	defer s.release()
	const list = "SELECT schema_name, true FROM duckdb_schemas() WHERE schema_name LIKE '#%' UNION ALL SELECT view_name, false FROM duckdb_views() WHERE NOT internal AND schema_name = 'main'"
	err = s.Each(ctx, list, nil, func(fields []byte) error {
		if name := string(row.At(fields, 0)); row.Bool(row.At(fields, 1)) {
			in.objects[dropSchema(name)] = ""
		} else {
			in.objects[dropView(name)] = ""
		}
		return nil
	})
	if err != nil {
		return err
	}
	found := len(in.objects)
	for _, table := range head.Tables {
		rows := describeCopy(table.Table)[0]
		if _, exists := in.objects[rows.drop]; !exists {
			continue
		}
		last, err := s.Row(ctx, "SELECT coalesce(max("+schema.RowIDColumn+"), 0) FROM "+hidden(table.Table, ""), nil)
		if err != nil {
			return err
		}
		if schema.RowID(row.Int(row.At(last, 0))) > table.LastRow() {
			return fmt.Errorf("its table %q is ahead of the log", table.Name)
		}
		in.objects[rows.drop] = rows.create
		in.copies[hiddenSchema(table.Table)] = newTableCopy(table.Table, row.Int(row.At(last, 0)) > 0)
		found -= 2
	}
	if found <= 0 {
		return nil
	}
	// What is left over must be gone for good before its ID can be used again.
	if _, err := in.declare(ctx, head.Catalog); err != nil {
		return err
	}
	return s.Exec("CHECKPOINT")
}

// carryCopies pairs the catalog's tables with what is known of their rows. It needs in.declaring.
func (in *instance) carryCopies(catalog *schema.Catalog) map[schema.TableID]*tableCopy {
	if in.copies == nil {
		return nil
	}
	byID, bySchema := map[schema.TableID]*tableCopy{}, map[string]*tableCopy{}
	for _, table := range catalog.Tables {
		kept := in.copies[hiddenSchema(table)]
		if kept == nil {
			kept = newTableCopy(table, false)
		}
		byID[table.ID], bySchema[hiddenSchema(table)] = kept, kept
	}
	in.copies = bySchema
	return byID
}
