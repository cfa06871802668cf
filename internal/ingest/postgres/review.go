package postgres

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"tarn/internal/base/schema"
)

// schemaChange is one that a source can follow: columns or partitions have been added.
type schemaChange struct {
	origins []*origin
	// added has the new columns of each origin, by its place.
	added [][]schema.Column
}

// review compares what the tables reflect with what Postgres has now. It returns nil if that is the same, but for the
// new columns that are not yet due.
func (f *follower) review(ctx context.Context, now []*origin, isDue func(o *origin, column string) bool) (*schemaChange, error) {
	f.parents = nil
	for i, was := range f.origins {
		f.parents = append(f.parents, now[i].parents...)
		if problem := drift(was, now[i]); problem != "" {
			return nil, f.stop("%s has changed in Postgres: %s", was.Path, problem)
		}
	}
	if err := f.checkPublication(ctx, now); err != nil {
		return nil, err
	}
	change, isChanged := &schemaChange{added: make([][]schema.Column, len(now))}, false
	for i, was := range f.origins {
		// The publication may have left changes out meanwhile.
		if was.Published != now[i].Published {
			return nil, errCopyAgain
		}
		next := *was
		var err error
		if next.Leaves, err = f.reviewLeaves(ctx, was, now[i]); err != nil {
			return nil, err
		}
		for _, a := range now[i].Columns[len(was.Columns):] {
			if !isDue(&next, a.Name) {
				break
			}
			column, err := f.newColumn(ctx, &next, a)
			if err != nil {
				return nil, err
			}
			next.Columns, change.added[i] = append(slices.Clip(next.Columns), a), append(change.added[i], column)
		}
		change.origins = append(change.origins, &next)
		isChanged = isChanged || change.added[i] != nil || len(next.Leaves) != len(was.Leaves)
	}
	if !isChanged {
		return nil, nil
	}
	return change, nil
}

// drift words the first change that a source cannot follow, or is empty.
func drift(was, now *origin) string {
	if was.OID != now.OID {
		return "another table has taken its name"
	}
	for i, old := range was.Columns {
		at := slices.IndexFunc(now.Columns, func(a attribute) bool { return a.Number == old.Number })
		switch {
		case at < 0:
			return fmt.Sprintf("column %q was dropped", old.Name)
		case now.Columns[at].Name != old.Name:
			return fmt.Sprintf("column %q was renamed to %q", old.Name, now.Columns[at].Name)
		case now.Columns[at] != old:
			return fmt.Sprintf("column %q has another type", old.Name)
		case at != i:
			return fmt.Sprintf("column %q is no longer generated", now.Columns[i].Name)
		}
	}
	if added := now.Columns[len(was.Columns):]; len(added) > 0 && added[0].Number <= was.LastColumn {
		return fmt.Sprintf("column %q is no longer generated", added[0].Name)
	}
	if !slices.Equal(was.Key, now.Key) {
		return "its key is now (" + strings.Join(now.Key, ", ") + ")"
	}
	return ""
}

// reviewLeaves adds the new partitions. The stream has neither the rows that one takes with it, nor those that one brings.
func (f *follower) reviewLeaves(ctx context.Context, was, now *origin) (leaves []leaf, err error) {
	for _, old := range was.Leaves {
		if l := now.leaf(old.OID); l == nil || l.Link != old.Link {
			return nil, errCopyAgain
		}
	}
	for _, l := range now.Leaves {
		if old := was.leaf(l.OID); old != nil {
			leaves = append(leaves, *old)
			continue
		}
		isEmpty := l.wasBorn
		if !isEmpty {
			if err := f.QueryRow(ctx, "SELECT coalesce(pg_relation_size($1::oid) = 0, false)", l.OID).Scan(&isEmpty); err != nil {
				return nil, err
			}
		}
		if !isEmpty {
			return nil, errCopyAgain
		}
		// A table's first file has its own number. Any other may hide a default that was filled in.
		l.File = l.OID
		leaves = append(leaves, l)
	}
	return leaves, nil
}

// newColumn finds the value that the older rows have. Postgres notes a constant default, until it writes the rows anew.
// Any other it writes into them at once, without telling the stream.
func (f *follower) newColumn(ctx context.Context, o *origin, a attribute) (column schema.Column, err error) {
	const query = `SELECT attrelid, relfilenode, CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END
		FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE attrelid = ANY ($1) AND attname = $2`
	if column.Type, err = f.typeOf(ctx, o, a); err != nil {
		return column, err
	}
	var oid, file uint32
	var text *string
	var fills [][]byte
	rows, _ := f.Query(ctx, query, o.leafOIDs(), a.Name) // The rows have the error.
	_, err = pgx.ForEachRow(rows, []any{&oid, &file, &text}, func() (err error) {
		var fill []byte
		if text != nil {
			fill, err = appendValue(nil, &column.Type, []byte(*text))
		}
		if fills = append(fills, fill); err != nil || text == nil && file != o.leaf(oid).File {
			return errCopyAgain
		}
		return nil
	})
	if err != nil {
		return column, err
	}
	if column.Name = a.Name; len(fills) != len(o.Leaves) || len(slices.CompactFunc(fills, bytes.Equal)) > 1 {
		return column, errCopyAgain
	} else if fills != nil {
		column.Fill = fills[0]
	}
	return column, nil
}
