package instance

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
)

// LowPriority is a pool of threads of low priority, on which heavy queries slow lookups and cache hits
// less. DuckDB works on its caller's thread as well as on its own.
type LowPriority struct {
	tasks chan func()
	done  <-chan struct{}
}

// NewLowPriority returns a pool whose threads end with life.
func NewLowPriority(life context.Context) LowPriority {
	return LowPriority{make(chan func()), life.Done()}
}

// Do runs work on one of the threads, and waits for it.
func (p LowPriority) Do(work func() error) (err error) {
	panicked := make(chan any, 1)
	task := func() {
		defer func() {
			cause := recover()
			if cause != nil {
				cause = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			panicked <- cause
		}()
		err = work()
	}
	select {
	case p.tasks <- task:
	default:
		go p.serve(task)
	}
	if cause := <-panicked; cause != nil {
		panic(cause)
	}
	return err
}

// serve never unlocks its thread, which therefore ends with it.
func (p LowPriority) serve(task func()) {
	runtime.LockOSThread()
	lowerPriority()
	for {
		task()
		select {
		case task = <-p.tasks:
		case <-p.done:
			return
		}
	}
}
