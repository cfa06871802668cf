package postgres

import (
	"cmp"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/ingest/source"
)

type options struct {
	// paths has the tables' names as they were written, for Postgres to look up. An alias is empty unless it was given.
	paths, aliases []string
	// slot also names the publication that tarn makes, unless it is given one.
	slot, publication string
	// kinds has the columns whose type is chosen, by the folded names of table and column.
	kinds map[[2]string]schema.Kind
}

func (o *options) ownsPublication() bool { return o.publication == o.slot }

func readOptions(definition *schema.Source) (o options, err error) {
	given := definition.Options
	if err := source.CheckOptions(given, "tables", "publication", "as_text", "as_double"); err != nil {
		return o, err
	}
	o.slot, o.kinds = "tarn_"+definition.ID, map[[2]string]schema.Kind{}
	o.publication = cmp.Or(given["publication"], o.slot)
	return o, cmp.Or(
		o.readTables(given["tables"]),
		o.readColumns("as_text", given["as_text"], schema.Varchar), o.readColumns("as_double", given["as_double"], schema.Double))
}

func (o *options) readTables(text string) error {
	refusal := fault.Bad(fault.StateBadParameter, `give the option tables as a list such as 'users, billing.orders, "Line Items" AS items'`)
	list, err := sqltext.Lex(nil, []byte(text))
	if err != nil {
		return refusal
	}
	for _, item := range list.Split(",") {
		path, next := item.Name(0)
		alias, end := []string{""}, next
		if item.Is(next, "AS") {
			alias, end = item.Name(next + 1)
		}
		if len(path) == 0 || len(path) > 2 || len(alias) != 1 || end != item.Len() {
			return refusal
		}
		o.paths, o.aliases = append(o.paths, item.Slice(0, next).String()), append(o.aliases, alias[0])
	}
	if o.paths == nil {
		return refusal
	}
	return nil
}

func (o *options) readColumns(option, text string, kind schema.Kind) error {
	refusal := fault.Bad(fault.StateBadParameter, "give the option %s as a list such as 'orders.amount, users.tags', with each column once", option)
	list, err := sqltext.Lex(nil, []byte(text))
	if err != nil {
		return refusal
	}
	for _, item := range list.Split(",") {
		path, end := item.Name(0)
		if len(path) != 2 || end != item.Len() {
			return refusal
		}
		if _, isRepeated := o.kinds[columnKey(path[0], path[1])]; isRepeated {
			return refusal
		}
		o.kinds[columnKey(path[0], path[1])] = kind
	}
	return nil
}

func columnKey(table, column string) [2]string {
	return [2]string{schema.Fold(table), schema.Fold(column)}
}
