package attach

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"tarn/internal/delta"
	"tarn/internal/fault"
	"tarn/internal/schema"
	"tarn/lake"
	"tarn/lake/s3"
)

// deltaLog remembers a table's log, so that a poll that finds no new commit reads none.
type deltaLog struct {
	segment delta.Segment
	// newest tells the table from another that has taken its place.
	newest   *lake.AttachedFile
	snapshot *delta.Snapshot
}

func (l *deltaLog) update(allowed tree, root string) error {
	dir, err := allowed.resolve(join(root, delta.LogDir))
	if err != nil {
		return err
	}
	entries, err := allowed.readDir(dir)
	if err != nil {
		return unreadable(err)
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	segment, err := delta.FindSegment(names)
	if err != nil {
		return err
	}
	files := slices.Concat(segment.Checkpoint, segment.Commits)
	if len(files) == 0 {
		return fault.Bad(fault.StateBadData, "%s has no commit yet", dir)
	}
	newest, err := allowed.stat(join(dir, files[len(files)-1]))
	if err != nil || reflect.DeepEqual(segment, l.segment) && reflect.DeepEqual(newest, l.newest) {
		return err
	}
	snapshot, err := segment.Load(func(name string) ([]byte, error) {
		file, err := allowed.open(join(dir, name))
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(file)
		return data, unreadable(errors.Join(err, file.Close()))
	})
	if err == nil {
		*l = deltaLog{segment, newest, snapshot}
	}
	return err
}

func (l *deltaLog) list(allowed tree, root string, known map[string]*lake.AttachedFile) (*listing, error) {
	err := l.update(allowed, root)
	if err != nil {
		return nil, err
	}
	found := &listing{deltaVersion: new(l.segment.Version)}
	if found.columns, found.origins, err = l.snapshot.Columns(); err != nil {
		return nil, err
	}
	for name, add := range l.snapshot.Files {
		path, err := locate(root, name)
		if err != nil {
			return nil, err
		}
		file, err := allowed.stat(path)
		if err != nil {
			return nil, fmt.Errorf("version %d of the Delta table names a file that cannot be read: %w", l.segment.Version, err)
		}
		file.Partition, file.Vector = map[string]string{}, add.Vector.ID()
		for column, value := range add.Partition {
			if value != "" {
				file.Partition[schema.Fold(column)] = value
			}
		}
		if old := known[file.Path]; old != nil && old.Vector == file.Vector {
			file.Deleted = old.Deleted
		} else if file.Deleted, err = readVector(allowed, root, add.Vector); err != nil {
			return nil, fmt.Errorf("read the deletion vector of %s: %w", path, unreadable(err))
		}
		found.files = append(found.files, file)
	}
	slices.SortFunc(found.files, byAge)
	return found, nil
}

func locate(root, name string) (string, error) {
	scheme, rest, isRemote := strings.Cut(name, "://")
	switch isRemote = isRemote && !strings.Contains(scheme, "/"); {
	case s3.IsURL(root) && isRemote && (scheme == "s3" || scheme == "s3a"):
		return s3.Scheme + rest, nil
	case s3.IsURL(root) && (isRemote || filepath.IsAbs(name)):
		return "", fault.Unsupported("the Delta table names %s, which is not in a bucket", name)
	case isRemote:
		return "", fault.Unsupported("the Delta table names %s, which is not a local file", name)
	}
	if filepath.IsAbs(name) {
		return name, nil
	}
	return join(root, name), nil
}

func readVector(allowed tree, root string, vector *delta.Vector) (lake.Positions, error) {
	if vector == nil {
		return lake.Positions{}, nil
	}
	name, err := vector.Path()
	if err != nil {
		return lake.Positions{}, err
	}
	var stored io.ReaderAt
	if name != "" {
		if name, err = locate(root, name); err != nil {
			return lake.Positions{}, err
		}
		file, err := allowed.open(name)
		if err != nil {
			return lake.Positions{}, err
		}
		defer func() { _ = file.Close() }()
		stored = file
	}
	positions, err := vector.Read(stored)
	if err != nil {
		return lake.Positions{}, err
	}
	return lake.NewPositions(positions), nil
}
