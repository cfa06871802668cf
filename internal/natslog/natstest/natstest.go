// Package natstest runs a cluster of three NATS servers for tests.
package natstest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// The servers tell clients of no others, so that a test can put a proxy between them.
const configuration = `
server_name: n%d
listen: %s
jetstream { store_dir: %q, sync_interval: %q }
cluster { name: tarn, listen: %s, routes: [%s], no_advertise: true }
accounts {
  SYS { exports: [{service: "$SYS.REQ.SERVER.PING.JSZ", response_type: stream}] }
  TARN {
    jetstream: enabled
    users: [{user: tarn}]
    imports: [{service: {account: SYS, subject: "$SYS.REQ.SERVER.PING.JSZ"}}]
  }
}
system_account: SYS
no_auth_user: tarn
`

// Cluster is three servers.
type Cluster struct {
	Addrs []string

	files   []string
	running [3]*server.Server
}

// URLs is what --log takes.
func (c *Cluster) URLs() string { return "nats://" + strings.Join(c.Addrs, ",nats://") }

// Start runs the servers in this process until the test ends.
func Start(t testing.TB, syncInterval string) *Cluster {
	t.Helper()
	dir, addrs := t.TempDir(), freeAddrs(t, 6)
	c := &Cluster{Addrs: addrs[:3]}
	routes := `"nats://` + strings.Join(addrs[3:], `","nats://`) + `"`
	for i, addr := range c.Addrs {
		store := filepath.Join(dir, fmt.Sprint(i))
		c.files = append(c.files, store+".conf")
		check(t, os.WriteFile(c.files[i], fmt.Appendf(nil, configuration, i, addr, store, syncInterval, addrs[3+i], routes), 0o600))
		t.Cleanup(func() { c.Stop(i) })
		c.Restart(t, i)
	}
	return c
}

// Stop shuts a server down.
func (c *Cluster) Stop(i int) {
	if running := c.running[i]; running != nil {
		running.Shutdown()
		running.WaitForShutdown()
	}
}

// Restart starts a server that is stopped.
func (c *Cluster) Restart(t testing.TB, i int) {
	t.Helper()
	options, err := server.ProcessConfigFile(c.files[i])
	check(t, err)
	options.NoSigs, options.NoLog = true, true
	c.running[i], err = server.NewServer(options)
	check(t, err)
	if c.running[i].Start(); !c.running[i].ReadyForConnections(time.Minute) {
		t.Fatal("a NATS server did not start")
	}
}

// freeAddrs returns different loopback addresses on which nothing listens.
func freeAddrs(t testing.TB, count int) (addrs []string) {
	t.Helper()
	var err error
	defer func() { check(t, err) }()
	for range count {
		listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
		check(t, listenErr)
		defer func() { err = errors.Join(err, listener.Close()) }()
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
