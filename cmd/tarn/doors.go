package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"tarn/internal/node"
	"tarn/internal/node/access"
	"tarn/serve"
)

// door is a protocol beside HTTP, which is served with the tokens, the certificate and the limits that HTTP has.
type door struct {
	// name is for the log. addr is empty if the flag is not set.
	name, flag, addr string
	open             func() doorServer
	server           doorServer
}

type doorServer interface {
	Serve(net.Listener) error
	Ready(*node.Node)
	SetAccess(access.Tokens, *tls.Config)
	Shutdown(context.Context) error
}

// doors are those that listen.
type doors []*door

// listen opens each door whose flag is set. The end of its serving goes to served.
func listen(flags *accessFlags, allowed serve.Access, served chan<- error, all ...*door) (open doors, err error) {
	for _, d := range all {
		if d.addr == "" {
			continue
		}
		address, err := net.ResolveTCPAddr("tcp", d.addr)
		if err != nil {
			return nil, fmt.Errorf("%s must be HOST:PORT: %w", d.flag, err)
		}
		if err := flags.checkExposure(allowed, address); err != nil {
			return nil, fmt.Errorf("%s: %w", d.flag, err)
		}
		listener, err := net.Listen("tcp", address.String())
		if err != nil {
			return nil, fmt.Errorf("%w; choose another address with %s", err, d.flag)
		}
		d.server, d.addr, open = d.open(), listener.Addr().String(), append(open, d)
		go func() { served <- d.server.Serve(listener) }()
	}
	return open, nil
}

// ready returns what the log is to say of the doors, and the metrics of those that have their own.
func (all doors) ready(n *node.Node) (attributes []any, metrics []prometheus.Collector) {
	for _, d := range all {
		d.server.Ready(n)
		attributes = append(attributes, d.name, d.addr)
		if measured, has := d.server.(interface{ Metrics() prometheus.Collector }); has {
			metrics = append(metrics, measured.Metrics())
		}
	}
	return attributes, metrics
}

// shutdown starts at once, and returns a function that waits for its end. A statement in flight
// has grace to finish.
func (all doors) shutdown(grace time.Duration) (wait func() error) {
	var ending errgroup.Group
	for _, d := range all {
		ending.Go(func() error {
			ctx, cancel := context.WithTimeout(context.Background(), grace)
			defer cancel()
			return d.server.Shutdown(ctx)
		})
	}
	return ending.Wait
}
