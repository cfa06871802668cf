package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/memory"
	"tarn/internal/node"
	"tarn/internal/store"
	"tarn/internal/store/attach"
	"tarn/serve"
	"tarn/sqlexec"
)

type serveCommand struct {
	Data         string        `default:"./tarn-data" env:"TARN_DATA" placeholder:"DIR" help:"Where the data lives (${default}). It is created if missing."`
	Addr         string        `default:"127.0.0.1:8080" env:"TARN_ADDR" placeholder:"HOST:PORT" help:"Where to serve HTTP (${default})."`
	MemoryGB     float64       `name:"memory-gb" env:"TARN_MEMORY_GB" placeholder:"N" help:"The memory budget in GiB (a third of the machine or its cgroup)."`
	Backlog      int           `default:"500000" env:"TARN_BACKLOG" help:"Rows that may wait in the tail. Past it writers wait, then get 429."`
	QueryTimeout time.Duration `default:"30s" env:"TARN_QUERY_TIMEOUT" help:"The time limit of a reading query, waiting included. Past it: 504."`
	MaxBodyMB    float64       `name:"max-body-mb" default:"16" env:"TARN_MAX_BODY_MB" help:"The largest body of SQL or keys, in MiB. Past it: 413."`
	MaxLoadGB    float64       `name:"max-load-gb" default:"256" env:"TARN_MAX_LOAD_GB" help:"The largest body for /append, in GiB. Past it: 413."`
	SlowQuery    time.Duration `default:"1s" env:"TARN_SLOW_QUERY" help:"Log a statement that takes longer. 0 logs none."`
	AllowAttach  []string      `env:"TARN_ALLOW_ATTACH" placeholder:"DIR" help:"A directory or s3://BUCKET/PREFIX in which attached data may lie. It can be repeated."`
	AttachPoll   time.Duration `default:"2s" env:"TARN_ATTACH_POLL" help:"How often to look for changes to attached files. With 0, only a refresh does."`
	Retain       time.Duration `default:"15m" env:"TARN_RETAIN" help:"How long a file stays for outside readers after the last Delta version that named it."`
	LogLevel     slog.Level    `default:"info" env:"TARN_LOG_LEVEL" help:"debug, info, warn or error."`

	Lake     lakeFlags       `embed:"" group:"Lake"`
	Cluster  clusterFlags    `embed:"" group:"Cluster"`
	Access   accessFlags     `embed:"" group:"Access"`
	Sources  connectionFlags `embed:"" group:"Sources"`
	Postgres postgresFlags   `embed:"" group:"Postgres"`
	Flight   flightFlags     `embed:"" group:"Flight"`
}

func (serveCommand) Help() string {
	return `Examples:

    tarn serve
    tarn serve --data /var/lib/tarn --addr :8080 --admin-token-file /etc/tarn/admin`
}

const (
	// tierEvery bounds what a restart replays when writes are few.
	tierEvery    = 10 * time.Second
	catchUpEvery = 5 * time.Second
)

func (c *serveCommand) Validate() error {
	if c.MemoryGB != 0 && !(c.MemoryGB >= minMemoryGB && c.MemoryGB < 1<<20) {
		return fmt.Errorf("--memory-gb must be at least %g", minMemoryGB)
	}
	if c.Backlog < 1 || c.QueryTimeout <= 0 || !(c.MaxBodyMB > 0 && c.MaxBodyMB <= 1024) || !(c.MaxLoadGB > 0 && c.MaxLoadGB < 1<<30) {
		return errors.New("--backlog, --query-timeout, --max-body-mb and --max-load-gb must be above 0, and --max-body-mb at most 1024")
	}
	if c.AttachPoll < 0 || c.Retain < 0 {
		return errors.New("--attach-poll and --retain cannot be negative")
	}
	return c.Cluster.check(c.Lake.Location, c.Retain)
}

// Run listens before it recovers, so that /healthz answers during a long recovery.
func (c *serveCommand) Run() error {
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel}))
	shares := divideMemory(c.MemoryGB)
	debug.SetMemoryLimit(shares.goHeap)
	go releaseGarbage(stopping)
	config := serve.Config{
		MaxBodyBytes: int64(c.MaxBodyMB * (1 << 20)), MaxLoadBytes: int64(c.MaxLoadGB * (1 << 30)),
		Version: version(), MemoryBytes: shares.total, Logger: logger,
	}
	bodies := serve.ConcurrentBodies * config.MaxBodyBytes
	work := bodies + shares.patching + node.LoadMemory(shares.loads)
	config.Memory = memory.NewLedger(max(shares.slices+max(shares.ledger, bodies), work))
	address, err := net.ResolveTCPAddr("tcp", c.Addr)
	if err != nil {
		return fmt.Errorf("--addr must be HOST:PORT: %w", err)
	}
	if config.Access, config.TLS, err = c.Access.read(); err != nil {
		return err
	}
	if err := c.Access.checkExposure(config.Access, address); err != nil {
		return err
	}
	if err := c.Sources.read(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address.String())
	if err != nil {
		return fmt.Errorf("%w; choose another address with --addr", err)
	}
	if err := c.Cluster.locate(listener, config.TLS != nil); err != nil {
		return errors.Join(err, listener.Close())
	}
	server, served := serve.New(config), make(chan error, 3)
	others, err := listen(&c.Access, config.Access, served, c.Postgres.door(config, server), c.Flight.door(config, server))
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	go func() { served <- server.Serve(listener) }()
	go c.Access.reloadOn(stopping, hangUps, server, others, logger)

	n, closeNode, err := c.open(stopping, shares, config.Memory, logger)
	if errors.Is(err, errStopped) {
		return nil
	} else if err != nil {
		return err
	}
	addresses, metrics := others.ready(n)
	server.Ready(n, metrics...)
	attributes := []any{"addr", listener.Addr().String(), "data", c.Data, "commit", n.Commit(), "memory_mib", shares.total >> 20}
	logger.Info("serving", append(attributes, addresses...)...)
	select {
	case err = <-served:
	case <-stopping.Done():
	}
	// A second signal ends the process at once, which loses nothing either.
	stop()
	logger.Info("finishing the requests in flight")
	awaitOthers := others.shutdown(c.QueryTimeout)
	return errors.Join(err, server.Shutdown(context.Background()), awaitOthers(), closeNode())
}

func (c *serveCommand) open(ctx context.Context, shares memoryShares, ledger *memory.Ledger, logger *slog.Logger) (*node.Node, func() error, error) {
	allowed, err := attach.Allow(c.AllowAttach)
	if err != nil {
		return nil, nil, fmt.Errorf("--allow-attach: %w", err)
	}
	// Outside readers are told where the tables are.
	dir, err := filepath.Abs(c.Data)
	if err != nil {
		return nil, nil, err
	}
	openLake, err := c.Lake.opener()
	if err != nil {
		return nil, nil, err
	}
	data, closeStore, err := c.Cluster.openStore(ctx, store.Config{
		FS: vfs.Default, Dir: dir, Lake: openLake, BacklogRows: c.Backlog, TierEvery: tierEvery, Retention: c.Retain, Logger: logger,
		TailBytes: int(shares.tail), FeedBytes: int(shares.feed), IndexBytes: shares.index, SortBytes: int(shares.sort),
		MaxRowCacheBytes: shares.maxRows,
	})
	if err != nil {
		return nil, nil, err
	}
	go memory.Lend(ctx, memory.LendLimit(shares.total, shares.executor, runtime.GOMAXPROCS(0)), data.RowCache())
	buckets, err := c.Lake.buckets(c.AllowAttach, data)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("--allow-attach: %w", err), closeStore())
	}
	executor, err := sqlexec.Open(sqlexec.Config{Store: data, MemoryBytes: shares.executor, ViewBytes: shares.views, CatchUpEvery: catchUpEvery, AttachDirs: append(buckets.Dirs(), allowed...), Buckets: buckets, Logger: logger})
	if err != nil {
		return nil, nil, errors.Join(err, closeStore())
	}
	closeParts := func() error {
		executor.Close()
		return closeStore()
	}
	n, err := node.New(node.Config{
		Store: data, Executor: executor, CacheBytes: shares.results, PatchBytes: shares.patching, Memory: ledger,
		SliceBytes: shares.slices, LoadBytes: shares.loads, QueryTimeout: c.QueryTimeout, SlowQuery: c.SlowQuery,
		Attach: attach.Config{Allowed: allowed, Buckets: buckets, Catalogs: c.Sources.catalogs, PollEvery: c.AttachPoll}, Logger: logger,
		Connections: c.Sources.byName,
	})
	if err != nil {
		return nil, nil, errors.Join(err, closeParts())
	}
	return n, func() error {
		n.Close()
		return closeParts()
	}, nil
}
