package sqlexec

import (
	"context"
	"fmt"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

const (
	// rowGroupRows is DuckDB's unit of skipping, so sorting fewer rows gains nothing.
	rowGroupRows = 122_880
	// A table is sorted again once one in this many of its rows is newer than the last sort, so that
	// sorting costs each row a constant.
	unsortedShare = 4
)

// keepClustered needs the copy's lock. A sort that fails costs speed only, so queries go on.
// The only error is ErrRetry, when the schema changed meanwhile.
func (in *instance) keepClustered(current *declared, copied *tableCopy) error {
	rows := copied.held.GetCardinality()
	if len(copied.table.Options.ClusterBy) == 0 || rows <= rowGroupRows || rows-copied.held.Rank(copied.sortedThrough) < rows/unsortedShare {
		return nil
	}
	through := copied.held.Maximum()
	s, err := in.begin(current, "", readWrite)
	if err == nil {
		defer s.release()
		err = s.sortCopy(in.executor.life, copied.table, through)
	}
	// The old rows' room comes back at a checkpoint.
	in.removed.Add(rows)
	if err = in.explain(err); err != nil && in.declared.Load() != current {
		// Without a version the copy catches up again, and is sorted then.
		copied.version = nil
		return ErrRetry
	}
	copied.sortedThrough = through
	if err != nil && in.executor.life.Err() == nil {
		in.executor.config.Logger.Error("a table could not be sorted for cluster_by", "table", copied.table.Name, "cause", err)
	}
	return nil
}

// sortedThrough returns the highest row ID of a copy's last sort, which is kept in its comment.
func (s *session) sortedThrough(ctx context.Context, table *schema.Table) (uint64, error) {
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
func (s *session) sortCopy(ctx context.Context, table *schema.Table, through uint64) error {
	const sortedSuffix = "#sorted"
	unsorted, sorted := hidden(table, ""), hidden(table, sortedSuffix)
	for _, statement := range []string{
		createCopy(table, sortedSuffix),
		fmt.Sprintf("INSERT INTO %s FROM %s ORDER BY %s", sorted, unsorted, quoteAll(table.ClusterNames())),
		"DROP TABLE " + unsorted,
		"ALTER TABLE " + sorted + " RENAME TO " + schema.Quote(table.Name),
		"COMMENT ON TABLE " + unsorted + " IS " + sqltext.Quote(fmt.Sprint(through)),
		"COMMIT",
	} {
		if err := s.Run(ctx, statement, nil); err != nil {
			return err
		}
	}
	s.inTransaction = false
	return nil
}
