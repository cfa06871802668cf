package replica

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/lake"
	"tarn/lake/filetype"
	"tarn/sqlexec/instance"
)

// fileScan is a query of some rows of an attached table: its columns, and then the row ID.
type fileScan struct {
	table *schema.Table
	files []*lake.AttachedFile
	// sql spells the query.
	sql func(localPaths) string
}

// branch is files of one shape that are read together.
type branch struct {
	shape *lake.Shape
	files []*lake.AttachedFile
	// If only some rows are wanted, bits has one for each row, and starts has each file's first.
	bits   []byte
	starts []int64
}

// maxBranchBits keeps a bit's place within the INTEGER that get_bit takes.
const maxBranchBits = 1 << 30

func newFileScan(table *schema.Table, attached *lake.Attachment, ids *roaring64.Bitmap) *fileScan {
	type kind struct {
		shape string
		whole bool
	}
	scan, open := &fileScan{table: table}, map[kind]*branch{}
	var branches []*branch
	for _, file := range attached.Files {
		wanted := roaring64.And(file.IDs(), ids)
		if wanted.IsEmpty() {
			continue
		}
		k := kind{file.Shape, int64(wanted.GetCardinality()) == file.Rows}
		if open[k] == nil || int64(8*len(open[k].bits))+file.Rows > maxBranchBits && !k.whole {
			open[k] = &branch{shape: attached.Shape(file)}
			branches = append(branches, open[k])
		}
		if open[k].files, scan.files = append(open[k].files, file), append(scan.files, file); !k.whole {
			open[k].addBits(file, wanted)
		}
	}
	scan.sql = func(paths localPaths) string {
		parts := []string{noRows(table)}
		for i, b := range branches {
			parts = append(parts[:i], b.sql(table, attached.Origins, paths))
		}
		return strings.Join(parts, " UNION ALL ")
	}
	// Local files are always in the same place, so one text serves every statement.
	if !slices.ContainsFunc(scan.files, inBucket) {
		text := scan.sql(nil)
		scan.sql = func(localPaths) string { return text }
	}
	return scan
}

func noRows(table *schema.Table) string {
	var list strings.Builder
	for _, column := range table.Columns {
		fmt.Fprintf(&list, "NULL::%s AS %s, ", column.Type, schema.Quote(column.Name))
	}
	return "SELECT " + list.String() + "NULL::BIGINT AS " + rowID + " WHERE false"
}

func (b *branch) addBits(file *lake.AttachedFile, ids *roaring64.Bitmap) {
	start := len(b.bits)
	b.starts, b.bits = append(b.starts, 8*int64(start)), append(b.bits, make([]byte, (file.Rows+7)/8)...)
	setBits(b.bits[start:], ids, uint64(file.First))
}

// sql joins the partition values to the files by their place in the list. DuckDB turns a filter on
// the small side of that join into one that skips whole files. A footer's statistics leave out
// NaN, so those of floats must not be trusted.
func (b *branch) sql(table *schema.Table, origins []schema.Origin, paths localPaths) string {
	var list, partitions strings.Builder
	for i, column := range table.Columns {
		value, origin := "NULL::"+column.Type.String(), origins[i]
		position := origin.Find(b.shape.Columns, b.shape.Names)
		switch {
		case origin.Partition || position < 0 && slices.ContainsFunc(b.files, func(file *lake.AttachedFile) bool { return file.PartitionValue(origin) != nil }):
			value = "p.v" + strconv.Itoa(i)
			texts := "unnest(" + listOf(b.files, "VARCHAR", func(file *lake.AttachedFile) any { return file.PartitionValue(origin) }) + ")"
			fmt.Fprintf(&partitions, ", %s AS v%d", convert(texts, filetype.Type{Type: schema.Type{Kind: schema.Varchar}}, column.Type, origin, nil, 0), i)
		case position >= 0:
			value = convert("f.c"+strconv.Itoa(position), filetype.Of(b.shape, position), column.Type, origin, b.shape.Names, 0)
		}
		fmt.Fprintf(&list, "%s AS %s, ", value, schema.Quote(column.Name))
	}
	aliases := make([]string, len(b.shape.Columns))
	for i := range aliases {
		aliases[i] = "c" + strconv.Itoa(i)
	}
	const plusPosition = "[f.file_index::BIGINT + 1] + f.file_row_number"
	query := fmt.Sprintf("SELECT %s%s AS %s FROM read_parquet(%s, hive_partitioning = false, can_have_nan = true) AS f(%s)",
		list.String(), listOf(b.files, "BIGINT", func(file *lake.AttachedFile) any { return file.First })+plusPosition, rowID,
		paths.list(b.files), strings.Join(aliases, ", "))
	if partitions.Len() > 0 {
		query += fmt.Sprintf(" JOIN (SELECT unnest(range(%d))::UBIGINT AS i%s) AS p ON p.i = f.file_index", len(b.files), partitions.String())
	}
	if b.bits != nil {
		query += fmt.Sprintf(" WHERE get_bit(from_base64('%s')::BIT, (%s)::INTEGER) = 1", base64.StdEncoding.EncodeToString(b.bits), instance.ListLiteral("BIGINT", b.starts)+plusPosition)
	}
	return query
}

// unglobbed keeps DuckDB from reading a file's name as a pattern.
var unglobbed = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

func listOf(files []*lake.AttachedFile, element string, value func(*lake.AttachedFile) any) string {
	values := make([]any, len(files))
	for i, file := range files {
		values[i] = value(file)
	}
	return instance.ListLiteral(element, values)
}

// toMicroseconds has the arithmetic for each unit of a duration. Nanoseconds are cut, as in a load.
var toMicroseconds = map[string]string{"s": " * 1000000", "ms": " * 1000", "us": "", "ns": " // 1000"}

// mendInt96 corrects a timestamp of the year 287,000 or later, such as Spark's highest. Spark lets its
// Julian microseconds overflow into a negative day, which DuckDB takes for unsigned. That adds 2^32
// days, and an overflow of its own puts the sum at or below this instant.
const mendInt96 = `CASE WHEN %[1]s < make_timestamp(-7073079136645808129)
	THEN make_timestamp((epoch_us(%[1]s)::HUGEINT + 16296451173500583936)::BIGINT)
	WHEN %[1]s = make_timestamp(-7073079136645808129) THEN TIMESTAMP 'infinity' ELSE %[1]s END`

// convert turns a file's value into the table's type, in a way that no query's time zone affects.
func convert(value string, from filetype.Type, to schema.Type, origin schema.Origin, names map[int]string, depth int) string {
	if from.Kind == to.Kind && to.Kind.IsNested() && (from.HasInt96() || !from.Equal(to) || !byOwnNames(to, origin)) {
		value = convertNested(value, from, to, origin, names, depth)
	}
	if from.IsInt96() {
		value = "(" + fmt.Sprintf(mendInt96, value) + ")"
	}
	switch {
	case from.Kind == to.Kind:
	case to.Kind == schema.Interval && from.IsDuration():
		value = "to_microseconds(" + value + toMicroseconds[from.Note()] + ")"
	case to.Kind == schema.Blob && from.IsGeometry():
		value = "st_aswkb(" + value + ")"
	case from.Kind == schema.TimestampTZ:
		value = "timezone('UTC', " + value + ")"
	case to.Kind == schema.TimestampTZ && from.Kind == schema.Varchar:
		// Without an offset, it is UTC.
		value = `regexp_replace(regexp_replace(` + value + `, '^(\S{10})$', '\1 00:00:00'), '^(\S{10}[ T][\d:.]+)$', '\1Z')`
	case to.Kind == schema.TimestampTZ:
		value = fmt.Sprintf("CASE WHEN isfinite(%[1]s) THEN make_timestamptz(epoch_us(%[1]s)) ELSE CAST(%[1]s AS TIMESTAMPTZ) END", value)
	case from.Kind == schema.Varchar && to.Kind == schema.Blob:
		value = "encode(CAST(" + value + " AS VARCHAR))"
	case from.Kind == schema.Blob && to.Kind == schema.Varchar:
		value = "decode(" + value + ")"
	}
	return "CAST(" + value + " AS " + to.String() + ")"
}

func originOf(field int, in schema.Type, parent schema.Origin) schema.Origin {
	if parent.Fields == nil {
		return schema.Origin{Name: in.Fields[field].Name}
	}
	return parent.Fields[field]
}

func byOwnNames(t schema.Type, origin schema.Origin) bool {
	for i, field := range origin.Fields {
		if field.FieldID != nil || field.Name != t.Fields[i].Name || !byOwnNames(t.Fields[i].Type, field) {
			return false
		}
	}
	return true
}

func convertNested(value string, from filetype.Type, to schema.Type, origin schema.Origin, names map[int]string, depth int) string {
	element := "e" + strconv.Itoa(depth)
	part := func(value string, source, target int) string {
		return convert(value, from.Field(source), to.Fields[target].Type, originOf(target, to, origin), names, depth+1)
	}
	switch to.Kind {
	case schema.List:
		return fmt.Sprintf("list_transform(%s, lambda %s: %s)", value, element, part(element, 0, 0))
	case schema.Map:
		return fmt.Sprintf("map_from_entries(list_transform(map_entries(%s), lambda %s: {'key': %s, 'value': %s}))",
			value, element, part("struct_extract("+element+", 'key')", 0, 0), part("struct_extract("+element+", 'value')", 1, 1))
	}
	fields := make([]string, len(to.Fields))
	for i, field := range to.Fields {
		fields[i] = "NULL::" + field.Type.String()
		if position := originOf(i, to, origin).Find(from.Fields, names); position >= 0 {
			fields[i] = part(fmt.Sprintf("struct_extract(%s, %s)", value, sqltext.Quote(from.Fields[position].Name)), position, i)
		}
		fields[i] = schema.Quote(field.Name) + " := " + fields[i]
	}
	return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN struct_pack(%s) END", value, strings.Join(fields, ", "))
}
