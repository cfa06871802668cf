package attach

import (
	"cmp"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/hive"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/lake/delta"
	"tarn/lake/iceberg"
)

// walk lists a Parquet file, or a directory of them.
type walk struct {
	listing
	allowed tree
	known   map[string]*lake.AttachedFile
	// seen holds resolved paths, so that links neither loop nor count a file twice.
	seen map[string]bool
}

func listParquet(allowed tree, resolved string, known map[string]*lake.AttachedFile) (*listing, error) {
	w := &walk{allowed: allowed, known: known, seen: map[string]bool{}}
	if dir := allowed.deltaAbove(resolved); dir != "" {
		return nil, badData("%s is a part of the Delta table %s, and may hold rows that it has deleted; attach the table", resolved, dir)
	}
	info, err := allowed.lstat(resolved)
	switch {
	case err != nil:
		return nil, unreadable(err)
	case info.IsDir():
		err = w.directory(resolved, nil)
	default:
		err = w.file(resolved, info, true, nil)
	}
	// A later partition outranks an earlier one, and within one a newer file an older.
	slices.SortFunc(w.files, func(a, b *lake.AttachedFile) int {
		byFolder := compareNames(filepath.Dir(a.Path), filepath.Dir(b.Path))
		return cmp.Or(byFolder, a.Written.Compare(b.Written), compareNames(a.Path, b.Path))
	})
	return &w.listing, err
}

// compareNames orders runs of digits as numbers, so that month=10 follows month=9.
func compareNames(a, b string) int {
	digits := func(text string) int { return len(text) - len(strings.TrimLeft(text, "0123456789")) }
	for i := 0; i < len(a) && i < len(b); i++ {
		if inA, inB := digits(a[i:]), digits(b[i:]); inA > 0 && inB > 0 && inA != inB {
			return cmp.Compare(inA, inB)
		}
		if a[i] != b[i] {
			break
		}
	}
	return cmp.Compare(a, b)
}

func (w *walk) directory(dir string, partition map[string]string) error {
	entries, err := w.allowed.readDir(dir)
	if w.seen[dir] = true; err != nil {
		return unreadable(err)
	}
	if err := checkPlain(dir, entries); err != nil {
		return err
	}
	for _, entry := range entries {
		if isTemporary(entry.Name(), entries) {
			continue
		}
		if err := w.entry(dir, entry, partition); err != nil && !vanished(err) {
			return err
		}
	}
	return nil
}

func (w *walk) entry(dir string, entry fs.DirEntry, partition map[string]string) (err error) {
	path := join(dir, entry.Name())
	if entry.Type()&fs.ModeSymlink != 0 {
		if path, err = w.allowed.resolve(path); err != nil {
			return err
		}
	}
	info, err := w.allowed.lstat(path)
	switch {
	case err != nil || w.seen[path]:
		return unreadable(err)
	case info.IsDir():
		return w.directory(path, w.withPartition(partition, entry.Name()))
	case info.Mode().IsRegular():
		return w.file(path, info, slices.Contains([]string{".parquet", ".parq", ".pq"}, strings.ToLower(filepath.Ext(entry.Name()))), partition)
	}
	return nil
}

// file goes by the content, since Hive and Athena give their files no extension.
func (w *walk) file(path string, info fs.FileInfo, namedParquet bool, partition map[string]string) error {
	file, err := fileOf(path, info)
	if err != nil {
		return err
	}
	w.seen[path], file.Partition = true, partition
	known := w.known[path]
	starts, ends := true, true
	if known == nil || known.Stamp != file.Stamp {
		if starts, ends, err = w.allowed.magic(file, namedParquet); err != nil {
			return unreadable(err)
		}
	}
	switch {
	case starts && ends:
		w.files = append(w.files, file)
	case known != nil:
		return fault.New(fault.Unavailable, fault.StateUnavailable, "%s is being written again and has no end yet, so the table stays as it was", path)
	case starts || namedParquet:
		w.unfinished = append(w.unfinished, path)
	}
	return nil
}

var temporarySuffixes = []string{".tmp", ".temp", ".crc", ".part", ".partial", ".inprogress", ".crdownload", ".bak", "._COPYING_", "~"}

// isTemporary reports whether a name is one that writers give to what is not data, or not yet.
func isTemporary(name string, siblings []fs.DirEntry) bool {
	// DuckDB writes tmp_NAME, and renames it, to replace NAME.
	replaced, replaces := strings.CutPrefix(name, "tmp_")
	return name[0] == '.' || name[0] == '_' && !strings.Contains(name, "=") || replaces && has(siblings, replaced) ||
		slices.ContainsFunc(temporarySuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) && !strings.Contains(name, "=") })
}

func has(entries []fs.DirEntry, name string) bool {
	_, found := slices.BinarySearchFunc(entries, name, func(entry fs.DirEntry, name string) int { return cmp.Compare(entry.Name(), name) })
	return found
}

// checkPlain refuses a directory whose files are not all rows of its table.
func checkPlain(dir string, entries []fs.DirEntry) error {
	switch {
	case has(entries, delta.LogDir):
		return badData("%s is a Delta table inside the directory; attach it by itself", dir)
	case has(entries, ".hoodie"):
		return fault.Unsupported("%s is a Hudi table, which tarn cannot read", dir)
	case filepath.Base(dir) == iceberg.MetadataDir && hasIcebergMetadata(entries):
		return badData("%s is an Iceberg table; attach it by itself", parentOf(dir))
	}
	return nil
}

// withPartition adds what a directory's name says, if that is name=value.
func (l *listing) withPartition(outer map[string]string, dir string) map[string]string {
	folder, isPartition := hive.ParseFolder(dir)
	if !isPartition {
		return outer
	}
	name := schema.Fold(folder.Name)
	if !slices.ContainsFunc(l.partitionNames, func(known string) bool { return schema.Fold(known) == name }) {
		l.partitionNames = append(l.partitionNames, folder.Name)
	}
	partition := map[string]string{}
	maps.Copy(partition, outer)
	if partition[name] = folder.Value; folder.Null {
		delete(partition, name)
	}
	return partition
}

func (l *listing) partitionColumns() (columns []schema.Field) {
	for _, name := range l.partitionNames {
		values := map[string]bool{}
		for _, file := range l.files {
			if value, has := file.Partition[schema.Fold(name)]; has {
				values[value] = true
			}
		}
		columns = append(columns, schema.Field{Name: name, Type: hive.TypeOf(slices.Collect(maps.Keys(values)))})
	}
	return columns
}
