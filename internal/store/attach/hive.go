package attach

import (
	"maps"
	"slices"

	"tarn/internal/base/hive"
	"tarn/internal/base/schema"
)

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
