package sqlexec

import (
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// viewsWith returns the catalog's views without old and with added. Either may be nil.
func (d *ddl) viewsWith(old, added *schema.View) []*schema.View {
	views := slices.DeleteFunc(slices.Clone(d.catalog.Views), func(view *schema.View) bool { return view == old })
	if added != nil {
		views = append(views, added)
	}
	return views
}

// columnNames reads an optional list of names in brackets.
func columnNames(statement sqltext.Statement, at int) (names []string, next int) {
	if !statement.Is(at, "(") {
		return nil, at
	}
	end := statement.Closing(at)
	for _, name := range statement.Slice(at+1, end).Split(",") {
		if name.Len() > 1 {
			return nil, at
		}
		names = append(names, name.Unquoted(0))
	}
	return names, end + 1
}

func (d *ddl) createView() error {
	columns, at := columnNames(d.statement, d.rest)
	query := d.statement.From(at + 1)
	if !d.statement.Is(at, "AS") || query.Len() == 0 {
		return fault.Bad(fault.StateSyntax, "syntax error: write CREATE VIEW name [(columns)] AS query")
	}
	view, old := &schema.View{Name: d.name, Columns: columns, Query: query.String()}, d.catalog.View(d.name)
	_, err := d.executor.analyse(d.ctx, d.catalog, func(a *analysis) error {
		// The view that is being replaced counts as entered, so that a cycle shows.
		a.views[viewUse{old, false}], a.views[viewUse{old, true}] = true, true
		_, err := a.walkQuery(query)
		return err
	})
	if err != nil {
		return err
	}
	if err := d.try([]string{d.statement.String()}, nil); err != nil {
		return err
	}
	return d.tx.SetViews(d.viewsWith(old, view))
}

func (d *ddl) renameView() error {
	old := d.catalog.View(d.name)
	if old == nil {
		return d.missing()
	}
	if !d.statement.Is(d.rest, "RENAME", "TO") {
		return fault.Unsupported("ALTER VIEW can only rename; use CREATE OR REPLACE VIEW")
	}
	if err := checkLength(d.statement); err != nil {
		return err
	}
	if err := d.try([]string{d.statement.String()}, nil); err != nil {
		return err
	}
	renamed := *old
	renamed.Name = d.statement.Unquoted(d.rest + 2)
	return d.tx.SetViews(d.viewsWith(old, &renamed))
}
