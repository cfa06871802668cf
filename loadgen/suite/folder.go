// Package suite reads a folder of Parquet and SQL files, and judges tarn's answers to its queries by DuckDB's.
package suite

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Suite is what a folder holds.
type Suite struct {
	Dir    string
	Tables []Table
	// Statements are in the order in which they are to run.
	Statements []Statement
}

// A Table has its files as paths from the folder, with slashes.
type Table struct {
	Name  string
	Files []string
}

// Read takes NAME.parquet, or all Parquet files under NAME/, as the table NAME, and SQL files from any depth.
func Read(dir string) (*Suite, error) {
	if info, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no folder %q", dir)
	} else if err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%q is a file: name the folder that has the Parquet and .sql files", dir)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	files, err := list(dir, "")
	if err != nil {
		return nil, err
	}
	s := &Suite{Dir: dir}
	var scripts [][]Statement
	for _, file := range files {
		switch strings.ToLower(path.Ext(file)) {
		case ".parquet":
			err = s.addParquet(file)
		case ".sql":
			var text []byte
			text, err = os.ReadFile(filepath.Join(dir, file))
			scripts = append(scripts, readScript(file, text))
		}
		if err != nil {
			return nil, err
		}
	}
	s.Statements = arrange(scripts)
	switch {
	case len(s.Tables) == 0:
		return nil, fmt.Errorf("%q has no Parquet files: give it NAME.parquet, or a folder NAME of them, for each table", dir)
	case len(scripts) == 0:
		return nil, fmt.Errorf("%q has no .sql files: put the queries beside the Parquet files", dir)
	case !slices.ContainsFunc(s.Statements, func(s Statement) bool { return s.IsQuery || s.Unreadable != nil }):
		return nil, fmt.Errorf("the .sql files of %q have no query", dir)
	}
	return s, nil
}

func (s *Suite) addParquet(file string) error {
	source := func(file string) string { return strings.SplitAfterN(file, "/", 2)[0] }
	name, _, inFolder := strings.Cut(file, "/")
	if !inFolder {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	i := slices.IndexFunc(s.Tables, func(t Table) bool { return strings.EqualFold(t.Name, name) })
	switch {
	case i < 0:
		s.Tables = append(s.Tables, Table{name, []string{file}})
	case source(s.Tables[i].Files[0]) == source(file):
		s.Tables[i].Files = append(s.Tables[i].Files, file)
	default:
		return fmt.Errorf("%q and %q would both be the table %q: rename one", source(s.Tables[i].Files[0]), source(file), name)
	}
	return nil
}

// list gives the files under a folder of root, with q2 before q10. It follows links, since large data is
// often kept elsewhere.
func list(root, folder string) (files []string, err error) {
	entries, err := os.ReadDir(filepath.Join(root, folder))
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(entries, func(a, b os.DirEntry) int { return cmp.Compare(sortKey(a.Name()), sortKey(b.Name())) })
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		if entry.Name() == "_delta_log" {
			return nil, fmt.Errorf("%q is a Delta table, whose files may hold deleted rows: export it as plain Parquet",
				filepath.Join(root, folder))
		}
		// Hidden files are those of editors and file managers, and _temporary has a job's unfinished output.
		if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "_temporary" {
			continue
		}
		info, err := os.Stat(filepath.Join(root, name))
		if err != nil {
			return nil, err
		}
		if info.Mode().IsRegular() {
			files = append(files, name)
		} else if info.IsDir() {
			inside, err := list(root, name)
			if err != nil {
				return nil, err
			}
			files = append(files, inside...)
		}
	}
	return files, nil
}

var digits = regexp.MustCompile(`\d+`)

func sortKey(name string) string {
	return digits.ReplaceAllStringFunc(name, func(number string) string { return fmt.Sprintf("%020s", number) })
}
