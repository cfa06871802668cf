package sqlexec

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// humbly runs work on a thread of low priority, so that heavy queries slow lookups and cache hits
// less. DuckDB works on its caller's thread as well as on its own.
func (e *Executor) humbly(work func()) {
	panicked := make(chan any, 1)
	task := func() {
		defer func() {
			cause := recover()
			if cause != nil {
				cause = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			panicked <- cause
		}()
		work()
	}
	select {
	case e.humbleTasks <- task:
	default:
		go e.serveHumbly(task)
	}
	if cause := <-panicked; cause != nil {
		panic(cause)
	}
}

// serveHumbly never unlocks its thread, which therefore ends with it.
func (e *Executor) serveHumbly(task func()) {
	runtime.LockOSThread()
	lowerPriority()
	for {
		task()
		select {
		case task = <-e.humbleTasks:
		case <-e.life.Done():
			return
		}
	}
}
