package ingest

import (
	"fmt"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/hive"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// partitionMode says which folders in the name of a part, such as shop=north, give values.
type partitionMode int

const (
	noPartitions partitionMode = iota
	// knownPartitions are those that name a column of the table, or of a new table's key.
	knownPartitions
	allPartitions
)

// maxPathBytes is the longest path on Linux. It bounds what folders add to every row of a file.
const maxPathBytes = 4096

// partitions returns the folders in the file's name that the options ask for.
func (f *file) partitions() ([]hive.Partition, error) {
	switch {
	case f.options.partitions == noPartitions:
		return nil, nil
	case len(f.name) > maxPathBytes:
		return nil, fault.Bad(fault.StateLimit, "partitions: the file's name is longer than %d bytes", maxPathBytes)
	}
	reserved := func(p hive.Partition) bool { return isReserved([]byte(p.Name)) }
	return slices.DeleteFunc(hive.ParsePath(f.name), reserved), nil
}

// folderValue is for the rows of a file that lack a column. An error counts only if some row does.
type folderValue struct {
	position int
	field    []byte
	err      error
}

func (a *assembler) bindFolders(f *file) error {
	a.folders = nil
	partitions, err := f.partitions()
	if err != nil {
		return err
	}
	for _, partition := range partitions {
		switch position, _ := a.lookupLoosely(partition.Name); {
		case position != dropped:
			field, err := parsePartition(partition, &a.column(position).Type)
			a.folders = append(a.folders, folderValue{position, field, err})
		case a.options.IgnoreUnknown:
		case a.options.partitions == allPartitions:
			return fmt.Errorf("in a folder's name: %w", a.errUnknownColumn(partition.Name))
		default:
			a.result.warnOfFolder(f.name, partition)
		}
	}
	return nil
}

func parsePartition(partition hive.Partition, t *schema.Type) ([]byte, error) {
	if partition.Null {
		return row.AppendNull(nil), nil
	}
	text := []byte(partition.Value)
	// Days are often named as in dt=20260325.
	if rest, _ := cutDigits(text); len(rest) == 0 && isMoment(t.Kind) {
		if standard, ok := respellMoment(nil, text, dayFirst, false); ok {
			text = standard
		}
	}
	field, err := new(decoder).parseText(nil, t, text)
	if err != nil {
		return nil, fmt.Errorf("in a folder's name: %w", err)
	}
	return field, nil
}

func (a *assembler) hasFolder(position int) bool {
	return slices.ContainsFunc(a.folders, func(folder folderValue) bool { return folder.position == position })
}

func (a *assembler) fillFromFolders() error {
	for _, folder := range a.folders {
		if a.spans[folder.position].given() {
			continue
		}
		if err := a.set(folder.position, append(a.values, folder.field...), folder.err); err != nil {
			return err
		}
	}
	return nil
}
