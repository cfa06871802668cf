// Package limit bounds the functions that make a large value from a small argument, whose results DuckDB does not
// count against its memory.
//
// In each session a macro hides each of them. It calls the real function, and passes one argument through a guard,
// which works out the size of the results for a batch of rows before they are made.
package limit

import (
	"fmt"
	"strings"
	"sync"

	"tarn/internal/base/fault"
	"tarn/internal/base/memory"
	"tarn/sqlexec/duck"
)

// Pool is the memory that the results of these functions may take at one time, in all statements.
type Pool struct {
	bytes   int64
	account *memory.Account
}

// NewPool returns a pool of this size.
func NewPool(bytes int64) *Pool { return &Pool{bytes, memory.NewLedger(bytes).ForWork(bytes)} }

// Install adds the guards to an instance. Each of its sessions must then run Macros.
func (p *Pool) Install(db *duck.DB) error {
	spelling := duck.Spelling{Statement: Bypassed, Column: columnName}
	return db.AddGuards(guards(), func() duck.Meter { return &meter{pool: p} }, spelling)
}

// meter counts a statement's largest batch at each of its calls, since a call keeps its last results.
type meter struct {
	pool *Pool

	mu              sync.Mutex
	bySite          map[uint64]int64
	total, reserved int64
	// refusal stands until Reset, since DuckDB's optimiser passes over an error and tries again.
	refusal error
}

// A statement has this part of the pool's size without reserving it, so that small values are never refused.
const freeFraction = 64

// These end the messages of refusals, which come back from DuckDB as text.
const (
	tooLarge = "make smaller values, or raise --memory-gb"
	tooMany  = "other statements are making large values; retry shortly"
)

func (m *meter) Charge(guard string, site uint64, cost float64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refusal == nil {
		m.refusal = m.charge(strings.TrimPrefix(guard, guardPrefix), site, cost)
	}
	return m.refusal
}

func (m *meter) Refusal() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.refusal
}

func (m *meter) charge(name string, site uint64, cost float64) error {
	more := cost - float64(m.bySite[site])
	if more <= 0 {
		return nil
	}
	if wanted := float64(m.total) + more; wanted > float64(m.pool.bytes) {
		const message = "with the results of %s() the statement's values would take %.0f MiB, and the limit is %d MiB; %s"
		return fmt.Errorf(message, name, wanted/(1<<20), m.pool.bytes>>20, tooLarge)
	}
	total := m.total + int64(more)
	if lacking := total - m.pool.bytes/freeFraction - m.reserved; lacking > 0 {
		if !m.pool.account.Reserve(lacking) {
			return fmt.Errorf("there is no memory for the results of %s(): %s", name, tooMany)
		}
		m.reserved += lacking
	}
	if m.bySite == nil {
		m.bySite = map[uint64]int64{}
	}
	m.bySite[site], m.total = int64(cost), total
	return nil
}

func (m *meter) Reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.reserved > 0 {
		m.pool.account.Release(m.reserved)
	}
	m.bySite, m.total, m.reserved, m.refusal = nil, 0, 0, nil
}

// Refusal returns the error for the user if a message of DuckDB is from a guard, and otherwise nil.
func Refusal(message string) error {
	message, _, _ = strings.Cut(strings.TrimPrefix(message, "Invalid Input Error: "), "\n")
	switch {
	case strings.HasSuffix(message, tooLarge):
		return fault.Bad(fault.StateLimit, "%s", message)
	case strings.HasSuffix(message, tooMany):
		return fault.New(fault.Overloaded, fault.StateOverloaded, "%s", message)
	}
	return nil
}
