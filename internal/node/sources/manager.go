// Package sources keeps the definitions of sources, and runs them while its node leads.
package sources

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/internal/ingest/source"
	"tarn/internal/store"
)

// Config is what sources are run with.
type Config struct {
	Store *store.Store
	// Connections has those of the server's flags, by folded name.
	Connections map[string]source.Connection
	// Admit waits for the memory of a load of some size.
	Admit func(ctx context.Context, bytes int64) (leave func(), err error)
	// Defaults works out those of a table's columns, in a time zone.
	Defaults func(ctx context.Context, table *schema.Table, zone string) func(column int) ([]byte, error)
	Logger   *slog.Logger
}

// Manager is safe for concurrent use.
type Manager struct {
	config Config
	life   context.Context
	end    context.CancelFunc
	ended  chan struct{}

	mu sync.Mutex
	// runners has one for each source that is not paused, by ID, while this node leads.
	runners map[string]*runner
	// claimed has the folded names of the sources that a statement is changing, each with a channel that is closed after it.
	claimed map[string]chan struct{}
}

// superviseEvery is how soon a new leader starts the sources.
const superviseEvery = 200 * time.Millisecond

// Start starts the sources that are stored.
func Start(config Config) *Manager {
	m := &Manager{config: config, ended: make(chan struct{}), runners: map[string]*runner{}, claimed: map[string]chan struct{}{}}
	m.life, m.end = context.WithCancel(context.Background())
	m.supervise()
	go func() {
		defer close(m.ended)
		for wait.For(m.life, superviseEvery) == nil {
			m.supervise()
		}
		m.supervise()
	}()
	return m
}

// Close returns once no source runs.
func (m *Manager) Close() {
	m.end()
	<-m.ended
}

// supervise runs just the sources that should. One that a statement has claimed is left to that.
func (m *Manager) supervise() {
	var retired []*runner
	m.mu.Lock()
	wanted := map[string]*schema.Source{}
	for _, each := range m.config.Store.Head().Catalog.Sources {
		if !each.IsPaused && !m.config.Store.Role.Follows() && m.life.Err() == nil && m.claimed[schema.Fold(each.Name)] == nil {
			wanted[each.ID] = each
		}
	}
	for id, r := range m.runners {
		if !reflect.DeepEqual(wanted[id], r.source) && m.claimed[schema.Fold(r.source.Name)] == nil {
			retired = append(retired, r)
			delete(m.runners, id)
		}
	}
	for id, each := range wanted {
		if m.runners[id] == nil {
			m.runners[id] = startRunner(m.life, &m.config, each)
		}
	}
	m.mu.Unlock()
	for _, r := range retired {
		r.stop()
	}
}

// claim gives one statement at a time a source's name.
func (m *Manager) claim(ctx context.Context, name string) (release func(), err error) {
	name, own := schema.Fold(name), make(chan struct{})
	for {
		m.mu.Lock()
		other := m.claimed[name]
		if other == nil {
			m.claimed[name] = own
		}
		if m.mu.Unlock(); other == nil {
			break
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return func() {
		m.mu.Lock()
		delete(m.claimed, name)
		m.mu.Unlock()
		close(own)
		m.supervise()
	}, nil
}

// halt stops a source that has been claimed, until it is released.
func (m *Manager) halt(source *schema.Source) {
	m.mu.Lock()
	r := m.runners[source.ID]
	delete(m.runners, source.ID)
	if m.mu.Unlock(); r != nil {
		r.stop()
	}
}

func (m *Manager) runnerOf(source *schema.Source) *runner {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.runners[source.ID]
}

// connectionOf needs the source's Kind only if it has one.
func (c *Config) connectionOf(source *schema.Source) (source.Connection, error) {
	connection := c.Connections[schema.Fold(source.Connection)]
	switch {
	case connection == nil:
		return nil, fault.Bad(fault.StateUndefinedObject, "this server has no connection %q; start it with --connection %s=URL", source.Connection, source.Connection)
	case source.Kind != "" && source.Kind != connection.Kind():
		return nil, fault.Bad(fault.StateBadParameter, "connection %q led to %s when the source was created, and now leads to %s; correct --connection", source.Connection, source.Kind, connection.Kind())
	}
	return connection, nil
}
