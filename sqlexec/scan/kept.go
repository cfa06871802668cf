package scan

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"tarn/internal/base/memory"
	"tarn/internal/base/wait"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/relation"
	"tarn/sqlexec/slice"
)

// kept follows a large scan that is asked for again and again, with the same values and a range of about one
// length. It keeps the groups, so that the work follows the rows that change, enter the range or leave it (V3).
type kept struct {
	state memory.Holding[keptGroups]
	// lock guards the rest, and the state.
	lock *wait.Lock
	// waits counts down the plain runs until groups are kept, and wasted counts those in a row that were of no use.
	waits, wasted int
	// last is the extent of the last view, and steady counts the views in a row that were near the one before.
	last   interval
	steady int
}

// keptGroups is a runner with the groups of a view.
type keptGroups struct {
	*runner
	last *view
	// filledBytes is its size when it was new. Groups and values that have left are not forgotten.
	filledBytes int
	// moving is set while the groups are of neither view, and so stays set after a panic.
	moving bool
}

// keptFromChunks is the size of a scan below which a fresh one costs too little to be worth state.
const keptFromChunks = 4

// keptBytes is about the memory of a kept without its groups.
const keptBytes = 256

// keptFor returns nil for a scan that is small, or the first of its kind.
func (e *Engine) keptFor(p *program, v *view) *kept {
	if !p.Grouped || v.rows < keptFromChunks*e.Slices.ChunkRows() {
		return nil
	}
	var buffer [128]byte
	key := append(binary.AppendUvarint(buffer[:0], p.id), byte(4*math.Log2(float64(v.rows))))
	for _, position := range p.variables {
		value := &v.variables[position]
		if value.Large != nil {
			return nil
		}
		key = binary.AppendVarint(append(key, byte(truth(value.Null))), value.Whole)
		key = binary.AppendUvarint(key, math.Float64bits(value.Float))
		key = append(binary.AppendUvarint(key, uint64(len(value.Bytes))), value.Bytes...)
	}
	found := e.kept.Get(key)
	if found == nil {
		e.kept.Put(key, &kept{lock: wait.NewLock()}, keptBytes)
	}
	return found
}

// errNotKept means that a plain run is to answer.
var errNotKept = errors.New("no groups are kept")

// minSteady tells a range that slides from ranges that people choose, which are near one another only by chance.
const minSteady = 3

// isNear reports whether two extents differ by a small part of their length.
func isNear(a, b interval) bool {
	distance := math.Abs(float64(a.low)-float64(b.low)) + math.Abs(float64(a.high)-float64(b.high))
	return distance <= (float64(b.high)-float64(b.low))/32
}

// maxWasted bounds the plain runs between two tries to about a thousand.
const maxWasted = 10

func (k *kept) run(limits *limits, p *program, v *view, first int64) (rows relation.Rows, whole bool, err error) {
	if err := k.lock.Acquire(limits.ctx); err != nil {
		return nil, false, err
	}
	defer k.lock.Release()
	states, state := p.engine.states, k.state.Value()
	if k.steady++; !isNear(k.last, v.extent) {
		k.steady = 0
	}
	if k.last = v.extent; state != nil && !state.moving && isNear(state.last.extent, v.extent) {
		if err = state.move(limits, v); err == nil {
			rows, whole, err = state.result(limits.arena, first)
		}
		if size := state.bytes(); err == nil && size <= 4*state.filledBytes {
			k.waits, k.wasted = 0, 0
			p.engine.KeptScans.Add(1)
			states.Hold(&k.state, state, size)
			return rows, whole, nil
		}
		// A view that is too far from the last leaves the groups as they were.
		if !errors.Is(err, errNotKept) {
			states.Drop(&k.state)
		}
	}
	if k.steady < minSteady {
		return nil, false, errNotKept
	}
	if k.waits--; k.waits >= 0 {
		return nil, false, errNotKept
	}
	k.waits, k.wasted = 2<<k.wasted-2, min(k.wasted+1, maxWasted)
	r, err := newRunner(p)
	if err != nil {
		return nil, false, err
	}
	state = &keptGroups{runner: r, last: v}
	r.groups.reset(true)
	r.bind(v)
	if err = r.fill(limits); err == nil {
		rows, whole, err = state.result(limits.arena, first)
	}
	if errors.Is(err, errMemory) {
		return nil, false, errNotKept
	} else if err == nil {
		state.filledBytes = state.bytes()
		states.Hold(&k.state, state, state.filledBytes)
	}
	return rows, whole, err
}

func (k *keptGroups) bytes() int {
	return k.groups.bytes() + 8*batchRows*(k.vectors+1) + 32*len(k.last.segments)
}

func (k *keptGroups) result(arena *relation.Arena, first int64) (relation.Rows, bool, error) {
	rows, whole, err := k.groups.result(arena, first)
	if err == nil && k.frame.Unsure {
		err = expr.ErrUnsure
	}
	return rows, whole, err
}

// portion is some rows of a chunk.
type portion struct {
	body *slice.Body
	rows slice.Rows
}

// difference is the rows to add and to take back.
type difference struct {
	come, gone []portion
	rows       int
}

func (d *difference) note(list *[]portion, body *slice.Body, rows slice.Rows) {
	if len(rows) > 0 {
		*list, d.rows = append(*list, portion{body, rows}), d.rows+len(rows)
	}
}

// move brings the groups to a view, which may be an earlier one. It fails with errNotKept, and changes
// nothing, if a plain run would be about as quick.
func (k *keptGroups) move(limits *limits, to *view) error {
	d, changed := &difference{}, k.changedKeys(to)
	old, skipped := k.last.segments, map[*slice.Body]*segment{}
	for i := range to.segments {
		s := &to.segments[i]
		// Most chunks are where they were, so few have to be remembered.
		for len(old) > 0 && old[0].body != s.body && skipped[s.body] == nil {
			skipped[old[0].body], old = &old[0], old[1:]
		}
		before := skipped[s.body]
		if delete(skipped, s.body); before == nil && len(old) > 0 {
			before, old = &old[0], old[1:]
		}
		if k.compare(d, before, s, changed); d.rows > to.rows/2 {
			return errNotKept
		}
	}
	for i := range old {
		skipped[old[i].body] = &old[i]
	}
	for _, s := range skipped {
		if d.note(&d.gone, s.body, s.live()); d.rows > to.rows/2 {
			return errNotKept
		}
	}
	k.moving = true
	// Adding first lets an extreme be replaced, where taking back first would lose it.
	for _, step := range []struct {
		view     *view
		portions []portion
		sign     int64
	}{{to, d.come, 1}, {k.last, d.gone, -1}} {
		k.bind(step.view)
		for _, p := range step.portions {
			k.chunk = p.body
			for rows := range slices.Chunk(p.rows, batchRows) {
				k.groups.add(k.passing(rows), step.sign)
			}
			if err := limits.check(k.runner, 0); err != nil {
				return err
			}
		}
	}
	k.last, k.moving = to, false
	k.bind(to)
	return nil
}

func (s *segment) live() slice.Rows {
	if s.dead == nil {
		return slice.Span(s.from, s.to)
	}
	return s.dead.Skip(make(slice.Rows, s.to-s.from), slice.Span(s.from, s.to))
}

func (s *segment) has(row int) bool { return s.from <= row && row < s.to && !s.dead.Has(uint16(row)) }

// compare notes how a segment differs from the one of its chunk before, which may be nil.
func (k *keptGroups) compare(d *difference, before, after *segment, changed []changedKeys) {
	if before == nil {
		d.note(&d.come, after.body, after.live())
		return
	}
	var come, gone slice.Rows
	if *before != *after {
		for row := min(before.from, after.from); row < max(before.to, after.to); row++ {
			if was, is := before.has(row), after.has(row); is && !was {
				come = append(come, uint16(row))
			} else if was && !is {
				gone = append(gone, uint16(row))
			}
		}
	}
	d.note(&d.come, after.body, come)
	d.note(&d.gone, after.body, gone)
	rejoined := k.rejoined(after, changed)
	rejoined = slices.DeleteFunc(rejoined, func(row uint16) bool {
		return !before.has(int(row)) || !after.has(int(row))
	})
	d.note(&d.come, after.body, rejoined)
	d.note(&d.gone, after.body, rejoined)
}

// changedKeys marks the codes of a join's key whose joined row has changed in what the scan reads of it.
type changedKeys struct {
	codes *vector
	marks []uint8
}

func (k *keptGroups) changedKeys(to *view) (changed []changedKeys) {
	for i, d := range k.derived {
		if d.join < 0 {
			continue
		}
		before, after, codes := &k.last.pages[i], &to.pages[i], k.joinKeys[d.join]
		for code, end := 0, min(before.len, after.len); code < end; code++ {
			if code%pageLength == 0 && before.list[code/pageLength] == after.list[code/pageLength] {
				code += pageLength - 1
			} else if before.at(code) != after.at(code) {
				at := slices.IndexFunc(changed, func(c changedKeys) bool { return c.codes == codes })
				if at < 0 {
					entries := codes.dictionary.Entries()
					at, changed = len(changed), append(changed, changedKeys{codes, make([]uint8, entries.Len())})
				}
				changed[at].marks[code] = 1
			}
		}
	}
	return changed
}

// rejoined returns the rows of a segment, live or not, that have one of the changed keys as of the last view.
func (k *keptGroups) rejoined(s *segment, changed []changedKeys) (rows slice.Rows) {
	k.chunk = s.body
	for _, c := range changed {
		for batch := range slices.Chunk(slice.Span(s.from, s.to), batchRows) {
			rows = append(rows, k.marked(k.selected[:], batch, c.codes, c.marks)...)
		}
	}
	if len(changed) > 1 {
		slices.Sort(rows)
	}
	return slices.Compact(rows)
}
