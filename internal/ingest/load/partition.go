package load

import (
	"fmt"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/hive"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

// PartitionMode says which folders in the name of a part, such as shop=north, give values.
type PartitionMode int

// The values of the option partitions.
const (
	NoPartitions PartitionMode = iota
	// KnownPartitions are those that name a column of the table, or of a new table's key.
	KnownPartitions
	AllPartitions
)

// maxPathBytes is the longest path on Linux. It bounds what folders add to every row of a file.
const maxPathBytes = 4096

// Partitions returns the folders in the file's name that the options ask for.
func (f *File) Partitions() ([]hive.Partition, error) {
	switch {
	case f.Options.Partitions == NoPartitions:
		return nil, nil
	case len(f.Name) > maxPathBytes:
		return nil, fault.Bad(fault.StateLimit, "partitions: the file's name is longer than %d bytes", maxPathBytes)
	}
	reserved := func(p hive.Partition) bool { return IsReserved([]byte(p.Name)) }
	return slices.DeleteFunc(hive.ParsePath(f.Name), reserved), nil
}

// folderValue is for the rows of a file that lack a column. An error counts only if some row does.
type folderValue struct {
	position int
	field    []byte
	err      error
}

func (a *Assembler) bindFolders(f *File) error {
	a.folders = nil
	partitions, err := f.Partitions()
	if err != nil {
		return err
	}
	for _, partition := range partitions {
		switch position, _ := a.lookupLoosely(partition.Name); {
		case position != Dropped:
			field, err := parsePartition(partition, &a.Column(position).Type)
			a.folders = append(a.folders, folderValue{position, field, err})
		case a.Options.IgnoreUnknown:
		case a.Options.Partitions == AllPartitions:
			return fmt.Errorf("in a folder's name: %w", a.UnknownColumn(partition.Name))
		default:
			a.Result.warnOfFolder(f.Name, partition)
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
	if rest, _ := parse.CutDigits(text); len(rest) == 0 && parse.IsMoment(t.Kind) {
		if standard, ok := parse.Moment(nil, text, parse.DayFirst, false); ok {
			text = standard
		}
	}
	field, err := new(parse.Decoder).Parse(nil, t, text)
	if err != nil {
		return nil, fmt.Errorf("in a folder's name: %w", err)
	}
	return field, nil
}

// HasFolder reports whether a folder fills a column.
func (a *Assembler) HasFolder(position int) bool {
	return slices.ContainsFunc(a.folders, func(folder folderValue) bool { return folder.position == position })
}

func (a *Assembler) fillFromFolders() error {
	for _, folder := range a.folders {
		if a.spans[folder.position].Given() {
			continue
		}
		if err := a.Set(folder.position, append(a.Values, folder.field...), folder.err); err != nil {
			return err
		}
	}
	return nil
}
