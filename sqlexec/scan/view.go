package scan

import (
	"context"
	"math"
	"slices"

	"tarn/internal/store"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// view is all that one run of a scan reads. None of it changes.
type view struct {
	variables []expr.Value
	// pages is in the order of a runner's derived.
	pages []pages
	// lists has the chunks of each slice, and within the range of their order. all is set if there is no range.
	lists  []slice.Contents
	within interval
	all    bool

	// cut fills in the rest. rows counts those of the segments, deleted ones too.
	segments []segment
	rows     int
	// extent is the part of the range that has rows. It is zero if there is no range.
	extent interval
}

// segment is the rows of a chunk that are in a range.
type segment struct {
	body     *slice.Body
	dead     *slice.Dead
	from, to int
}

// open starts a view. It needs the table held, and finds out what is missing even after something is.
func (p *program) open(ctx context.Context, v *view, snapshot *store.Snapshot) error {
	a, f := &p.access, expr.Frame{Variables: v.variables}
	need := slice.Need{Fields: p.reads, Ordinary: p.ordinary, From: slice.Null}
	v.within, v.all = everything, len(a.bounds) == 0
	for i := range a.bounds {
		within := a.bounds[i].interval(&f)
		v.within = interval{max(v.within.low, within.low), min(v.within.high, within.high)}
	}
	if !v.all {
		if unit := unitOf(a.bounds[0].column.Type.Kind); v.within.low >= firstMoment/unit {
			need.From = min(v.within.low, lastMoment/unit)
		}
	}
	var unknown bool
	if a.partition != nil {
		var buffer []byte
		a.partition.each(&f, func(value expr.Value) {
			stored := bytesOf(&buffer, a.partition.operand.Type.Kind, value)
			if code := a.layout.Partition.Dictionary.Find(stored); code != 0 {
				need.Codes = append(need.Codes, code)
			} else {
				unknown = true
			}
		})
	}
	if f.Unsure {
		return expr.ErrUnsure
	}
	var err error
	if v.lists, err = a.layout.Chunks(need); err != nil {
		return err
	}
	if unknown {
		v.lists = append(v.lists, slice.Contents{})
	}
	v.pages = make([]pages, len(p.derived))
	for i, d := range p.derived {
		if v.pages[i], err = p.engine.current(ctx, d.table, snapshot); err != nil {
			return err
		}
	}
	return nil
}

// usualSegments spares most views the growing of their list.
const usualSegments = 32

// cut finds the segments, which needs no lock.
func (v *view) cut(order *slice.Field) {
	if v.lists == nil {
		return
	}
	low, high := int64(math.MaxInt64), int64(slice.Null)
	for _, list := range v.lists {
		v.segments = slices.Grow(v.segments, min(len(list.Chunks), usualSegments))
		for i := range list.Chunks {
			c := &list.Chunks[i]
			if !v.all && (c.High < v.within.low || c.Low > v.within.high) {
				continue
			}
			s := segment{c.Body, c.Dead, 0, c.Len}
			if !v.all && c.Low < v.within.low {
				s.from = c.Fields[order.ID].Search(v.within.low)
			}
			if !v.all && c.High > v.within.high {
				s.to = c.Fields[order.ID].Search(v.within.high + 1)
			}
			if s.from < s.to {
				v.segments, v.rows = append(v.segments, s), v.rows+s.to-s.from
				low, high = min(low, c.Low), max(high, c.High)
			}
		}
	}
	if v.lists = nil; !v.all {
		v.extent = interval{max(low, v.within.low), min(high, v.within.high)}
	}
}
