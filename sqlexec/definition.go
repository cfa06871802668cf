package sqlexec

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// readTable returns the definition that statement has left in the mirror, with new IDs. It refuses
// by name whatever tarn would not keep or enforce.
func (a *analysis) readTable(name string, statement sqltext.Statement) (*schema.Table, error) {
	for i := range statement.Len() {
		if statement.Is(i, "COLLATE") {
			return nil, fault.Unsupported("COLLATE on a column is not supported; put it in the query")
		}
	}
	rows, err := a.session.Query(a.ctx, "FROM "+schema.Quote(name), nil)
	if err != nil {
		return nil, err
	}
	rows.Close()
	table := &schema.Table{Name: name}
	spellings := make([]string, len(rows.Columns))
	for i, column := range rows.Columns {
		table.AddColumn(schema.Column{Name: column.Name, Type: column.Type})
		spellings[i] = "typeof(NULL::" + column.Type.String() + ")"
	}
	if err := table.Check(); err != nil {
		return nil, err
	}
	const ofTable = " WHERE database_name = '" + databaseName + "' AND table_name = $name"
	params, position := map[string]any{"name": name}, 0
	columns := "SELECT data_type, data_type = [" + strings.Join(spellings, ", ") + "][column_index], is_generated, is_nullable, column_default FROM duckdb_columns()"
	err = a.session.Each(a.ctx, columns+ofTable+" ORDER BY column_index", params, func(fields []byte) error {
		values, column := row.Split(nil, fields), &table.Columns[position]
		if position++; !row.Bool(values[1]) {
			return fault.Unsupported("column %q has the type %s, which is not supported; %s could hold its values", column.Name, fault.Excerpt(values[0]), column.Type)
		}
		if row.Bool(values[2]) {
			return fault.Unsupported("column %q is GENERATED, which is not supported; compute it in a view", column.Name)
		}
		if column.NotNull = !row.Bool(values[3]); string(values[4]) != "NULL" {
			column.Default = string(values[4])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = a.session.Each(a.ctx, "SELECT constraint_type, constraint_column_indexes FROM duckdb_constraints()"+ofTable, params, func(fields []byte) error {
		switch kind := string(row.At(fields, 0)); kind {
		case "NOT NULL":
		case "PRIMARY KEY":
			for _, index := range row.Split(nil, row.At(fields, 1)) {
				table.Key = append(table.Key, int(row.Int(index)))
			}
		default:
			return fault.Unsupported("%s constraints are not supported; tarn enforces PRIMARY KEY and NOT NULL", kind)
		}
		return nil
	})
	for i := 0; err == nil && i < len(table.Columns); i++ {
		if err = a.readDefault(&table.Columns[i]); err != nil {
			err = fmt.Errorf("the default of column %q: %w", table.Columns[i].Name, withoutExcerpt(err))
		}
	}
	return table.Indexed(), err
}

func defaultQuery(column *schema.Column) string {
	return "SELECT CAST((" + column.Default + ") AS " + column.Type.String() + ")"
}

// readDefault passes a default through the gate, and works it out if it is a constant.
func (a *analysis) readDefault(column *schema.Column) error {
	if column.Default == "" {
		return nil
	}
	alone := *a
	alone.plan = &Plan{Catalog: a.plan.Catalog}
	if err := alone.walkText(defaultQuery(column)); err != nil {
		return err
	}
	field, err := a.session.Row(a.ctx, defaultQuery(column), nil)
	if column.DefaultVaries = alone.plan.Volatile != ""; err != nil || column.DefaultVaries || alone.plan.ReadsClock {
		return err
	}
	// A TIMESTAMPTZ is settled now, as PostgreSQL settles a literal. Anything else follows the writer's zone.
	if column.Type.Kind != schema.TimestampTZ {
		if follows, err := a.followsZone(column, field); follows || err != nil {
			return err
		}
	}
	column.DefaultField = field
	return nil
}

// farZones span the offsets that there are, and one is off the whole hour.
var farZones = []string{"Etc/GMT+12", "Asia/Kathmandu", "Etc/GMT-14"}

// followsZone reports whether a default that gave field gives something else in another time zone.
func (a *analysis) followsZone(column *schema.Column, field []byte) (bool, error) {
	if !mayUseZone.MatchString(defaultQuery(column)) {
		return false, nil
	}
	own, follows := a.session.zone, false
	for _, zone := range farZones {
		if err := a.session.setZone(zone); err != nil {
			return false, err
		}
		other, err := a.session.Row(a.ctx, defaultQuery(column), nil)
		if err != nil {
			return false, err
		}
		follows = follows || !bytes.Equal(other, field)
	}
	return follows, a.session.setZone(own)
}

// mayUseZone spares the usual defaults the trials: any type or function that knows of zones has one of these words.
var mayUseZone = regexp.MustCompile(`(?i)tz|zone|to_timestamp|strptime|uuid_extract`)
