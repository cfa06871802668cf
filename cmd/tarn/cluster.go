package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/internal/store/backup"
	"tarn/internal/store/cluster"
	"tarn/lake"
)

type clusterFlags struct {
	Log       string `env:"TARN_LOG" placeholder:"nats://HOST:PORT,…" help:"Be one node of a cluster, whose log is in these NATS servers. It needs --lake."`
	ReadOnly  bool   `env:"TARN_READ_ONLY" help:"Never lead. Writes are still passed to the leader."`
	Advertise string `env:"TARN_ADVERTISE" placeholder:"URL" help:"Where the other nodes reach this one, if not at --addr."`
}

// minRetain leaves followers the time to read a manifest.
const minRetain = time.Second

func (f *clusterFlags) check(location string, retain time.Duration) error {
	if f.Log == "" {
		if f.ReadOnly || f.Advertise != "" {
			return errors.New("--read-only and --advertise are for a node of a cluster, and need --log")
		}
		return nil
	}
	// The messages leave the URLs out, since they may hold passwords.
	for server := range strings.SplitSeq(f.Log, ",") {
		if parsed, err := url.Parse(strings.TrimSpace(server)); err != nil || parsed.Scheme != "nats" && parsed.Scheme != "tls" || parsed.Host == "" || strings.Trim(parsed.Path, "/") != "" {
			return errors.New("--log takes URLs such as nats://host:4222 or tls://user:password@host:4222, with commas between them")
		}
	}
	f.Advertise = strings.TrimSuffix(f.Advertise, "/")
	parsed, err := url.Parse(f.Advertise)
	switch {
	case f.Advertise != "" && (err != nil || parsed.Host == "" || f.Advertise != "http://"+parsed.Host && f.Advertise != "https://"+parsed.Host):
		return fmt.Errorf("--advertise takes a URL such as http://10.0.0.5:8080, without a path, not %q", f.Advertise)
	case location == "":
		return errors.New("--log needs --lake, with a bucket or a directory that all nodes share")
	case retain < minRetain:
		return fmt.Errorf("with --log, --retain must be at least %s, since the other nodes read the files", minRetain)
	}
	return nil
}

// locate works out --advertise from where the server listens.
func (f *clusterFlags) locate(listener net.Listener, encrypted bool) error {
	switch address := listener.Addr().(*net.TCPAddr); {
	case f.Log == "", f.ReadOnly, f.Advertise != "":
	case address.IP.IsUnspecified():
		return errors.New("--addr names every address of this machine; say with --advertise at which URL the other nodes reach it")
	case encrypted:
		f.Advertise = "https://" + address.String()
	default:
		f.Advertise = "http://" + address.String()
	}
	return nil
}

var errStopped = errors.New("the node was stopped before it had joined its cluster")

// stopServer finishes the requests in flight. The store's Close then makes the exit a failure, so that
// a supervisor starts the server again.
func stopServer() { _ = syscall.Kill(os.Getpid(), syscall.SIGTERM) }

// openStore returns, in a cluster, once the store has caught up.
func (f *clusterFlags) openStore(ctx context.Context, config store.Config) (_ *store.Store, closeStore func() error, err error) {
	config.Shared, config.OnHalt = f.Log != "", stopServer
	data, err := store.Open(config)
	if err != nil || !config.Shared {
		return data, data.Close, err
	}
	node, err := cluster.Join(ctx, data, cluster.Config{Servers: f.Log, URL: f.Advertise, ReadOnly: f.ReadOnly, KeepLog: config.Retention, Logger: config.Logger})
	if err != nil && ctx.Err() != nil {
		return nil, nil, cmp.Or(data.Close(), errStopped)
	} else if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("join the cluster: %w", err), data.Close())
	}
	return data, func() error {
		node.Close()
		return data.Close()
	}, nil
}

func restoreForCluster(open lake.Opener, archive io.Reader) (schema.Commit, error) {
	scratch, err := os.MkdirTemp("", "tarn-restore")
	if err != nil {
		return 0, err
	}
	commit, err := backup.RestoreForCluster(context.Background(), open, scratch, archive)
	return commit, errors.Join(err, os.RemoveAll(scratch))
}
