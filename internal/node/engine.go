// Package node chooses how a request is answered, whatever door it came through: by key, from
// the result cache, or by the executor.
package node

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/internal/store/attach"
	"tarn/resultcache"
	"tarn/sqlexec"
	"tarn/sqlexec/patch"
)

// Config is an engine's parts and limits.
type Config struct {
	Store      *store.Store
	Executor   *sqlexec.Executor
	CacheBytes int64
	// PatchBytes bounds the state that keeps answers current. Zero turns patching off.
	PatchBytes int
	// QueryTimeout bounds a reading query, its waiting included.
	QueryTimeout time.Duration
	// SlowQuery is the time from which a statement is logged. Zero logs none.
	SlowQuery time.Duration
	Attach    attach.Config
	Logger    *slog.Logger
}

// Outcome says how an answer came about.
type Outcome uint8

// The outcomes.
const (
	Bypass Outcome = iota
	Hit
	Stale
	Miss
	Patched
	Lookup
	// Outcomes counts them.
	Outcomes
)

func (o Outcome) String() string {
	return [...]string{"bypass", "hit", "stale", "miss", "patched", "lookup"}[o]
}

// Role is what a request may do. Each includes those before it.
type Role uint8

// The roles.
const (
	Reader Role = iota + 1
	Writer
	Admin
)

// Require refuses an action that needs a higher role.
func (r Role) Require(needed Role, action string) error {
	if r >= needed {
		return nil
	}
	return fault.New(fault.Forbidden, fault.StateForbidden, "%s needs the %s token", action, [...]string{Reader: "read", Writer: "write", Admin: "admin"}[needed])
}

// Stats counts what an engine has done.
type Stats struct {
	Queries         [Outcomes]atomic.Int64
	Lookups, RowsIn atomic.Int64
	// Upkeep counts what changes have done to the answers that are maintained.
	Upkeep [patch.Outcomes]atomic.Int64
}

// Engine is safe for concurrent use.
type Engine struct {
	Stats    Stats
	Store    *store.Store
	Executor *sqlexec.Executor
	Keeper   *patch.Keeper
	Attached *attach.Manager

	config Config
	closed chan struct{}
	cache  *resultcache.Cache
	costs  costs
	// ranTooLong ends a live query that has used up QueryTimeout by itself.
	ranTooLong error

	encoders  atomic.Pointer[encoders]
	shapes    shapes
	spellings spellings
}

// New returns an engine with an empty cache.
func New(config Config) (*Engine, error) {
	cache, err := resultcache.New(resultcache.Config{Bytes: config.CacheBytes, TempDir: config.Store.TempDir(), Idle: config.Executor.Idle})
	if err != nil {
		return nil, err
	}
	e := &Engine{Store: config.Store, Executor: config.Executor, config: config, cache: cache, closed: make(chan struct{})}
	e.ranTooLong = errTimeLimit(config.QueryTimeout, "--query-timeout")
	e.costs.byShape = map[uint64]*rankedCost{}
	e.shapes.byKey, e.shapes.maxBytes = map[string]*shape{}, config.CacheBytes/8
	e.Keeper = patch.NewKeeper(config.Store, config.Executor, config.PatchBytes)
	e.Attached = attach.Open(config.Attach, config.Store, config.Executor, config.Logger)
	go e.dropColdState()
	return e, nil
}

// Close stops the engine's own work. The store and the executor stay open.
func (e *Engine) Close() {
	close(e.closed)
	e.Attached.Close()
	e.cache.Close()
}

// Reply is an answer. One with a Body must be released.
type Reply struct {
	// Bytes holds the answer unless there is a Body. It extends the buffer that the caller gave.
	Bytes   []byte
	Body    *resultcache.Body
	Commit  schema.Commit
	Outcome Outcome
	Age     time.Duration
	// Took is set for a query that Ready did not answer.
	Took time.Duration
	// Written is set, and there are no bytes, for a statement that returns no rows.
	Written *sqlexec.Written
	// Returned marks the rows of a write's RETURNING clause.
	Returned bool
	// Next is the cursor for the next page of a prefix lookup.
	Next string
}

// Release ends the use of the reply's Body.
func (r *Reply) Release() {
	if r.Body != nil {
		r.Body.Release()
	}
}

// maxRetries bounds how often a statement starts over because the catalog changed under it.
const maxRetries = 100

func retrying(attempt func() error) (err error) {
	for range maxRetries {
		if err = attempt(); errors.Is(err, sqlexec.ErrReopened) {
			return attempt()
		}
		if !errors.Is(err, sqlexec.ErrRetry) {
			return err
		}
	}
	return err
}

// encoders holds the JSON encoder of each table of one catalog, in its order.
type encoders struct {
	catalog *schema.Catalog
	objects []atomic.Pointer[format.Object]
}

// encodersFor gives a request that is behind a schema change encoders of its own.
func (e *Engine) encodersFor(catalog *schema.Catalog) *encoders {
	for {
		current := e.encoders.Load()
		if current != nil && current.catalog == catalog {
			return current
		}
		fresh := &encoders{catalog: catalog, objects: make([]atomic.Pointer[format.Object], len(catalog.Tables))}
		if current != nil && current.catalog.Version > catalog.Version || e.encoders.CompareAndSwap(current, fresh) {
			return fresh
		}
	}
}

func (c *encoders) object(table *schema.Table) *format.Object {
	position, _ := c.catalog.Position(table.ID)
	object := c.objects[position].Load()
	if object == nil {
		object = format.NewObject(table.Fields())
		c.objects[position].Store(object)
	}
	return object
}
