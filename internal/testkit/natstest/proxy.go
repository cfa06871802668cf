package natstest

import (
	"net"
	"sync/atomic"
	"testing"
)

// Link is one client's way to a cluster. While it is cut, what is sent vanishes and nobody is told.
type Link struct {
	Cluster
	// Deaf drops only what the servers send.
	Cut, Deaf atomic.Bool
}

// Link returns a way to the servers that lasts until the test ends.
func (c *Cluster) Link(t testing.TB) *Link {
	link := &Link{}
	for _, addr := range c.Addrs {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		t.Cleanup(func() { check(t, listener.Close()) })
		link.Addrs = append(link.Addrs, listener.Addr().String())
		go func() {
			for {
				client, err := listener.Accept()
				if err != nil {
					return
				}
				server, err := net.Dial("tcp", addr)
				if err != nil {
					_ = client.Close()
					continue
				}
				go relay(server, client, link.Cut.Load)
				go relay(client, server, func() bool { return link.Cut.Load() || link.Deaf.Load() })
			}
		}()
	}
	return link
}

// relay closes a connection that has lost bytes once it would pass any again.
func relay(to, from net.Conn, drops func() bool) {
	defer func() { _, _ = to.Close(), from.Close() }()
	for buffer, lost := make([]byte, 64<<10), false; ; {
		n, err := from.Read(buffer)
		if err == nil && drops() {
			lost = true
			continue
		}
		if err != nil || lost {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
