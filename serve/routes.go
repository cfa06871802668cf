package serve

import (
	"bytes"
	_ "embed"

	"tarn/internal/base/fault"
)

// route serves the paths that start with /name.
type route struct {
	name  string
	serve func(*exchange) error
	rest  restRule
	// open marks a route that tells nothing of the data. It needs no token and no engine.
	open bool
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
	{name: "lookup", serve: (*exchange).lookup, rest: anyRest},
	{name: "sql", serve: (*exchange).sql},
	{name: "append", serve: (*exchange).append, rest: needsRest},
	{name: "live", serve: (*exchange).live},
	{name: "tables", serve: (*exchange).tables},
	{name: "attach", serve: (*exchange).attach, rest: anyRest},
	{name: "refresh", serve: (*exchange).refresh, rest: needsRest},
	{name: "export", serve: (*exchange).export, rest: needsRest},
	{name: "queries", serve: (*exchange).queries},
	{name: "check", serve: (*exchange).check},
	{name: "backup", serve: (*exchange).backup},
	{name: "metrics", serve: (*exchange).metrics},
	{name: "debug/pprof", serve: (*exchange).profile, rest: anyRest},
	{name: "openapi.json", serve: (*exchange).openAPI},
	{name: "healthz", serve: (*exchange).alive, open: true},
	{name: "ready", serve: (*exchange).ready, open: true},
	{name: "", serve: (*exchange).consolePage, open: true},
	{name: "console", serve: (*exchange).consoleFile, rest: needsRest, open: true},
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
	path, found := bytes.TrimPrefix(x.path, []byte{'/'}), &unknownRoute
	for i := range routes {
		if rest, ok := routes[i].match(path); ok {
			x.route, x.rest, found = i, rest, &routes[i]
			break
		}
	}
	if x.engine = x.server.engine.Load(); !found.open {
		if answered, err := x.server.guard.Load().admit(x); answered || err != nil {
			return err
		}
		if x.engine == nil {
			return errNotReady
		}
		if x.engine.Store.Shared() {
			return x.serveInCluster(found)
		}
	}
	return found.serve(x)
}

var unknownRoute = route{serve: (*exchange).notFound}

func (x *exchange) notFound() error {
	return fault.New(fault.NotFound, fault.StateUndefinedObject,
		"there is no route %q; tarn has /lookup/{table}/{key}, /sql, /live, /append/{table}, /tables and others, which /openapi.json lists", fault.Excerpt(x.path))
}

var errNotReady = fault.New(fault.Unavailable, fault.StateUnavailable, "the server is still recovering its data; try again when GET /ready gives 200")

func (x *exchange) alive() error {
	x.sendJSON([]byte(`{"ok":true}`))
	return nil
}

func (x *exchange) ready() error {
	if x.engine == nil {
		return errNotReady
	}
	if err := x.checkLag(); err != nil {
		return err
	}
	return x.alive()
}

//go:embed openapi.json
var openAPIDocument []byte

func (x *exchange) openAPI() error {
	if err := x.onlyGet(); err != nil {
		return err
	}
	x.sendJSON(openAPIDocument)
	return nil
}
