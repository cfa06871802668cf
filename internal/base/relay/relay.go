// Package relay lets the two halves of a loop over many rows run on two cores.
package relay

import (
	"encoding/binary"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// batchBytes makes starting a goroutine cheap, and stays in a core's cache.
const batchBytes = 128 << 10

// Relay passes rows to a function, in order and one at a time, while its caller makes the next ones.
type Relay struct {
	consume        func(id schema.RowID, fields []byte) error
	filling, spare []byte
	// outcome is nil unless a batch is under way.
	outcome chan error
	err     error
}

// New returns a relay, which must end with Flush or Wait.
func New(consume func(id schema.RowID, fields []byte) error) *Relay { return &Relay{consume: consume} }

// Add copies a row. Its error may be that of an earlier one.
func (r *Relay) Add(id schema.RowID, fields []byte) error {
	if r.filling = row.AppendBytes(binary.LittleEndian.AppendUint64(r.filling, uint64(id)), fields); len(r.filling) < batchBytes {
		return nil
	}
	if err := r.Wait(); err != nil {
		return err
	}
	batch, outcome := r.filling, make(chan error, 1)
	r.filling, r.spare, r.outcome = r.spare[:0], batch, outcome
	go func() {
		var err error
		defer func() { outcome <- err }()
		// The caller could recover from a panic on its own goroutine, and this one would end the process.
		defer fault.Recover(&err)
		err = r.pass(batch)
	}()
	return nil
}

func (r *Relay) pass(batch []byte) (err error) {
	for len(batch) > 0 && err == nil {
		fields, rest := row.Next(batch[8:])
		batch, err = rest, r.consume(schema.RowID(binary.LittleEndian.Uint64(batch)), fields)
	}
	return err
}

// Wait returns once the function is not running.
func (r *Relay) Wait() error {
	if r.outcome != nil {
		r.err, r.outcome = <-r.outcome, nil
	}
	return r.err
}

// Flush returns once the function has had every row.
func (r *Relay) Flush() error {
	if r.Wait() == nil {
		r.filling, r.err = nil, r.pass(r.filling)
	}
	return r.err
}
