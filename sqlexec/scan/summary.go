package scan

import (
	"fmt"
	"math/bits"
	"slices"
	"sync/atomic"

	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// summary is a chunk's rows, aggregated by all that a scan tells them apart by: the fields that its filters and
// keys read, and the steps of its times. The filters and keys work on it as on the chunk, whatever their
// variables, so a long range costs by its two ends. It holds until a row of the chunk is deleted (V4).
type summary struct {
	dead *slice.Dead
	// body has one of the rows of each combination, and rows counts them all. parts has each input's states.
	// They are nil if the chunk has been seen only once, or if isUseless.
	body      *slice.Body
	rows      []int32
	parts     []merger
	isUseless bool
}

// merger is an accumulator whose states can be added up.
type merger interface {
	accumulator
	// empty returns another of its kind, or nil if this one cannot merge after all.
	empty() merger
	// merge adds the states that another has at some places.
	merge(to *placing, from merger, places slice.Rows)
}

// summaries is what the scans that can share summaries know of them.
type summaries struct{ useful, useless atomic.Int64 }

func (*summaries) Bytes() int64 { return 0 }

// summarising is the part of a runner that makes summaries and reads them.
type summarising struct {
	// fields and steps tell rows apart. names describes the steps and the inputs.
	fields slice.Fields
	steps  []*vector
	names  []string
	// inArgument is set while the argument of an aggregate is being compiled.
	inArgument bool
	// shared is nil if the scan has no summaries.
	shared *summaries
	places [batchRows]uint16
	groups [batchRows]int64
}

// planSummaries follows compiling. The arguments have to be the same for every request and every commit.
func (g *groups) planSummaries() {
	r, s := g.r, &g.r.summarising
	for _, in := range g.inputs {
		if m, merges := in.accumulator.(merger); !merges || m.empty() == nil {
			return
		}
	}
	for _, t := range r.Aggregates {
		if t.Argument != nil && (t.Argument.Sources > 1 || hasVariable(t.Argument)) {
			return
		}
	}
	if s.fields&r.access.layout.Order.Bit() == 0 {
		name := fmt.Sprintf("summaries %x %q %q", s.fields, r.zone, s.names)
		s.shared = r.table.Derive(name, func(*slice.Dictionary) slice.Derived { return &summaries{} }).(*summaries)
	}
}

func hasVariable(t *expr.Term) (has bool) {
	t.Visit(func(part *expr.Term) bool {
		has = has || part.Op == expr.OpVariable
		return !has
	})
	return has
}

const (
	// A summary has at most one row for this many, and a chunk needs a part of the full size to get one.
	minShrink    = 4
	minChunkPart = 32
	// Summaries are given up once this many more chunks have been too varied than have not.
	maxUseless = 32
)

// summaryOf returns nil if a segment's own rows are to be read. A chunk gets its summary at its second visit,
// since the newest ones are soon merged.
func (g *groups) summaryOf(s *segment) *summary {
	shared := g.r.summarising.shared
	if shared == nil || g.kept || s.to-s.from < max(s.body.Len, g.r.engine.Slices.ChunkRows()/minChunkPart) {
		return nil
	}
	known, _ := s.body.Note(shared).(*summary)
	switch isCurrent := known != nil && known.dead == s.dead; {
	case isCurrent && known.body != nil:
		return known
	case isCurrent && known.isUseless, !g.r.engine.Slices.HasRoomForNotes(),
		shared.useless.Load() > maxUseless+shared.useful.Load():
	case isCurrent:
		made, bytes := g.summarise(s)
		if s.body.SetNote(shared, made, bytes); !made.isUseless {
			shared.useful.Add(1)
			return made
		} else if 2*s.body.Len > g.r.engine.Slices.ChunkRows() {
			shared.useless.Add(1)
		}
	default:
		s.body.SetNote(shared, &summary{dead: s.dead}, summaryBytes)
	}
	return nil
}

// summaryBytes is the memory of a summary besides its rows.
const summaryBytes = 128

func (g *groups) summarise(s *segment) (made *summary, bytes int) {
	r, by := g.r, &g.r.summarising
	made = &summary{dead: s.dead}
	for _, in := range g.inputs {
		made.parts = append(made.parts, in.accumulator.(merger).empty())
	}
	// A scan may tell no rows apart, and then they all have this value.
	in := [][]int64{make([]int64, batchRows)}
	for range bits.OnesCount64(uint64(by.fields)) {
		in = append(in, r.buffer())
	}
	in = append(in, make([][]int64, len(by.steps))...)
	combinations, wasUnsure := newTuples(len(in)), r.frame.Unsure
	defer combinations.reset()
	var firsts slice.Rows
	r.chunk = s.body
	for rows := range slices.Chunk(s.live(), batchRows) {
		in[0] = in[0][:len(rows)]
		for i, left := 1, uint64(by.fields); left != 0; i, left = i+1, left&(left-1) {
			in[i] = s.body.Fields[bits.TrailingZeros64(left)].Gather(in[i], rows)
		}
		for i, step := range by.steps {
			in[len(in)-1-i] = step.values(rows)
		}
		to := placing{groups: combinations.assign(by.groups[:], in), count: combinations.count(), sign: 1}
		made.rows = grown(made.rows, to.count)
		for i, number := range to.groups {
			if made.rows[number]++; made.rows[number] == 1 {
				firsts = append(firsts, rows[i])
			}
		}
		for i, part := range made.parts {
			part.add(&to, g.inputs[i].argument(rows))
		}
		// The filters may leave out the row that Go is unsure of.
		if r.frame.Unsure || to.count > s.body.Len/minShrink {
			r.frame.Unsure = wasUnsure
			return &summary{dead: s.dead, isUseless: true}, summaryBytes
		}
	}
	made.body, bytes = s.body.Excerpt(by.fields|r.access.layout.Order.Bit(), firsts)
	for _, part := range made.parts {
		bytes += part.bytes()
	}
	return made, summaryBytes + bytes + 4*cap(made.rows)
}

// addSummary adds those of a summary's rows that pass the filters.
func (g *groups) addSummary(s *summary) {
	r, by := g.r, &g.r.summarising
	r.chunk = s.body
	for batch := range slices.Chunk(slice.Span(0, s.body.Len), batchRows) {
		rows := r.passing(batch)
		if len(rows) == 0 {
			continue
		}
		to := placing{sign: 1}
		for i, key := range g.keys {
			g.in[i] = key.values(rows)
		}
		if len(g.keys) > 0 {
			to.groups = g.numbers.assign(g.of[:], g.in)
		}
		to.count = g.numbers.count()
		g.rows = grown(g.rows, to.count)
		for i, row := range rows {
			g.rows[to.groupOf(i)] += int64(s.rows[row])
		}
		for i := range g.inputs {
			in, places := &g.inputs[i], rows
			if g.placing = to; g.only != nil && g.only != in.accumulator {
				continue
			}
			if in.passes != nil {
				places, g.placing.groups = by.places[:0], by.groups[:0]
				for j, holds := range in.passes.values(rows) {
					if holds == 1 {
						places, g.placing.groups = append(places, rows[j]), append(g.placing.groups, to.groupOf(j))
					}
				}
			}
			in.accumulator.(merger).merge(&g.placing, s.parts[i], places)
		}
	}
}
