package sqlexec

import "sync"

// maxKnownZones is twice the number of zones that have names. Offsets could make any number more.
const maxKnownZones = 1200

// knownZones holds the time zones that DuckDB has accepted.
type knownZones struct {
	mu    sync.RWMutex
	names map[string]bool
}

// CheckZone refuses a time zone that does not exist. It asks DuckDB once for one that does.
func (e *Executor) CheckZone(zone string) error {
	e.zones.mu.RLock()
	known := e.zones.names[zone]
	if e.zones.mu.RUnlock(); known {
		return nil
	}
	in, err := e.mirror.use()
	if err != nil {
		return err
	}
	defer in.users.Done()
	s, err := in.begin(nil, zone, readOnly)
	if err != nil {
		return in.explain(err)
	}
	s.release()
	e.zones.mu.Lock()
	defer e.zones.mu.Unlock()
	if e.zones.names == nil || len(e.zones.names) >= maxKnownZones {
		e.zones.names = map[string]bool{}
	}
	e.zones.names[zone] = true
	return nil
}
