// Package memory holds the parts of a server to one budget. Each part has an account in a ledger,
// and reserves its bytes there before it takes them.
//
// An account is for work, such as a request's body, or for a cache. A cache takes only what is
// free, and gives it back when work needs it.
package memory

import "sync"

// Ledger is a budget. It is safe for concurrent use.
type Ledger struct {
	mu sync.Mutex
	// free is negative while the caches have yet to give back what work has taken.
	total, free, work int64
	caches            []*Account
}

// NewLedger returns a ledger in which all is free.
func NewLedger(bytes int64) *Ledger { return &Ledger{total: bytes, free: bytes} }

// Account is what one part holds. It never holds more than its own limit.
type Account struct {
	ledger      *Ledger
	limit, held int64
	// shrink is nil for work.
	shrink func(bytes int64)
}

// ForWork opens an account that may push the caches out.
func (l *Ledger) ForWork(limit int64) *Account { return &Account{ledger: l, limit: limit} }

// ForCache opens an account for a cache. shrink must release that many bytes, or all that it can.
// It is called by whoever reserves for work, and never from this account's own Reserve.
func (l *Ledger) ForCache(limit int64, shrink func(bytes int64)) *Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := &Account{ledger: l, limit: limit, shrink: shrink}
	l.caches = append(l.caches, account)
	return account
}

// Reserve takes the bytes, or else takes nothing and reports false.
func (a *Account) Reserve(bytes int64) bool {
	if !a.take(bytes) {
		return false
	}
	for a.shrink == nil {
		largest, owed := a.ledger.debt()
		if owed <= 0 {
			break
		}
		largest.shrink(owed)
	}
	return true
}

func (a *Account) take(bytes int64) bool {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	room := l.free
	if a.shrink == nil {
		room = l.total - l.work
	}
	if bytes > min(room, a.limit-a.held) {
		return false
	}
	a.add(bytes)
	return true
}

// debt returns the cache that holds most, and by how much the ledger is overdrawn.
func (l *Ledger) debt() (largest *Account, owed int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, cache := range l.caches {
		if largest == nil || cache.held > largest.held {
			largest = cache
		}
	}
	return largest, -l.free
}

// Release gives back bytes that were reserved.
func (a *Account) Release(bytes int64) {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	a.add(-bytes)
}

// add needs the ledger's lock.
func (a *Account) add(bytes int64) {
	a.held += bytes
	a.ledger.free -= bytes
	if a.shrink == nil {
		a.ledger.work += bytes
	}
}

// Held returns the bytes that the account has reserved.
func (a *Account) Held() int64 {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	return a.held
}
