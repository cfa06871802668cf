package slice

import (
	"context"
	"fmt"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/column"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/lake"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// source gives the rows of a table at one commit, as often as it is asked.
type source interface {
	each(ctx context.Context, wanted lake.Projection, visit column.Visitor) error
	// narrow may leave out, from now on, the rows that a layout would not take.
	narrow(ctx context.Context, to *Layout) error
	// split returns up to so many parts, which may be read at once.
	split(parts int) []source
}

// withSource lends use the table's rows, and says which those were. They come straight from the store, which is
// quickest and waits for no query. DuckDB gives those of an attached table, of one that it saves downloading,
// and those with a nested column among the positions that will be read.
func (t *Table) withSource(ctx context.Context, positions []int, use func(source) error) (tableState, error) {
	config, ids := t.set.config, []schema.TableID{t.Definition.ID}
	snapshot := config.Store.Acquire()
	table, catalog := snapshot.Table(ids[0]), snapshot.Catalog
	if table == nil || table.Revision != t.Definition.Revision {
		snapshot.Release()
		return tableState{}, ErrDropped
	}
	if table.External == nil && !table.HasNested(positions) && config.Replica.HasFilesAtHand(table) {
		defer snapshot.Release()
		rows, err := snapshot.Rows(table)
		if err != nil {
			return tableState{}, err
		}
		at := tableState{table.Version, snapshot.Commit, rows.Added}
		return at, use(storeRows{rows})
	}
	snapshot.Release()
	request := replica.Request{Catalog: catalog.Part(ids, nil), Tables: ids, WithIDs: true}
	read, err := config.Replica.Use(ctx, request, func(session *instance.Session) error {
		return use(&replicaRows{session: session, table: t.Definition, condition: "true"})
	})
	if err != nil {
		return tableState{}, err
	}
	return tableState{read.Versions[0], read.Commit, read.IDs[0]}, nil
}

// eachBlock visits some fields of a source's rows. The block is valid during the visit.
func eachBlock(ctx context.Context, rows source, fields []*Field, visit func(*block) error) error {
	var b block
	selected := newSelection(fields)
	return rows.each(ctx, lake.Projection{Positions: selected.positions}, func(batch column.Batch) error {
		b.fill(batch, selected)
		return visit(&b)
	})
}

type storeRows struct{ *store.Diff }

func (s storeRows) each(ctx context.Context, wanted lake.Projection, visit column.Visitor) error {
	return s.EachBatch(wanted, func(batch column.Batch) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return visit(batch)
	})
}

func (s storeRows) narrow(ctx context.Context, to *Layout) error {
	taken := roaring64.New()
	var ids []uint64
	err := eachBlock(ctx, s, to.table.fieldsIn(to.Partition.Bit()|to.Order.Bit()), func(b *block) error {
		ids = ids[:0]
		for i, id := range b.ids {
			if each := to.slices[to.numberOf(b, i)]; each == nil || to.takes(each, b, i) {
				ids = append(ids, uint64(id))
			}
		}
		taken.AddMany(ids)
		return nil
	})
	s.Added = taken
	return err
}

func (s storeRows) split(count int) (parts []source) {
	rest, each := s.Added.Clone(), s.Added.GetCardinality()/uint64(count)
	for i := range count {
		part := *s.Diff
		part.Added = rest
		if end, err := rest.Select(each); err == nil && i < count-1 {
			part.Added = rest.Clone()
			part.Added.RemoveRange(end, rest.Maximum()+1)
			rest.RemoveRange(0, end)
		} else {
			rest = roaring64.New()
		}
		parts = append(parts, storeRows{&part})
	}
	return parts
}

type replicaRows struct {
	session   *instance.Session
	table     *schema.Table
	condition string
	params    map[string]any
}

func (r *replicaRows) nameAt(position int) string {
	return schema.Quote(r.table.Columns[position].Name)
}

func (r *replicaRows) each(ctx context.Context, wanted lake.Projection, visit column.Visitor) error {
	var list []string
	for _, position := range wanted.Positions {
		list = append(list, r.nameAt(position))
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(append(list, schema.RowIDColumn), ", "),
		replica.Rows(r.table), r.condition)
	if wanted.Share > 0 {
		query += fmt.Sprintf(" USING SAMPLE %f PERCENT (system, 1)", 100*wanted.Share)
	}
	rows, err := r.session.Query(ctx, query, r.params)
	if err != nil {
		return err
	}
	defer rows.Close()
	return rows.EachBatch(visit)
}

func (r *replicaRows) split(int) []source { return []source{r} }

func (r *replicaRows) narrow(_ context.Context, to *Layout) error {
	// Only times have a lower bound, since only they grow cold from one end.
	if to.Order != nil && to.from != Null {
		position := to.Order.positions[0]
		bound := expr.Literal(r.table.Columns[position].Type, expr.Value{Whole: to.from})
		r.condition = r.nameAt(position) + " >= " + bound.SQL(nil)
	}
	if to.Partition == nil {
		return nil
	}
	position := to.Partition.positions[0]
	if values := listValues(to, r.table.Columns[position].Type); values != nil {
		const listed = " AND (%s IN (SELECT unnest($values::VARCHAR[])::%s) OR %[1]s IS NULL)"
		r.condition += fmt.Sprintf(listed, r.nameAt(position), r.table.Columns[position].Type)
		r.params = map[string]any{"values": values}
	}
	return nil
}

// maxListedValues is where it is cheaper to be sent the rows that are not wanted.
const maxListedValues = 100_000

// listValues spells the values of a layout's partition whose slices take rows. It returns nil if that is all or
// very many of them, or if their type is not sure to be read back.
func listValues(l *Layout, typ schema.Type) []any {
	if !typ.Kind.IsInteger() && typ.Kind != schema.Varchar && typ.Kind != schema.UUID {
		return nil
	}
	entries, values, isAll := l.Partition.Dictionary.Entries(), []any{}, true
	for code := int64(1); code < int64(entries.Len()) && len(values) <= maxListedValues; code++ {
		if s := l.slices[code%maxSlices]; s != nil && s.from == absent {
			isAll = false
		} else if s != nil {
			values = append(values, string(row.AppendText(nil, &typ, entries.Value(code))))
		}
	}
	if isAll || len(values) > maxListedValues {
		return nil
	}
	return values
}
