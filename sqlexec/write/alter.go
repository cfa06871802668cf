package write

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
)

func (d *ddl) alterTable() error {
	if d.catalog.Table(d.name) == nil && d.catalog.View(d.name) == nil {
		return d.missing()
	}
	old, err := analyze.FindTable(d.catalog, []string{d.name})
	if isMirror := old != nil && old.MirroredBy != ""; err != nil && (!isMirror || !d.setsOnlyStorage()) {
		return err
	}
	if key := d.addedKey(); key != nil {
		return d.addKey(old, key)
	}
	s, table := d.Statement, old.Clone()
	if s.IsAny(d.rest, "SET", "RESET") && s.Is(d.rest+1, "(") && s.Closing(d.rest+1) == s.Len()-1 {
		err = d.setOptions(table, s.Slice(d.rest+2, s.Len()-1), s.Is(d.rest, "RESET"))
		if !slices.Equal(table.Options.ClusterBy, old.Options.ClusterBy) {
			table.Revision++
		}
	} else {
		if err = d.alterColumns(old, table); err == nil {
			err = cmp.Or(carryKey(old, table), carryIndexes(old, table))
		}
		// A new revision makes the replica load the rows again, so IF [NOT] EXISTS must not cause one.
		if table.Name == old.Name && reflect.DeepEqual(table.Columns, old.Columns) {
			return err
		}
		table.Revision++
	}
	if err != nil {
		return err
	}
	if table.Options.IsPlain && !table.HasOwnNames() {
		table.StoreOwnNames(old)
	}
	// All of a transaction's rows are committed under its last definition.
	if table.Options.VersionColumn != old.Options.VersionColumn && d.isWritten(old.ID) {
		return fault.Unsupported("a transaction cannot change the version_column of table %q after writing to it; do that first", old.Name)
	}
	d.checkRows(old, table)
	return d.define(old, table, sqltext.Statement{})
}

// setsOnlyStorage reports a statement that changes no row and no column, which a mirrored table therefore takes.
func (d *ddl) setsOnlyStorage() bool {
	s := d.Statement
	isOther := func(option sqltext.Statement) bool { return !option.IsAny(0, "cluster_by", "publish", "erase_after") }
	return s.IsAny(d.rest, "SET", "RESET") && s.Is(d.rest+1, "(") && s.Closing(d.rest+1) == s.Len()-1 &&
		!slices.ContainsFunc(s.Slice(d.rest+2, s.Len()-1).Split(","), isOther)
}

// alterColumns finds out what the statement does by comparing the mirror's table before and after.
func (d *ddl) alterColumns(old, table *schema.Table) error {
	s := d.Statement
	if s.Find(d.rest, "USING") < s.Len() {
		return fault.Unsupported("ALTER … USING is not supported; add a column and UPDATE it")
	}
	if err := analyze.CheckCalls(s.From(d.rest)); err != nil {
		return err
	}
	if s.Is(d.rest, "RENAME", "TO") {
		table.Name = s.Unquoted(d.rest + 2)
	}
	tried, err := d.analyzer.TryTable(d.ctx, d.catalog, d.Zone, s, table.Name, old)
	switch {
	case err != nil:
		return err
	case tried.Keyed():
		return errKeyChange
	case len(tried.Columns) == len(old.Columns):
		return changeColumns(old, table, tried, d.defaultedColumn())
	case len(tried.Columns) < len(old.Columns):
		names := tried.ColumnNames()
		table.Columns = slices.DeleteFunc(table.Columns, func(c schema.Column) bool { return !slices.Contains(names, c.Name) })
	}
	if err := d.addColumns(table, tried, len(old.Columns)); err != nil {
		return err
	}
	table.StartLayout(old)
	return nil
}

// addColumns adds those of tried from a position on. Once the step is reported, their fills stay as they were.
func (d *ddl) addColumns(table, tried *schema.Table, from int) (err error) {
	var fills []byte
	if d.transaction.analysed < d.transaction.Reported {
		fills = d.Basis.Fills
	}
	var kept []byte
	for position := from; position < len(tried.Columns); position++ {
		added := tried.Columns[position]
		if value, rest, isKnown := row.Cut(fills); added.Default != "" && isKnown {
			if added.Fill, fills = row.AppendValue(nil, value), rest; !row.IsSound(tried.Fields()[position:position+1], added.Fill) {
				return errSubjectChanged
			}
		} else if added.Default != "" {
			if added.Fill, err = d.mirror.Defaults(d.ctx, tried, d.Zone)(position); err != nil {
				return err
			}
		}
		kept = append(kept, added.Fill...)
		table.AddColumn(added)
	}
	d.Basis.Fills = kept
	return nil
}

var errKeyChange = fault.Unsupported("a primary key cannot be changed or dropped; create a table with the key and INSERT … SELECT into it")

// carryKey finds the key's columns in the altered table. Integers of any width make the same keys.
func carryKey(old, table *schema.Table) error {
	for i, position := range old.Key {
		before := old.Columns[position]
		if table.Key[i] = table.Position(before.ID); table.Key[i] < 0 || !table.Columns[table.Key[i]].NotNull {
			return fmt.Errorf("column %q is part of the key: %w", before.Name, errKeyChange)
		}
		if after := table.Columns[table.Key[i]].Type; !after.Equal(before.Type) && !after.Kind.IsInteger() {
			return fault.Unsupported("column %q is part of the key, which can only widen from one integer type to another", before.Name)
		}
	}
	return nil
}

// defaultedColumn returns the folded name in ALTER [COLUMN] name SET DEFAULT, or "".
func (d *ddl) defaultedColumn() string {
	if set := d.Statement.Find(d.rest, "SET", "DEFAULT"); set < d.Statement.Len() {
		return schema.Fold(d.Statement.Unquoted(set - 1))
	}
	return ""
}

func changeColumns(old, table, tried *schema.Table, defaulted string) error {
	for i, before := range old.Columns {
		after := tried.Columns[i]
		after.ID, after.Stored, after.Fill = before.ID, before.Stored, before.Fill
		// The trial has read every default anew in this statement's time zone, which must not move one.
		isFixed := before.Type.Kind == schema.TimestampTZ && after.Default != ""
		if isFixed && schema.Fold(before.Name) != defaulted {
			after.DefaultField = before.DefaultField
		}
		if !after.Type.Equal(before.Type) {
			if !widens(before.Type, after.Type) {
				return fault.Unsupported("column %q cannot change from %s to %s: a type can only widen to one that holds all its values; add a column and UPDATE it",
					before.Name, before.Type, after.Type)
			}
			if len(before.Fill) > 0 {
				after.Fill = row.AppendWidened(nil, &before.Type, &after.Type, row.At(before.Fill, 0))
			}
			table.StartLayout(old)
		}
		table.Columns[i] = after
	}
	return nil
}

// widens lists what row.AppendWidened can do without changing a value.
func widens(from, to schema.Type) bool {
	if from.Kind.IsInteger() {
		bits := from.Kind.Bits()
		digits := map[int]int{8: 3, 16: 5, 32: 10, 64: 19, 128: 39}[bits]
		if from.Kind == schema.UBigInt {
			digits++
		}
		return to.Kind.IsInteger() && to.Kind.Bits() > bits && (from.Kind.IsUnsigned() || !to.Kind.IsUnsigned()) ||
			to.Kind == schema.Decimal && int(to.Precision-to.Scale) >= digits ||
			to.Kind == schema.Float && bits <= 16 || to.Kind == schema.Double && bits <= 32
	}
	return from.Kind == schema.Decimal && to.Kind == schema.Decimal && to.Scale >= from.Scale && to.Precision-to.Scale >= from.Precision-from.Scale ||
		from.Kind == schema.Float && to.Kind == schema.Double || from.Kind == schema.Date && to.Kind == schema.Timestamp
}

// checkRows holds the rows that are there to the new definition, since the mirror has none.
func (d *ddl) checkRows(old, table *schema.Table) {
	for _, column := range table.Columns {
		position := old.Position(column.ID)
		var offending, problem string
		switch {
		case position < 0 && column.DefaultVaries:
			offending, problem = "true", "has a default that differs from row to row; add it without one, then SET DEFAULT and UPDATE"
		case position < 0 && column.NotNull && (len(column.Fill) == 0 || row.At(column.Fill, 0) == nil):
			offending, problem = "true", "is NOT NULL, so the rows that are there need it to have a DEFAULT"
		case position < 0:
			continue
		case column.NotNull && !old.Columns[position].NotNull, column.ID == table.Options.VersionColumn && column.ID != old.Options.VersionColumn:
			offending, problem = schema.Quote(column.Name)+" IS NULL", "cannot be NULL any more, but some rows have NULL in it; UPDATE them first"
		case column.Type.Kind == schema.Timestamp && old.Columns[position].Type.Kind == schema.Date:
			offending, problem = "try_cast("+schema.Quote(column.Name)+" AS TIMESTAMP) IS NULL AND "+schema.Quote(column.Name)+" IS NOT NULL", "has dates that are too far off for a TIMESTAMP"
		default:
			continue
		}
		d.checkRowsOf(old, rowCheck{anyRow(old, offending), func([]byte) error {
			return fault.Bad(fault.StateConstraint, "column %q %s", column.Name, problem)
		}})
	}
}

func (d *ddl) checkRowsOf(table *schema.Table, check rowCheck) {
	d.definition.checks, d.definition.plan.Tables = append(d.definition.checks, check), []schema.TableID{table.ID}
}
