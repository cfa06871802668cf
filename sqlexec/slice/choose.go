package slice

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// count is the rows of one slice, all of them and those from the layout's lower bound on.
type count struct {
	number      int
	all, recent int64
}

// fromSQL spells the condition on the rows from the layout's lower bound on.
func (j *load) fromSQL() string {
	order := j.own.Order
	if order == nil || j.own.from == Null {
		return "true"
	}
	// Only times have a lower bound, since only they grow cold from one end.
	typ := j.table.Definition.Columns[order.positions[0]].Type
	return j.table.columnOf(order) + " >= " + expr.Literal(typ, expr.Value{Whole: j.own.from}).SQL(nil)
}

// census counts the rows of each slice that has any. It also gives every value of the partition its code,
// so that a value without one is known to have no rows.
func (j *load) census(ctx context.Context, session *instance.Session) ([]count, error) {
	partition, value := j.own.Partition, "NULL"
	if partition != nil {
		value = j.table.columnOf(partition)
	}
	counts := make([]count, len(j.own.slices))
	query := fmt.Sprintf("SELECT %s, count(*), count(*) FILTER (%s) FROM %s GROUP BY 1",
		value, j.fromSQL(), replica.Rows(j.table.Definition))
	err := session.Each(ctx, query, nil, func(fields []byte) error {
		number := 0
		if partition != nil {
			if number = int(partition.Dictionary.Add(row.At(fields, 0)) % maxSlices); partition.isUnfit() {
				return ErrNoRoom
			}
		}
		c := &counts[number]
		c.number, c.all, c.recent = number, c.all+row.Int(row.At(fields, 1)), c.recent+row.Int(row.At(fields, 2))
		return nil
	})
	return slices.DeleteFunc(counts, func(c count) bool { return c.all == 0 }), err
}

// choose decides which slices to fill, makes room for them, and returns the condition on their rows.
// It takes all rows if they fit with ease. Otherwise it takes those from the lower bound on, first of the
// slices that were asked for last, and then of the largest, which are asked for most.
func (j *load) choose(counts []count) (condition string, params map[string]any, some bool) {
	own := j.own
	rowBytes := j.rowBytes * float64(1+bits.OnesCount64(uint64(own.fields)))
	size := func(rows int64) int64 { return int64(float64(rows)*rowBytes) + chunkOverhead }
	for _, c := range counts {
		own.slices[c.number] = &slice{from: absent}
	}
	missing := slices.DeleteFunc(slices.Clone(counts), func(c count) bool {
		return j.state[c.number].has(own.fields, own.from)
	})
	var all, asked int64
	for _, c := range missing {
		all += size(c.all)
	}
	// With the disk, a few loads bring in everything. One slice may then be larger than memory.
	budget, spills := j.set.config.Bytes, j.set.disk.hasRoom(all)
	if spills && own.Partition != nil {
		own.from = Null
	}
	sizeOf := func(c count) int64 {
		rows := c.recent
		if own.from == Null {
			rows = c.all
		}
		if spills {
			return min(size(rows), budget/2)
		}
		return size(rows)
	}
	for _, c := range missing {
		// Nothing gives way to a slice that could not fit by itself, nor without the disk to one that nobody
		// has asked for.
		if sizeOf(c) <= budget*4/5 && (spills || j.state[c.number].used != 0 || len(j.known) == 0) {
			asked += sizeOf(c)
		}
	}
	j.room = j.set.makeRoom(min(asked+asked/4, budget*3/4), j.idle, func(s *slice) bool {
		number, own := j.known[s]
		return own && !j.state[number].has(j.own.fields, j.own.from)
	})
	if all <= j.room/2 {
		own.from = Null
	}
	slices.SortFunc(missing, func(a, b count) int {
		return cmp.Or(cmp.Compare(j.state[b.number].used, j.state[a.number].used), cmp.Compare(b.recent, a.recent))
	})
	// What is left over allows for a poor guess, for the dictionaries, and for rows to come.
	left, chosen := j.room*4/5, 0
	for _, c := range missing {
		if sizeOf(c) > left {
			j.partial = true
			continue
		}
		left, chosen = left-sizeOf(c), chosen+1
		own.slices[c.number] = &slice{fields: own.fields, from: own.from, used: max(j.state[c.number].used, 1)}
	}
	if condition = j.fromSQL(); chosen < len(counts) && own.Partition != nil {
		params = j.chosenValues()
	}
	if params != nil {
		partition := j.table.columnOf(own.Partition)
		typ := j.table.Definition.Columns[own.Partition.positions[0]].Type
		const listed = " AND (%s IN (SELECT unnest($values::VARCHAR[])::%s) OR %[1]s IS NULL)"
		condition += fmt.Sprintf(listed, partition, typ)
	}
	return condition, params, chosen > 0
}

// maxListedValues is where it is cheaper to be sent the rows that are not wanted.
const maxListedValues = 100_000

// chosenValues lists the values of the partition whose slices are to be filled. It may return nil.
func (j *load) chosenValues() map[string]any {
	partition := j.own.Partition
	entries, typ := partition.Dictionary.Entries(), j.table.Definition.Columns[partition.positions[0]].Type
	if !typ.Kind.IsInteger() && typ.Kind != schema.Varchar && typ.Kind != schema.UUID {
		return nil
	}
	values := []any{}
	for code := int64(1); code < int64(entries.Len()); code++ {
		if s := j.own.slices[code%maxSlices]; s == nil || s.from == absent {
			continue
		}
		values = append(values, string(row.AppendText(nil, &typ, entries.Value(code))))
		if len(values) > maxListedValues {
			return nil
		}
	}
	return map[string]any{"values": values}
}
