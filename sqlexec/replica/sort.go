package replica

import (
	"context"
	"fmt"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/instance"
)

const (
	// rowGroupRows is DuckDB's unit of skipping, so sorting fewer rows gains nothing.
	rowGroupRows = 122_880
	// A table is sorted again once one in this many of its rows is newer than the last sort, so that
	// sorting costs each row a constant.
	unsortedShare = 4
)

// keepSorted keeps a copy in the sort order that the option cluster_by gives, and needs its lock. A sort that
// fails costs speed only, so queries go on. The only error is ErrRetry, when the schema changed meanwhile.
func (r *Replica) keepSorted(current *copySet, copied *tableCopy) error {
	rows := copied.held.GetCardinality()
	if len(copied.table.Options.ClusterBy) == 0 || rows <= rowGroupRows ||
		rows-copied.held.Rank(copied.sortedThrough) < rows/unsortedShare {
		return nil
	}
	through := copied.held.Maximum()
	err := current.Transact("", instance.ReadWrite, func(s *instance.Session) error {
		return sortCopy(r.life, s, copied.table, through)
	})
	// The old rows' room comes back at a checkpoint.
	r.removed.Add(rows)
	if err = current.Translate(err); err != nil && current.Outdated() {
		// Without a version the copy catches up again, and is sorted then.
		copied.version = nil
		return instance.ErrRetry
	}
	copied.sortedThrough = through
	if err != nil && r.life.Err() == nil {
		r.config.Logger.Error("a table could not be sorted for cluster_by", "table", copied.table.Name, "cause", err)
	}
	return nil
}

// sortedThrough returns the highest row ID of a copy's last sort, which is kept in its comment.
func sortedThrough(ctx context.Context, s *instance.Session, table *schema.Table) (uint64, error) {
	if len(table.Options.ClusterBy) == 0 {
		return 0, nil
	}
	mark, err := s.Row(ctx, "SELECT coalesce(any_value(comment)::BIGINT, 0) FROM duckdb_tables() WHERE schema_name = $schema AND table_name = $table",
		map[string]any{"schema": hiddenSchema(table), "table": table.Name})
	if err != nil {
		return 0, err
	}
	return uint64(row.Int(row.At(mark, 0))), nil
}

// sortCopy commits the session's transaction.
func sortCopy(ctx context.Context, s *instance.Session, table *schema.Table, through uint64) error {
	const sortedSuffix = "#sorted"
	unsorted, sorted := Copy(table), hidden(table, sortedSuffix)
	for _, statement := range []string{
		createCopy(table, sortedSuffix),
		fmt.Sprintf("INSERT INTO %s FROM %s ORDER BY %s", sorted, unsorted, instance.QuoteAll(table.ClusterNames())),
		"DROP TABLE " + unsorted,
		"ALTER TABLE " + sorted + " RENAME TO " + schema.Quote(table.Name),
		"COMMENT ON TABLE " + unsorted + " IS " + sqltext.Quote(fmt.Sprint(through)),
	} {
		if err := s.Run(ctx, statement, nil); err != nil {
			return err
		}
	}
	return s.Commit(ctx)
}
