package patch

// allowance ends the work on a query when its state has grown too large, or its caller says so (P3).
type allowance struct {
	// bytes is about the memory of the groups.
	bytes, maxBytes int
	stop            func() bool
	steps           int
	stopped         bool
}

// stepsPerAsking is how many rows or groups are worked on between two calls of stop.
const stepsPerAsking = 32

// spent stays true once stop has been.
func (a *allowance) spent() bool { return a.stopped || a.bytes > a.maxBytes }

// ask reports whether the work may go on.
func (a *allowance) ask() bool {
	a.stopped = a.stopped || a.stop()
	return !a.spent()
}

// step is ask for work that is too small to call stop for each time.
func (a *allowance) step() bool {
	if a.steps++; a.steps%stepsPerAsking == 0 {
		return a.ask()
	}
	return !a.spent()
}
