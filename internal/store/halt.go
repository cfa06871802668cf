package store

import (
	"fmt"
	"runtime/debug"

	"tarn/internal/base/fault"
)

// contain turns a panic into an error. It is for work that only reads the store and writes new files,
// so that nothing is left half changed.
func (s *Store) contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.config.Logger.Error("work on the store's files panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("a fault in tarn, of which the server's log has the details: %v", cause)
		}
	}()
	return work()
}

// halt is for a panic after which memory may differ from the log (S8). Call it before the locks are
// given back.
func (s *Store) halt(cause any) error {
	s.config.Logger.Error("the store panicked and takes no more writes; acknowledged writes are safe",
		"cause", cause, "stack", string(debug.Stack()))
	err := fault.New(fault.Unavailable, fault.StateUnavailable,
		"the server has met a fault in tarn, and must be started again; its log has the details")
	if s.halted.CompareAndSwap(nil, &err) && s.config.OnHalt != nil {
		s.config.OnHalt()
	}
	return err
}

// Halted returns an error once the store takes no more writes until it is opened again.
func (s *Store) Halted() error {
	if err := s.halted.Load(); err != nil {
		return *err
	}
	return nil
}
