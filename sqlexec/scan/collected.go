package scan

import (
	"slices"
	"sync"
)

// collected holds the values of all groups, for an aggregate that needs them all at once.
type collected struct {
	values []int64
	// While the groups come one after another, runs has where each ends. Otherwise groups has each value's.
	runs   []groupRun
	groups []int32
	// sorted and ends are for each, and selector and marks for its visitors.
	sorted   []int64
	selector selector
	ends     []int
	marks    []uint64
}

type groupRun struct {
	group int64
	end   int
}

// collections are shared by all programs, since they are large and mostly idle.
var collections = sync.Pool{New: func() any { return new(collected) }}

// collector takes a collection when it needs one.
type collector struct {
	held *collected
	null int64
}

func (c *collector) collect(to *placing, values []int64) {
	if c.held == nil {
		c.held = collections.Get().(*collected)
	}
	held, null, start := c.held, c.null, len(c.held.values)
	held.values = slices.Grow(held.values, len(values))
	into, kept := held.values[start:][:len(values)], 0
	if to.groups == nil && len(held.groups) == 0 &&
		(len(held.runs) == 0 || held.runs[len(held.runs)-1].group <= to.one) {
		for _, v := range values {
			into[kept] = v
			kept += int(truth(v != null))
		}
		if last := len(held.runs) - 1; last >= 0 && held.runs[last].group == to.one {
			held.runs = held.runs[:last]
		}
		held.values, held.runs = held.values[:start+kept], append(held.runs, groupRun{to.one, start + kept})
		return
	}
	for _, run := range held.runs {
		for len(held.groups) < run.end {
			held.groups = append(held.groups, int32(run.group))
		}
	}
	held.groups, held.runs = slices.Grow(held.groups, len(values)), held.runs[:0]
	groups := held.groups[start:][:len(values)]
	for i, v := range values {
		into[kept], groups[kept] = v, int32(to.groupOf(i))
		kept += int(truth(v != null))
	}
	held.values, held.groups = held.values[:start+kept], held.groups[:start+kept]
}

// each visits the values of each group that has any, and then gives the collection back.
// A visit may put them in another order.
func (c *collector) each(count int, visit func(group int, values []int64, held *collected)) {
	held := c.held
	if held == nil {
		return
	}
	defer c.release()
	start := 0
	for _, run := range held.runs {
		if start < run.end {
			visit(int(run.group), held.values[start:run.end], held)
		}
		start = run.end
	}
	if len(held.groups) == 0 {
		return
	}
	held.ends = grown(held.ends[:0], count+1)
	ends, sorted := held.ends, slices.Grow(held.sorted[:0], len(held.values))[:len(held.values)]
	for _, group := range held.groups {
		ends[group+1]++
	}
	for group := range count {
		ends[group+1] += ends[group]
	}
	for i, values := 0, held.values; i < len(values); i++ {
		end := &ends[held.groups[i]]
		sorted[*end] = values[i]
		*end++
	}
	held.sorted = sorted
	for group, start := 0, 0; group < count; group++ {
		if start < ends[group] {
			visit(group, sorted[start:ends[group]], held)
		}
		start = ends[group]
	}
}

func (c *collector) release() {
	if held := c.held; held != nil {
		held.values, held.runs, held.groups, c.held = held.values[:0], held.runs[:0], held.groups[:0], nil
		collections.Put(held)
	}
}

// bytes allows for what each and its visitors will take.
func (c *collector) bytes() int {
	if c.held == nil {
		return 0
	}
	return 16*len(c.held.values) + 12*len(c.held.groups)
}
