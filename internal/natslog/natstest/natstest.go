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

// Cluster is three servers' addresses and configuration files.
type Cluster struct {
	Addrs, Files []string
}

// URLs is what --log takes.
func (c *Cluster) URLs() string { return "nats://" + strings.Join(c.Addrs, ",nats://") }

// Configure writes the files of servers that are not started.
func Configure(t testing.TB, syncInterval string) *Cluster {
	t.Helper()
	dir, addrs := t.TempDir(), FreeAddrs(t, 6)
	c := &Cluster{Addrs: addrs[:3]}
	routes := `"nats://` + strings.Join(addrs[3:], `","nats://`) + `"`
	for i, addr := range c.Addrs {
		store := filepath.Join(dir, fmt.Sprint(i))
		c.Files = append(c.Files, store+".conf")
		check(t, os.WriteFile(c.Files[i], fmt.Appendf(nil, configuration, i, addr, store, syncInterval, addrs[3+i], routes), 0o600))
	}
	return c
}

// Start runs the servers in this process until the test ends.
func Start(t testing.TB, syncInterval string) *Cluster {
	t.Helper()
	c := Configure(t, syncInterval)
	for _, file := range c.Files {
		options, err := server.ProcessConfigFile(file)
		check(t, err)
		options.NoSigs, options.NoLog = true, true
		started, err := server.NewServer(options)
		check(t, err)
		started.Start()
		t.Cleanup(func() {
			started.Shutdown()
			started.WaitForShutdown()
		})
		if !started.ReadyForConnections(time.Minute) {
			t.Fatal("a NATS server did not start")
		}
	}
	return c
}

// FreeAddrs returns different loopback addresses on which nothing listens.
func FreeAddrs(t testing.TB, count int) (addrs []string) {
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
