package write

import (
	"fmt"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/instance"
)

// setOptions applies a list of name='value', or with reset a list of names.
func (d *ddl) setOptions(table *schema.Table, list sqltext.Statement, reset bool) error {
	for _, option := range list.Split(",") {
		name, value, isSound := option.Option(reset)
		if !isSound {
			return fault.Bad(fault.StateSyntax, "syntax error in the option %s: write SET (name='value') or RESET (name)", fault.Excerpt(option.String()))
		}
		var err error
		switch name {
		case "version_column":
			table.Options.VersionColumn, err = optionColumn(table, value)
		case "ttl_column":
			table.Options.TTLColumn, err = optionColumn(table, value)
		case "ttl":
			table.Options.TTL, err = value, d.checkTTL(value)
		case "cluster_by":
			table.Options.ClusterBy, err = optionColumns(table, value)
		case "publish":
			table.Options.IsPlain, err = readPublish(value)
		case "erase_after":
			if table.Options.EraseAfter, table.Options.EraseWithin = value, 0; !reset {
				table.Options.EraseWithin, err = d.readPeriod(value)
			}
		default:
			return fault.Unsupported("the table option %q is not supported; there are version_column, ttl_column, ttl, cluster_by, publish and erase_after", fault.Excerpt(name))
		}
		if err != nil {
			return fmt.Errorf("option %s: %w", name, err)
		}
	}
	return nil
}

func readPublish(value string) (isPlain bool, err error) {
	if value != "" && schema.Fold(value) != "plain" {
		return false, fault.Bad(fault.StateBadParameter, "%q is not known; write publish='plain', or RESET (publish)", fault.Excerpt(value))
	}
	return value != "", nil
}

func optionColumn(table *schema.Table, name string) (schema.ColumnID, error) {
	if name == "" {
		return 0, nil
	}
	position, err := findColumn(table, name)
	if err != nil {
		return 0, err
	}
	return table.Columns[position].ID, nil
}

func findColumn(table *schema.Table, name string) (int, error) {
	if position, found := table.ColumnIndex([]byte(name)); found {
		return position, nil
	}
	return 0, fault.Bad(fault.StateUndefinedColumn, "table %q has no column %q", table.Name, fault.Excerpt(name))
}

// optionColumns splits a list at its commas, unless the whole is a column's name.
func optionColumns(table *schema.Table, list string) (ids []schema.ColumnID, err error) {
	names := strings.Split(list, ",")
	if _, isName := table.ColumnIndex([]byte(list)); isName {
		names = []string{list}
	}
	for _, name := range names {
		if _, isName := table.ColumnIndex([]byte(name)); !isName {
			name = strings.TrimSpace(name)
		}
		id, err := optionColumn(table, name)
		if err != nil || list == "" {
			return nil, err
		}
		if id == 0 || slices.Contains(ids, id) {
			return nil, fault.Bad(fault.StateBadParameter, "%q must name each column once, with commas between them", fault.Excerpt(list))
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// checkTTL insists on a unit, because DuckDB reads a bare number as seconds.
func (d *ddl) checkTTL(ttl string) error {
	if ttl == "" {
		return nil
	}
	return d.mirror.Use(d.ctx, nil, "", func(s *instance.Session) error {
		positive, err := s.Row(d.ctx, "SELECT coalesce(try(now() - $ttl::VARCHAR::INTERVAL < now()) AND try_cast($ttl::VARCHAR AS DOUBLE) IS NULL, false)", map[string]any{"ttl": ttl})
		if err != nil || !row.Bool(row.At(positive, 0)) {
			return fault.Bad(fault.StateBadParameter, "%q is not a length of time; write one such as '30 days'", fault.Excerpt(ttl))
		}
		return nil
	})
}
