// Package mirror keeps the mirror: a DuckDB that has the catalog, with its keys and defaults, and no rows.
// Statements are parsed, tried and described in it, and it answers queries of the catalog.
package mirror

import (
	"context"
	"log/slog"
	"sync"

	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/sqlexec/instance"
)

const (
	// memoryBytes is a ceiling for catalog queries.
	memoryBytes = 128 << 20
	// maxKnownZones is twice the number of zones that have names. Offsets could make any number more.
	maxKnownZones = 1200
)

// Mirror is safe for concurrent use.
type Mirror struct {
	holder *instance.Holder
	mu     sync.RWMutex
	// zones holds the time zones that DuckDB has accepted.
	zones map[string]bool
}

// Open starts a mirror of the store's catalog.
func Open(data *store.Store, logger *slog.Logger) (*Mirror, error) {
	config := instance.Config{Store: data, Logger: logger, MemoryBytes: memoryBytes, Threads: 1, Objects: objectsOf}
	holder, err := instance.Hold(func(bool) (*instance.Instance, error) { return instance.Open(config) })
	return &Mirror{holder: holder, zones: map[string]bool{}}, err
}

func objectsOf(table *schema.Table) []instance.Object {
	name, columns := schema.Quote(table.Name), instance.ColumnList(table, true)+instance.PrimaryKey(table)
	return []instance.Object{{Create: "CREATE TABLE " + name + " (" + columns + ")", Drop: "DROP TABLE IF EXISTS " + name}}
}

// Close waits for running statements.
func (m *Mirror) Close() { m.holder.Close() }

// Use lends use a transaction that sees the catalog, and rolls it back.
func (m *Mirror) Use(ctx context.Context, catalog *schema.Catalog, zone string, use func(*instance.Session) error) error {
	return m.holder.Use(func(in *instance.Instance) error {
		current, err := in.Declare(ctx, catalog)
		if err != nil {
			return err
		}
		return in.Transact(current, zone, instance.ReadWrite, use)
	})
}

// CheckZone refuses a time zone that does not exist. It asks DuckDB once for one that does.
func (m *Mirror) CheckZone(zone string) error {
	m.mu.RLock()
	known := m.zones[zone]
	m.mu.RUnlock()
	if known {
		return nil
	}
	return m.holder.WithSession(zone, func(*instance.Session) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(m.zones) >= maxKnownZones {
			clear(m.zones)
		}
		m.zones[zone] = true
		return nil
	})
}
