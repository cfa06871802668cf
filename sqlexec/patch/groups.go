package patch

import (
	"github.com/google/btree"

	"tarn/internal/base/row"
	"tarn/internal/store"
	"tarn/sqlexec/expr"
)

// tally is the partial aggregates of a set of rows.
type tally struct {
	rows     int64
	partials []expr.Partial
}

// group is a row of the aggregation.
type group struct {
	tally
	// key holds the fields of GROUP BY.
	key   string
	dirty bool
	// output holds the fields of the answer's row, and rank its place. rank is empty while the
	// group is not in the answer.
	output []byte
	rank   string
}

// answerBytes is the memory of output and rank.
func (each *group) answerBytes() int { return cap(each.output) + len(each.rank) }

// groups is the state of a patchable query.
type groups struct {
	*summary
	byKey map[string]*group
	dirty []*group
	// ranked holds the groups that pass HAVING, in the answer's order.
	ranked *btree.BTreeG[*group]
	// partners holds the fact rows' tallies by join key.
	partners map[string]*partner
	*allowance

	// The frames are for old rows, new rows and joined rows.
	before, after, joined expr.Frame
	key, joinKey, merged  []byte
	arguments             []expr.Value
}

// groupOverhead is the memory of a group besides its key, partials, output and rank.
const groupOverhead = 256

func newGroups(s *summary, allowed *allowance) *groups {
	g := &groups{summary: s, allowance: allowed, byKey: map[string]*group{}, partners: map[string]*partner{}}
	g.arguments = make([]expr.Value, len(s.aggregates))
	g.ranked = btree.NewG(16, func(a, b *group) bool { return a.rank < b.rank })
	if len(s.keys) == 0 {
		g.touch(nil)
	}
	return g
}

func (g *groups) unsure() bool { return g.before.Unsure || g.after.Unsure || g.joined.Unsure }

// tallyBytes leaves out the text of a min or max, which is counted as it comes and goes.
func (g *groups) tallyBytes(key string) int {
	size := groupOverhead + len(key)
	for i := range g.aggregates {
		size += g.aggregates[i].Bytes()
	}
	return size
}

// touch returns the group with a key, made if need be, and notes that it is about to change.
func (g *groups) touch(key []byte) *group {
	found := g.byKey[string(key)]
	if found == nil {
		found = &group{tally: tally{partials: make([]expr.Partial, len(g.aggregates))}, key: string(key)}
		g.byKey[found.key] = found
		g.bytes += g.tallyBytes(found.key)
	}
	if !found.dirty {
		found.dirty, g.dirty = true, append(g.dirty, found)
	}
	return found
}

func (g *groups) remove(empty *group) {
	delete(g.byKey, empty.key)
	g.bytes -= g.tallyBytes(empty.key)
}

func (g *groups) mergeTally(into, other *tally, sign int64) {
	into.rows += sign * other.rows
	for i := range g.aggregates {
		p := &into.partials[i]
		g.bytes -= cap(p.Value.Bytes)
		g.aggregates[i].Merge(p, &other.partials[i], sign)
		g.bytes += cap(p.Value.Bytes)
	}
}

// addArguments adds the row whose arguments are in g.arguments, or takes it back.
func (g *groups) addArguments(into *tally, sign int64) {
	into.rows += sign
	for i := range g.aggregates {
		p := &into.partials[i]
		g.bytes -= cap(p.Value.Bytes)
		g.aggregates[i].Add(p, g.arguments[i], sign)
		g.bytes += cap(p.Value.Bytes)
	}
}

// appendKeys appends the fields of the group keys that one of the tables gives.
func (g *groups) appendKeys(dst []byte, f *expr.Frame, ofJoined bool) []byte {
	for i := range g.keys {
		if key := &g.keys[i]; key.ofJoined == ofJoined {
			v := key.evaluate(f)
			f.Unsure = f.Unsure || v.IsNegativeZero()
			dst = expr.AppendField(dst, key.Type.Kind, v)
		}
	}
	return dst
}

// loadKeys is appendKeys for the keys at the front of a row that DuckDB has computed.
func (g *groups) loadKeys(dst, fields []byte, ofJoined bool) (keys, rest []byte) {
	for i := range g.keys {
		if key := &g.keys[i]; key.ofJoined == ofJoined {
			var data []byte
			data, fields = row.Next(fields)
			v := expr.Decode(key.Type.Kind, data)
			g.after.Unsure = g.after.Unsure || v.IsNegativeZero()
			dst = expr.AppendField(dst, key.Type.Kind, v)
		}
	}
	return dst, fields
}

// loader returns the visitor for the rows of summary.query.
func (g *groups) loader() func(fields []byte) error {
	loaded := tally{partials: make([]expr.Partial, len(g.aggregates))}
	return func(fields []byte) error {
		if g.join != nil {
			fields = g.loadJoinKey(fields)
		}
		g.key, fields = g.loadKeys(g.key[:0], fields, false)
		rows, fields := row.Next(fields)
		loaded.rows = row.Int(rows)
		for i := range g.aggregates {
			fields = g.aggregates[i].Load(&loaded.partials[i], fields)
		}
		if g.join != nil {
			g.loadPartner(&loaded, fields)
		} else if loaded.rows > 0 {
			g.mergeTally(&g.touch(g.key).tally, &loaded, 1)
		}
		return nil
	}
}

// apply takes in a change to the fact table. Adding first lets an extreme be replaced by a better one.
func (g *groups) apply(fact *sieve, change store.RowChange, find finder) {
	old, current := fact.sift(&g.before, &g.after, change)
	if current {
		g.addRow(&g.after, 1, find)
	}
	if old {
		g.addRow(&g.before, -1, find)
	}
}

func (g *groups) addRow(f *expr.Frame, sign int64, find finder) {
	g.key = g.appendKeys(g.key[:0], f, false)
	for i := range g.aggregates {
		g.arguments[i] = g.aggregates[i].ArgumentOf(f)
	}
	if f.Unsure {
		return
	}
	if g.join != nil {
		g.addJoinedRow(f, sign, find)
	} else {
		g.addArguments(&g.touch(g.key).tally, sign)
	}
}
