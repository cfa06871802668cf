package scan

import (
	"slices"
	"sync"
)

// collected holds the values of all groups, for an aggregate that needs them all at once.
type collected struct {
	values []int64
	// groups has the group of each value. It is empty while they are all of group 0.
	groups []int32
	// sorted and ends are for each, and spare and marks for its visitors.
	sorted, spare []int64
	ends          []int
	marks         []uint64
}

// collections are shared by all programs, since they are large and mostly idle.
var collections = sync.Pool{New: func() any { return new(collected) }}

// collector takes a collection when it needs one.
type collector struct {
	held *collected
	null int64
}

func (c *collector) collect(groups []int32, count int, values []int64) {
	if c.held == nil {
		c.held = collections.Get().(*collected)
	}
	held, null := c.held, c.null
	if count > 1 {
		held.groups = grown(held.groups, len(held.values))
	}
	if !slices.Contains(values, null) {
		if held.values = append(held.values, values...); count > 1 {
			held.groups = append(held.groups, groups...)
		}
		return
	}
	for i, v := range values {
		if v == null {
			continue
		}
		if held.values = append(held.values, v); count > 1 {
			held.groups = append(held.groups, groups[i])
		}
	}
}

// each visits the values of each group that has any, and then gives the collection back.
// A visit may put them in another order.
func (c *collector) each(count int, visit func(group int, values []int64, held *collected)) {
	held := c.held
	if held == nil {
		return
	}
	defer c.release()
	if len(held.groups) == 0 {
		if len(held.values) > 0 {
			visit(0, held.values, held)
		}
		return
	}
	if slices.IsSorted(held.groups) {
		for start := 0; start < len(held.groups); {
			length, _ := slices.BinarySearch(held.groups[start:], held.groups[start]+1)
			visit(int(held.groups[start]), held.values[start:start+length], held)
			start += length
		}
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
	for i, group := range held.groups {
		sorted[ends[group]] = held.values[i]
		ends[group]++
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
		held.values, held.groups, c.held = held.values[:0], held.groups[:0], nil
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

func boundsIn(values []int64) (low, high int64) {
	low, high = values[0], values[0]
	for _, v := range values {
		low, high = min(low, v), max(high, v)
	}
	return low, high
}
