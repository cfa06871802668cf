package instance

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"tarn/sqlexec/duck"
)

// allWriters is the weight of a checkpoint in Instance.writing.
const allWriters = math.MaxInt32

// writersPatience is how long an urgent checkpoint holds new writers back, so that steady ones cannot starve it.
const writersPatience = 100 * time.Millisecond

// Checkpoint saves the file, unless a transaction is in the way. Reading goes on meanwhile, and writing waits.
// When life ends, it returns without waiting for the outcome.
func (in *Instance) Checkpoint(isUrgent bool) (saved bool, err error) {
	patient, cancel := context.WithTimeout(in.life, writersPatience)
	defer cancel()
	if in.life.Err() != nil ||
		!in.writing.TryAcquire(allWriters) && (!isUrgent || in.writing.Acquire(patient, allWriters) != nil) {
		return false, nil
	}
	outcome := make(chan error, 1)
	go func() {
		defer in.writing.Release(allWriters)
		outcome <- in.lowPriority.Do(func() error {
			s, err := in.Connect()
			if err != nil {
				return err
			}
			defer s.Release()
			return s.Exec("CHECKPOINT")
		})
	}()
	select {
	case err = <-outcome:
	case <-in.life.Done():
		err = context.Cause(in.life)
	}
	if busy := (*duck.Error)(nil); errors.As(err, &busy) && strings.HasPrefix(busy.Class, "Transaction") {
		return false, nil
	}
	return err == nil, err
}

// beginWriting waits for a checkpoint here, where a stop can end the wait, and not in DuckDB.
func (in *Instance) beginWriting() (end func(), err error) {
	if !in.writing.TryAcquire(1) {
		if err := in.writing.Acquire(in.life, 1); err != nil {
			return nil, err
		}
	}
	return func() { in.writing.Release(1) }, nil
}
