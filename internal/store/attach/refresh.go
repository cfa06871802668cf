package attach

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/lake"
	"tarn/lake/delta"
	"tarn/lake/filetype"
	"tarn/lake/s3"
)

// listing is what a source holds now.
type listing struct {
	// files is in order of rank.
	files      []*lake.AttachedFile
	unfinished []string
	// partitionNames lists the names that a directory's folders have before their equals signs.
	partitionNames []string
	deltaVersion   *int64
	// A Delta table's listing comes with these, and a directory's gets them from describe.
	columns []schema.Field
	origins []schema.Origin
}

// refresh brings one table to its files. For a new table, old has no ID and no columns.
type refresh struct {
	*Manager
	*watch
	old    *schema.Table
	before *lake.Attachment
	// key is that of a new table.
	key []string
	// anew is set if no row of the index can stay.
	anew bool
}

func (r *refresh) run(ctx context.Context) error {
	known := make(map[string]*lake.AttachedFile, len(r.before.Files))
	for _, file := range r.before.Files {
		known[file.Path] = file
	}
	found, err := r.list(ctx, known)
	if err != nil {
		return err
	}
	r.noteListing(found.unfinished)
	added, changed := found.carry(known)
	r.anew = r.anew || reranked(r.before.Files, found.files)
	if r.old.ID == 0 && found.deltaVersion == nil && len(added) == 0 {
		return errNoFiles(r.old.External.Path, found.unfinished)
	}
	if !changed && !r.anew && (found.deltaVersion == nil || reflect.DeepEqual(found.columns, r.old.Fields()) && reflect.DeepEqual(found.origins, r.before.Origins)) {
		return nil
	}
	next := &lake.Attachment{DeltaVersion: found.deltaVersion, Files: found.files}
	if err := r.reader.Inspect(ctx, added); err != nil {
		return err
	}
	if next.Shapes, err = found.describe(ctx, r.reader, r.old, slices.Concat(r.key, r.old.KeyNames()), r.before.Shapes); err != nil {
		return err
	}
	next.Origins = found.origins
	table, err := r.define(found, next)
	if err != nil {
		return err
	}
	if err := r.commit(ctx, table, next); err != nil {
		return err
	}
	if rounded := roundedColumns(table, next); len(rounded) > len(roundedColumns(r.old, r.before)) {
		r.logger.Warn("an attached table rounds decimals of over 38 digits to DOUBLE; tarn load keeps every digit",
			"table", table.Name, "columns", rounded)
	}
	return nil
}

func errNoFiles(path string, unfinished []string) error {
	if len(unfinished) > 0 {
		return badData("%s is not a whole Parquet file; if it is still being written, attach it when that is done", unfinished[0])
	}
	return badData("%s holds no Parquet file and no Delta table; other formats can be copied in with tarn load", path)
}

func (r *refresh) list(ctx context.Context, known map[string]*lake.AttachedFile) (_ *listing, err error) {
	var files tree = r.config.Allowed
	root := r.old.External.Path
	if s3.IsURL(root) {
		files, err = r.listPrefix(ctx, root)
	} else {
		root, err = files.resolve(root)
	}
	if err != nil {
		return nil, err
	}
	// Without its log, a Delta table's directory would show the rows that it has deleted.
	if _, err := files.lstat(join(root, delta.LogDir)); err == nil || r.before.DeltaVersion != nil {
		keyed := r.old.Keyed() || len(r.key) > 0
		return r.log.list(&deltaSource{files: files, root: root, before: r.before.Files, keyed: keyed}, known)
	}
	return listParquet(files, root, known)
}

// carry gives the files that are known what was found out about them, and returns those to inspect.
func (l *listing) carry(known map[string]*lake.AttachedFile) (added []*lake.AttachedFile, changed bool) {
	for _, file := range l.files {
		old := known[file.Path]
		if old == nil || old.Stamp != file.Stamp || !maps.Equal(old.Partition, file.Partition) {
			added = append(added, file)
			continue
		}
		file.First, file.Rows, file.Shape, changed = old.First, old.Rows, old.Shape, changed || file.Vector != old.Vector
		if !filetype.Inspected(file) {
			added = append(added, file)
		}
	}
	return added, changed || len(added) > 0 || len(l.files) != len(known)
}

func (r *refresh) define(found *listing, next *lake.Attachment) (table *schema.Table, err error) {
	for _, file := range next.Files {
		if deleted := file.Deleted.Bitmap(); !deleted.IsEmpty() && deleted.Maximum() >= uint64(file.Rows) {
			return nil, badData("the deletion vector of %s names rows that the file does not have", file.Path)
		}
	}
	if r.old.ID == 0 {
		return schema.NewAttached(r.old.Name, found.columns, r.key, r.old.External)
	}
	table, rowsHold, err := found.evolve(r.old, r.before, next)
	// The two kinds of source rank their files differently.
	if r.anew || !rowsHold || (r.before.DeltaVersion == nil) != (next.DeltaVersion == nil) {
		for _, file := range next.Files {
			file.First = 0
		}
	}
	return table, err
}

// commit takes its turns last, so that a long indexing holds up no statement.
func (r *refresh) commit(ctx context.Context, table *schema.Table, next *lake.Attachment) error {
	tx, err := r.store.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	turns := []schema.TableID{r.old.ID}
	if table != r.old {
		if turns, err = append(turns, store.Catalog), tx.Define(table); err != nil {
			return err
		}
	}
	if err := r.attach(ctx, tx, table, next); err != nil {
		return err
	}
	if err := tx.Take(ctx, slices.Compact(turns)...); err != nil {
		return err
	}
	if r.old.ID == 0 {
		err = checkFree(r.store.Head().Catalog, table.Name)
	} else if current := r.store.Head().Table(table.ID); current == nil {
		err = errDetached(table.Name)
	} else if current.Attached() != r.before {
		err = fault.New(fault.Unavailable, fault.StateUnavailable, "another node refreshed table %q meanwhile; try again", table.Name)
	} else if table != r.old && !reflect.DeepEqual(current.Indexes, r.old.Indexes) {
		err = fault.New(fault.Unavailable, fault.StateUnavailable, "the indexes of table %q were changed meanwhile; try again", table.Name)
	}
	if err != nil {
		return err
	}
	if _, err := tx.Commit(ctx); err != nil {
		return fmt.Errorf("store the list of files: %w", err)
	}
	if r.table = table.ID; table.External.Copy {
		// The commit stands. After a failure, the next query makes the copy or says why it cannot.
		tx.Close()
		_ = r.reader.Copy(ctx, table.ID)
	}
	return nil
}

func (r *refresh) attach(ctx context.Context, tx *store.Tx, table *schema.Table, next *lake.Attachment) error {
	keys, err := tx.Attach(ctx, table, next)
	if keys == nil || err != nil {
		return err
	}
	r.rows.Store(int64(keys.Needed.GetCardinality()))
	err = r.reader.ReadAttached(ctx, table, next, keys.Needed, func(id schema.RowID, fields []byte) error {
		r.rowsRead.Add(1)
		return keys.Add(id, fields)
	})
	if err != nil {
		return store.Retryable(err)
	}
	return keys.Finish(ctx)
}

func checkFree(catalog *schema.Catalog, name string) error {
	if catalog.Table(name) != nil || catalog.View(name) != nil {
		return fault.Bad(fault.StateBadStatement, "a table or view named %q already exists; drop it, or choose another name", name)
	}
	return nil
}

func errDetached(name string) error {
	return fault.New(fault.NotFound, fault.StateUndefinedTable, "table %q was dropped during its refresh", name)
}
