package lake

import "tarn/internal/base/schema"

// Erasures has the last erasure of each table that has had one. That of table 0 was of all, the dropped ones included.
type Erasures map[schema.TableID]Erasure

// Erasure tells every node that the lake has been rid of a table's dead rows, and that its derived data is to follow.
type Erasure struct {
	// At is when it began, in Unix nanoseconds, and Version the table's by then.
	At      int64         `json:"at"`
	Version schema.Commit `json:"version,omitempty"`
}

// CachingStorage is a Storage that keeps local copies.
type CachingStorage interface {
	// Forget removes the copies of all other objects than those to keep.
	Forget(keep func(name string) bool)
}

// ForgetUnused removes the local copies of the objects that the manifest does not name. A node that leaves their
// removal to another would keep them until they are displaced.
func (l *Lake) ForgetUnused() {
	if cache, isCaching := l.storage.(CachingStorage); isCaching {
		cache.Forget(func(name string) bool { return l.installed[name] })
	}
}
