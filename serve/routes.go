package serve

import (
	"bytes"
	"errors"

	"tarn/internal/base/fault"
	"tarn/internal/node"
)

// route serves the paths that start with /name.
type route struct {
	name  string
	serve func(*exchange) error
	rest  restRule
	// open marks a route that tells nothing of the data. It needs no token and no node.
	open bool
	// forTenants marks one that a JWT may reach, and streams one that takes it in the URL, since EventSource sends no header.
	forTenants, streams bool
}

// restRule says whether a path goes on after its route's name.
type restRule uint8

const (
	noRest restRule = iota
	anyRest
	needsRest
)

// routes is searched in order, so the busiest come first. A test holds openapi.json to it.
var routes = []route{
	{name: "lookup", serve: serveLookup, rest: anyRest},
	{name: "sql", serve: serveSQL},
	{name: "q", serve: serveEndpoints, rest: anyRest, forTenants: true},
	{name: "append", serve: serveAppend, rest: needsRest},
	{name: "transaction", serve: serveTransaction},
	{name: "live", serve: serveLive, forTenants: true, streams: true},
	{name: "tables", serve: serveTables},
	{name: "sources", serve: serveSources},
	{name: "attach", serve: serveAttach, rest: anyRest},
	{name: "refresh", serve: serveRefresh, rest: needsRest},
	{name: "export", serve: serveExport, rest: needsRest},
	{name: "queries", serve: serveQueries},
	{name: "check", serve: serveCheck},
	{name: "backup", serve: serveBackup},
	{name: "metrics", serve: serveMetrics},
	{name: "debug/pprof", serve: serveProfile, rest: anyRest},
	{name: "openapi.json", serve: serveOpenAPI},
	{name: "healthz", serve: serveAlive, open: true},
	{name: "ready", serve: serveReady, open: true},
	{name: "", serve: serveConsole, open: true},
	{name: "console", serve: serveConsole, rest: needsRest, open: true},
}

// match returns what follows the route's name and a slash, in a path without its first slash.
func (r *route) match(path []byte) (rest []byte, ok bool) {
	end := len(r.name)
	if len(path) < end || string(path[:end]) != r.name || len(path) > end && path[end] != '/' {
		return nil, false
	}
	rest = path[min(end+1, len(path)):]
	return rest, r.rest == anyRest || (r.rest == needsRest) == (len(rest) > 0)
}

func (x *exchange) dispatch() error {
	path, found := bytes.TrimPrefix(x.target.path, []byte{'/'}), &unknownRoute
	for i := range routes {
		if rest, ok := routes[i].match(path); ok {
			x.route, x.target.rest, found = i, rest, &routes[i]
			break
		}
	}
	x.node = x.server.node.Load()
	if !found.open {
		if answered, err := x.admit(found); answered || err != nil {
			return err
		}
	}
	err := found.serve(x)
	if leader, elsewhere := errors.AsType[*node.NotLeader](err); elsewhere {
		return passOn(x, found, leader)
	}
	return err
}

func (x *exchange) admit(to *route) (answered bool, err error) {
	var inURL []byte
	if to.streams {
		inURL, _ = x.target.find("access_token")
	}
	guard := x.server.guard.Load()
	if answered, err := guard.admit(x.ctx, inURL, &x.caller.Principal); answered || err != nil {
		return answered, err
	}
	if x.caller.Claims() != nil {
		if x.response.keepPrivate(); !to.forTenants {
			return false, errOnlyEndpoints
		}
	}
	if x.node == nil {
		return false, errNotReady
	}
	x.response.node, x.response.vary = x.node, guard.vary
	return false, nil
}

var unknownRoute = route{serve: notFound}

func notFound(x *exchange) error {
	return fault.New(fault.NotFound, fault.StateUndefinedObject,
		"there is no route %q; tarn has /lookup/{table}/{key}, /sql, /q/{endpoint}, /live, /append/{table}, /tables and others, which /openapi.json lists", fault.Excerpt(x.target.path))
}

var errNotReady = fault.New(fault.Unavailable, fault.StateUnavailable, "the server is still recovering its data; try again when GET /ready gives 200")

func serveAlive(x *exchange) error {
	x.response.sendJSON([]byte(`{"ok":true}`))
	return nil
}

func serveReady(x *exchange) error {
	if x.node == nil {
		return errNotReady
	}
	if err := x.node.CheckReady(); err != nil {
		return err
	}
	return serveAlive(x)
}
