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
	"tarn/lake/filetype"
)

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
	// inStep is set if before came of the watch's last listing, and no file is suspected of having changed.
	inStep bool
	// after is the table's files once the refresh has succeeded, or nil if they are not known.
	after *lake.Attachment
	selection
	// These are filled in when they are first needed.
	prefix *prefixTree
	byPath map[string]*lake.AttachedFile
}

// known returns the files that are attached, by their paths.
func (r *refresh) known() map[string]*lake.AttachedFile {
	if r.byPath == nil {
		r.byPath = make(map[string]*lake.AttachedFile, len(r.before.Files))
		for _, file := range r.before.Files {
			r.byPath[file.Path] = file
		}
	}
	return r.byPath
}

func (r *refresh) run(ctx context.Context) (err error) {
	r.source = r.old.External
	if r.where, err = parseCondition(r.source.Where); err != nil {
		return err
	}
	found, err := r.list(ctx)
	if err != nil {
		return err
	}
	r.noteListing(found.unfinished)
	if r.source.Snapshot != "" && found.Format() != lake.Iceberg {
		return fault.Bad(fault.StateBadParameter, "snapshot: %s is not an Iceberg table", r.source.Path)
	}
	added, changed := found.files, len(found.files) > 0
	if !found.extends {
		added, changed = found.carry(r.known())
		r.anew = r.anew || reranked(r.before.Files, found.files)
		changed = changed || r.anew || !found.isPlain() && !r.hasLayout(found)
	}
	if r.old.ID == 0 && found.isPlain() && len(added) == 0 {
		return errNoFiles(r.source.Path, found.unfinished)
	}
	if !changed {
		r.after = r.before
		return nil
	}
	next := &lake.Attachment{Revision: found.Revision, SourceID: found.sourceID, Files: found.files}
	if next.Shapes, err = inspect(ctx, r.reader, added, found.files, r.before.Shapes); err != nil {
		return err
	}
	if found.isPlain() {
		err = found.describe(ctx, r, next.Shapes)
	} else if found.complete != nil {
		err = found.complete(next.Shapes)
	}
	if err != nil {
		return err
	}
	if found.extends {
		next.Extend(r.before)
	}
	table, err := r.define(ctx, found, next)
	if err != nil {
		return err
	}
	if err := r.commit(ctx, table, next); err != nil {
		return err
	}
	if r.old.ID == 0 {
		if warning := warningOf(r.source, next.Count().Shadowed); warning != "" {
			r.logger.Warn("in an attached table, "+warning, "table", table.Name)
		}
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
	return badData("%s holds no Parquet file and no Delta or Iceberg table; other formats can be copied in with tarn load", path)
}

// hasLayout reports whether the table already has the columns that follow from a listing.
func (r *refresh) hasLayout(found *listing) bool {
	served, deciding, err := r.narrow(found.layout)
	return err == nil && found.sourceID == r.before.SourceID && deciding.digest() == r.before.Deciding &&
		reflect.DeepEqual(served.columns, r.old.Fields()) && reflect.DeepEqual(served.origins, r.before.Origins)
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
		file.Excluded = old.Excluded
		if !filetype.Inspected(file) {
			added = append(added, file)
		}
	}
	return added, changed || len(added) > 0 || len(l.files) != len(known)
}

// define returns the table's definition, and chooses the rows of next that it serves.
func (r *refresh) define(ctx context.Context, found *listing, next *lake.Attachment) (table *schema.Table, err error) {
	for _, file := range found.files {
		if file.Deleted.Last() >= file.Rows {
			return nil, badData("the deletion vector of %s names rows that the file does not have", file.Path)
		}
	}
	if found.isPlain() && len(next.Files) == 0 {
		// An empty directory has only the columns that are served, and no row to test.
		r.where = condition{}
	}
	served, deciding, err := r.narrow(found.layout)
	if err != nil {
		return nil, err
	}
	next.Origins, next.Deciding = served.origins, deciding.digest()
	var rowsHold bool
	switch {
	case found.extends:
		return r.old, r.exclude(ctx, r.reader, found.files, deciding, next.Shapes)
	case r.old.ID == 0:
		table, err = schema.NewAttached(r.old.Name, served.columns, r.key, r.source)
	default:
		table, rowsHold, err = served.evolve(r.old, r.before, next)
	}
	if err != nil {
		return nil, err
	}
	// Each format ranks its files in its own way.
	if r.anew || !rowsHold || r.before.Format() != next.Format() || r.before.Deciding != next.Deciding {
		for _, file := range next.Files {
			file.First = 0
		}
	}
	return table, r.exclude(ctx, r.reader, found.files, deciding, next.Shapes)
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
	receipt, err := tx.Commit(ctx)
	if err != nil {
		return fmt.Errorf("store the list of files: %w", err)
	}
	if current := r.store.Head().Table(table.ID); current != nil && current.Lake().Through == receipt.Commit {
		r.after = current.Attached()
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
