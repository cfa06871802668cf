package node

import (
	"context"
	"encoding/json"

	"tarn/internal/base/format"
	"tarn/internal/base/sqltext"
)

// CheckZone refuses a name that is no time zone.
func (n *Node) CheckZone(zone string) error { return n.executor.Mirror.CheckZone(zone) }

// SpellZone returns the name of a time zone in its proper case, or "".
func (n *Node) SpellZone(name string) string {
	query, _ := sqltext.Lex(nil, []byte("SELECT name FROM pg_timezone_names() WHERE lower(name) = lower($name)"))
	request := &Request{Params: map[string]any{"name": name}, Format: format.JSON}
	reply, err := n.queries.read(context.Background(), nil, reading{Request: request, caller: &Caller{}, statement: query})
	if err != nil {
		return ""
	}
	defer reply.Release()
	var zones []struct{ Name string }
	if json.NewDecoder(reply.Body.Reader()).Decode(&zones) != nil || len(zones) == 0 {
		return ""
	}
	return zones[0].Name
}
