package patch

import (
	"tarn/internal/base/row"
	"tarn/internal/store"
	"tarn/sqlexec/expr"
)

// partner is the fact rows that have one join key, and the row that they are joined to. When that
// row changes, their tallies move to other groups, and no fact row is read.
type partner struct {
	// passes says whether the rows count at all, and keys holds the group keys of the joined row.
	passes bool
	keys   string
	// tallies is by the group keys of the fact rows. Most partners have one, so the first is apart.
	first  *keyedTally
	others map[string]*keyedTally
}

type keyedTally struct {
	tally
	key string
}

// finder returns the joined table's row with a key, as of the snapshot that is being patched to.
type finder func(key []byte) (fields []byte, ok bool)

// setJoinKey encodes the parts as the joined table's key. One with a NULL part is empty.
func (g *groups) setJoinKey(part func(i int) []byte) {
	table, whole := g.join.scan.table, true
	g.joinKey = g.joinKey[:0]
	for i, position := range table.Key {
		if data := part(i); data != nil {
			g.joinKey = row.AppendKeyPart(g.joinKey, table.Columns[position].Type.Kind, data)
		} else {
			whole = false
		}
	}
	if !whole {
		g.joinKey = g.joinKey[:0]
	}
}

func (g *groups) loadJoinKey(fields []byte) (rest []byte) {
	g.setJoinKey(func(int) (data []byte) {
		data, fields = row.Next(fields)
		return data
	})
	return fields
}

// partner returns the partner of g.joinKey, and whether it has just been made.
func (g *groups) partner() (p *partner, isNew bool) {
	if p = g.partners[string(g.joinKey)]; p == nil {
		p, isNew = &partner{}, true
		g.partners[string(g.joinKey)] = p
	}
	return p, isNew
}

func (g *groups) setJoined(p *partner, passes bool, keys string) {
	if !passes {
		keys = ""
	}
	g.bytes += len(keys) - len(p.keys)
	p.passes, p.keys = passes, keys
}

// tallyOf returns a partner's tally for g.key, made if need be.
func (g *groups) tallyOf(p *partner) *keyedTally {
	if p.first != nil && p.first.key == string(g.key) {
		return p.first
	}
	found := p.others[string(g.key)]
	if found != nil {
		return found
	}
	found = &keyedTally{tally{partials: make([]expr.Partial, len(g.aggregates))}, string(g.key)}
	switch g.bytes += g.tallyBytes(found.key) + len(g.joinKey); {
	case p.first == nil:
		p.first = found
	case p.others == nil:
		p.others = map[string]*keyedTally{found.key: found}
	default:
		p.others[found.key] = found
	}
	return found
}

// groupOf weaves the two tables' group keys together.
func (g *groups) groupOf(p *partner, factKeys string) *group {
	sides := [2]string{factKeys, p.keys}
	g.merged = g.merged[:0]
	for i := range g.keys {
		side := &sides[0]
		if g.keys[i].ofJoined {
			side = &sides[1]
		}
		start := len(g.merged)
		g.merged = append(g.merged, *side...)
		_, rest := row.Next(g.merged[start:])
		g.merged, *side = g.merged[:len(g.merged)-len(rest)], (*side)[len(*side)-len(rest):]
	}
	return g.touch(g.merged)
}

func (g *groups) loadPartner(loaded *tally, fields []byte) {
	p, isNew := g.partner()
	if isNew {
		passes, rest := row.Next(fields)
		keys, _ := g.loadKeys(g.merged[:0], rest, true)
		g.setJoined(p, row.Bool(passes), string(keys))
	}
	own := g.tallyOf(p)
	if g.mergeTally(&own.tally, loaded, 1); p.passes {
		g.mergeTally(&g.groupOf(p, own.key).tally, loaded, 1)
	}
}

// look reads the joined row of g.joinKey.
func (g *groups) look(find finder) (passes bool, keys []byte) {
	f, columns := &g.joined, len(g.join.scan.table.Columns)
	var fields []byte
	if len(g.joinKey) > 0 {
		var ok bool
		if fields, ok = find(g.joinKey); !ok {
			f.GiveUp()
		}
	}
	if fields == nil && !g.join.outer {
		return false, nil
	} else if fields == nil {
		fields = make([]byte, columns)
	}
	if f.Load(fields, g.join.scan.table.Columns, g.join.scan.columns); !g.join.conditions.Hold(f) {
		return false, nil
	}
	g.merged = g.appendKeys(g.merged[:0], f, true)
	return true, g.merged
}

func (g *groups) addJoinedRow(f *expr.Frame, sign int64, find finder) {
	g.setJoinKey(func(i int) []byte {
		g.merged = expr.AppendField(g.merged[:0], g.join.keys[i].Type.Kind, g.join.evaluate[i](f))
		return row.At(g.merged, 0)
	})
	p, isNew := g.partner()
	if isNew {
		passes, keys := g.look(find)
		g.setJoined(p, passes, string(keys))
	}
	own := g.tallyOf(p)
	if g.addArguments(&own.tally, sign); p.passes {
		g.addArguments(&g.groupOf(p, own.key).tally, sign)
	}
	if own.rows > 0 {
		return
	}
	g.bytes -= g.tallyBytes(own.key) + len(g.joinKey)
	if delete(p.others, own.key); own == p.first {
		p.first = nil
	}
	if p.first == nil && len(p.others) == 0 {
		g.bytes -= len(p.keys)
		delete(g.partners, string(g.joinKey))
	}
}

// rejoin takes in a change to the joined table.
func (g *groups) rejoin(change store.RowChange, find finder) {
	fields := change.New
	if fields == nil {
		fields = change.Old
	}
	if fields == nil {
		return
	}
	g.setJoinKey(func(i int) []byte { return row.At(fields, g.join.scan.table.Key[i]) })
	p := g.partners[string(g.joinKey)]
	if p == nil {
		if g.join.fallible {
			g.look(find)
		}
		return
	}
	passes, keys := g.look(find)
	if passes == p.passes && (!passes || string(keys) == p.keys) {
		return
	}
	moved := string(keys)
	g.moveTallies(p, -1)
	g.setJoined(p, passes, moved)
	g.moveTallies(p, 1)
}

func (g *groups) moveTallies(p *partner, sign int64) {
	if !p.passes {
		return
	}
	if p.first != nil {
		g.mergeTally(&g.groupOf(p, p.first.key).tally, &p.first.tally, sign)
	}
	for _, own := range p.others {
		if !g.step() {
			return
		}
		g.mergeTally(&g.groupOf(p, own.key).tally, &own.tally, sign)
	}
}
