// Package node is the one way in. A door decodes a request, hands it to the Node with its Caller,
// and encodes the Reply. The node decides about rights, freshness and leadership, and which path
// answers: by key, from the result cache, by a patch, from slices, or by the executor.
package node

import (
	"log/slog"
	"runtime"
	"time"

	"tarn/internal/base/memory"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/internal/ingest/source"
	"tarn/internal/node/endpoint"
	"tarn/internal/node/erasure"
	"tarn/internal/node/sources"
	"tarn/internal/node/upkeep"
	"tarn/internal/store"
	"tarn/internal/store/attach"
	"tarn/resultcache"
	"tarn/sqlexec"
	"tarn/sqlexec/slice"
)

// Config is a node's parts and limits.
type Config struct {
	Store    *store.Store
	Executor *sqlexec.Executor
	// Memory is the ledger in which the state for patching, and what is known of queries, are counted.
	Memory *memory.Ledger
	// CacheBytes bounds the result cache, and PatchBytes the state that keeps its answers current.
	CacheBytes, PatchBytes int64
	// SliceBytes bounds the slices. ChunkRows is for tests, and zero otherwise.
	SliceBytes int64
	ChunkRows  int
	// Untimed is for tests too: no path is abandoned for being slow, so a busy machine changes no outcome.
	Untimed bool
	// LoadBytes bounds the loads that run at once. Memory must have room for its LoadMemory.
	LoadBytes int64
	// QueryTimeout bounds a reading query, its waiting included.
	QueryTimeout time.Duration
	// SlowQuery is the time from which a statement is logged. Zero logs none.
	SlowQuery time.Duration
	Attach    attach.Config
	// Connections has what sources may follow, by folded name.
	Connections map[string]source.Connection
	Logger      *slog.Logger
}

// Node is safe for concurrent use. It exports none of its parts, so no door can go round it.
type Node struct {
	store    *store.Store
	executor *sqlexec.Executor
	attached *attach.Manager
	sources  *sources.Manager
	eraser   *erasure.Eraser
	slices   *slice.Set
	logger   *slog.Logger

	gate      gate
	keys      *keyReader
	queries   *queries
	endpoints *endpoints
	watcher   *watcher
	writer    *writer
	loads     loads
	counts    counts
}

// New returns a node with an empty cache.
func New(config Config) (*Node, error) {
	data, executor := config.Store, config.Executor
	cache, err := upkeep.NewCache(resultcache.Config{Bytes: config.CacheBytes, TempDir: data.TempDir(), Idle: executor.Idle})
	if err != nil {
		return nil, err
	}
	line, err := wait.NewLine()
	if err != nil {
		cache.Close()
		return nil, err
	}
	n := &Node{store: data, executor: executor, logger: config.Logger, gate: gate{data}}
	n.loads = newLoads(config.Memory, config.LoadBytes)
	n.attached = attach.Start(config.Attach, data, executor.Replica, config.Logger)
	timeout := newTimeLimit(config.QueryTimeout, "--query-timeout")
	n.keys = &keyReader{store: data, views: executor.Views, timeout: timeout, bodies: &cache.Bodies, counts: &n.counts}
	n.keys.batching = make(chan struct{}, max(2, runtime.GOMAXPROCS(0)))
	n.slices = slice.NewSet(slice.Config{
		Store: data, Replica: executor.Replica, Ledger: config.Memory, Logger: config.Logger,
		Bytes: config.SliceBytes, ChunkRows: config.ChunkRows,
	})
	keeper := upkeep.NewKeeper(upkeep.Config{
		Store: data, Executor: executor, Cache: cache, Slices: n.slices, Ledger: config.Memory, Line: line,
		CacheBytes: config.CacheBytes, StateBytes: config.PatchBytes, Untimed: config.Untimed,
	})
	slow := slowLog{config.SlowQuery, config.Logger}
	n.queries = &queries{
		store: data, executor: executor, attached: n.attached, keys: n.keys, cache: cache, slow: slow,
		costs:   costs{byShape: map[costKey]*rankedCost{}},
		limits:  endpoint.NewLimits(config.Memory, sqlexec.Slots()/2),
		keeper:  keeper,
		shapes:  &shapes{executor: executor, byKey: memory.NewCache[*shape](config.Memory, config.CacheBytes/8)},
		timeout: timeout,
	}
	n.endpoints = &endpoints{queries: n.queries, gate: n.gate, logger: config.Logger, byName: map[string]*servedEndpoint{}}
	n.watcher = newWatcher(data, keeper)
	n.writer = &writer{store: data, executor: executor, attached: n.attached, bodies: &cache.Bodies, counts: &n.counts, slow: slow}
	n.sources = sources.Start(sources.Config{
		Store: data, Connections: config.Connections, Logger: config.Logger,
		Admit: n.loads.await, Defaults: executor.Mirror.Defaults,
	})
	n.eraser = erasure.Start(erasure.Config{Store: data, Executor: executor, Slices: n.slices, Logger: config.Logger})
	return n, nil
}

// Close stops the node's own work. The store and the executor stay open.
func (n *Node) Close() {
	n.eraser.Close()
	n.sources.Close()
	n.queries.keeper.Close()
	n.attached.Close()
	n.queries.cache.Close()
	n.slices.Close()
}

// Commit returns the newest commit that this node has.
func (n *Node) Commit() schema.Commit { return n.store.Head().Commit }

// DuckDBVersion is the version of the embedded DuckDB.
func DuckDBVersion() string { return sqlexec.Version() }
