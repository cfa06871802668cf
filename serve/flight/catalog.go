package flight

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
)

// catalogName and schemaName are those that SQL takes before a table's name.
const catalogName, schemaName = "tarn", "main"

const tableType, viewType, materializedType = "TABLE", "VIEW", "MATERIALIZED VIEW"

// relation is a table or a view.
type relation struct {
	name, kind string
	// table is nil for a plain view.
	table *schema.Table
}

// relations are in the order of their names.
func (c *call) relations() (all []relation, err error) {
	catalog, err := c.node.Catalog(&c.caller)
	if err != nil {
		return nil, err
	}
	for _, table := range catalog.Tables {
		if all = append(all, relation{table.Name, tableType, table}); table.Materialized != nil {
			all[len(all)-1].kind = materializedType
		}
	}
	for _, view := range catalog.Views {
		all = append(all, relation{name: view.Name, kind: viewType})
	}
	slices.SortFunc(all, func(a, b relation) int { return strings.Compare(a.name, b.name) })
	return all, nil
}

func (c *call) listTables(command *pb.CommandGetTables) (entries []entry, err error) {
	if !isOrAny(command.Catalog, catalogName) || !like(command.DbSchemaFilterPattern)(schemaName) {
		return nil, nil
	}
	relations, err := c.relations()
	matches := like(command.TableNameFilterPattern)
	for _, r := range relations {
		isKind := func(kind string) bool { return strings.EqualFold(kind, r.kind) }
		if !matches(r.name) || len(command.TableTypes) > 0 && !slices.ContainsFunc(command.TableTypes, isKind) {
			continue
		}
		found := entry{"catalog_name": catalogName, "db_schema_name": schemaName, "table_name": r.name, "table_type": r.kind}
		if entries = append(entries, found); command.IncludeSchema {
			if found["table_schema"], err = c.schemaOfRelation(r); err != nil {
				return nil, err
			}
		}
	}
	return entries, err
}

// schemaOfRelation has what JDBC shows of each column. A view that no longer binds has none, and hides no other.
func (c *call) schemaOfRelation(r relation) ([]byte, error) {
	columns, err := c.columnsOf(r)
	if kind, _ := fault.Classify(err); err != nil && kind != fault.Invalid && kind != fault.NotFound {
		return nil, err
	}
	fields := format.ArrowSchema(columns).Fields()
	for i, column := range columns {
		notes := map[string]string{
			flightsql.CatalogNameKey: catalogName, flightsql.SchemaNameKey: schemaName,
			flightsql.TableNameKey: r.name, flightsql.TypeNameKey: column.Type.String(),
		}
		if t := column.Type; t.Kind == schema.Decimal {
			notes[flightsql.PrecisionKey], notes[flightsql.ScaleKey] = strconv.Itoa(int(t.Precision)), strconv.Itoa(int(t.Scale))
		}
		maps.Copy(notes, fields[i].Metadata.ToMap())
		fields[i].Metadata, fields[i].Nullable = arrow.MetadataFrom(notes), r.table == nil || !r.table.Columns[i].NotNull
	}
	return serialize(arrow.NewSchema(fields, nil)), nil
}

func (c *call) columnsOf(r relation) ([]schema.Field, error) {
	if r.table != nil {
		return r.table.Fields(), nil
	}
	s, err := readScript("FROM " + schema.Quote(r.name))
	if err != nil {
		return nil, err
	}
	d, err := c.describe(s)
	if err != nil {
		return nil, err
	}
	return d.columns, nil
}

func (c *call) listKey(command *pb.CommandGetPrimaryKeys) (entries []entry, err error) {
	catalog, err := c.node.Catalog(&c.caller)
	if err != nil {
		return nil, err
	}
	table := catalog.Table(command.Table)
	if table == nil || !isOrAny(command.Catalog, catalogName) || !isOrAny(command.DbSchema, schemaName) {
		return nil, nil
	}
	for i, name := range table.KeyNames() {
		entries = append(entries, entry{
			"catalog_name": catalogName, "db_schema_name": schemaName, "table_name": table.Name,
			"column_name": name, "key_sequence": i + 1, "key_name": table.Name + "_pkey",
		})
	}
	return entries, nil
}

func isOrAny(wanted *string, name string) bool {
	return wanted == nil || strings.EqualFold(*wanted, name)
}

// like returns the test of a LIKE pattern, in which a backslash escapes. As everywhere, names match in any case.
func like(pattern *string) func(name string) bool {
	if pattern == nil {
		return func(string) bool { return true }
	}
	var expression strings.Builder
	escaped := false
	for _, r := range *pattern {
		switch {
		case !escaped && r == '%':
			expression.WriteString(".*")
		case !escaped && r == '_':
			expression.WriteString(".")
		case escaped || r != '\\':
			expression.WriteString(regexp.QuoteMeta(string(r)))
		}
		escaped = !escaped && r == '\\'
	}
	// Only a pattern that is far longer than any name fails.
	compiled, err := regexp.Compile("(?is)^" + expression.String() + "$")
	return func(name string) bool { return err == nil && compiled.MatchString(name) }
}
