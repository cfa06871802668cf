package lake

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"tarn/lake/delta"
)

// Collect gives up the objects that are not in the manifest, a table's newest Delta version, a Pin
// or one of inUse (L4). Those that an outside reader may know wait for Expire, and the others are
// removed. It reports whether it spared any, so that another call is worthwhile later.
func (l *Lake) Collect(inUse []*Table) (spared bool, err error) {
	unused := map[string]bool{}
	l.mu.Lock()
	for name, held := range l.objects {
		if !held && !l.installed[name] {
			unused[name] = true
		}
	}
	for pin := range l.pins {
		for name := range pin.names {
			spared = spared || unused[name]
			delete(unused, name)
		}
	}
	l.mu.Unlock()
	for _, table := range slices.Concat(inUse, l.stagedTables()) {
		for _, file := range table.Files {
			for _, name := range file.objectsWithVector() {
				spared = spared || unused[name]
				delete(unused, name)
			}
		}
	}
	unpublished := map[string]bool{}
	for table, part := range l.parts {
		if current := l.published[table]; current != nil {
			for _, name := range current.objects(table) {
				delete(unused, name)
			}
		} else if !part.Definition.IsState {
			unpublished[tableObject(table, "")] = true
		}
	}
	// In this order a Delta log loses its oldest versions first.
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		dir, _ := path.Split(name)
		switch {
		case !mayBePublished(name) && l.shared:
			l.retire(name)
		case !mayBePublished(name):
			err = errors.Join(err, l.remove(name))
		case !unpublished[strings.TrimSuffix(dir, delta.LogDir+"/")]:
			l.retire(name)
		}
	}
	return spared, errors.Join(err, l.sweep())
}

// SweptStorage is a Storage in which an object that was never committed can leave parts that no listing shows.
type SweptStorage interface {
	// Sweep removes the parts of the objects that are abandoned.
	Sweep(isAbandoned func(name string) bool) error
}

const sweepEvery = time.Hour

func (l *Lake) sweep() error {
	storage, isSwept := l.storage.(SweptStorage)
	if !isSwept || time.Since(l.sweptAt) < sweepEvery {
		return nil
	}
	l.sweptAt = time.Now()
	return storage.Sweep(func(name string) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return ownObject.MatchString(name) && !l.objects[name]
	})
}

func mayBePublished(name string) bool {
	kind := path.Ext(name)
	return kind == ".parquet" || kind == ".bin" || kind != temporarySuffix && isInDeltaLog(name)
}

func isInDeltaLog(name string) bool { return strings.Contains(name, delta.LogDir) }

// retiredObject is one that nothing has named since a moment.
type retiredObject struct {
	name  string
	since time.Time
}

func (l *Lake) retire(name string) {
	object := &retiredObject{name, time.Now()}
	l.retired[name], l.expiring = object, append(l.expiring, object)
	l.forget(name)
}

// revive releases a name that is used again, and keeps Expire from taking it for the earlier object.
func (l *Lake) revive(name string) {
	delete(l.retired, name)
	l.release(name)
}

// Expire removes the objects that Collect gave up at least this long ago.
func (l *Lake) Expire(retention time.Duration) error {
	for ; len(l.expiring) > 0 && time.Since(l.expiring[0].since) >= retention; l.expiring = l.expiring[1:] {
		if object := l.expiring[0]; l.retired[object.name] == object {
			if err := l.storage.Remove(object.name); err != nil {
				return err
			}
			delete(l.retired, object.name)
		}
	}
	return nil
}

func (l *Lake) remove(name string) error {
	err := l.storage.Remove(name)
	if err == nil {
		l.forget(name)
	}
	return err
}

func (l *Lake) forget(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.objects, name)
}
