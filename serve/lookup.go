package serve

import (
	"bytes"
	"context"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/node"
)

// lookup serves the routes under /lookup, where the rest is {table}/{key}, {table} or empty.
func (x *exchange) lookup() error {
	rawTable, rawKey, hasKey := bytes.Cut(x.rest, []byte{'/'})
	batch := x.ctx.IsPost()
	if batch && len(rawKey) > 0 {
		return wrongMethod("GET")
	} else if !batch && !x.ctx.IsGet() && !x.ctx.IsHead() {
		return wrongMethod("GET, POST")
	}
	request := &x.lookupRequest
	*request = node.LookupRequest{Parts: request.Parts[:0]}
	var err error
	if request.Table, err = x.unescape(rawTable, false); err != nil {
		return err
	}
	if len(x.rawQuery) > 0 || x.engine.Store.Shared() {
		if err := x.readLookupParameters(request, batch); err != nil {
			return err
		}
	}
	var reply node.Reply
	if batch {
		request.Format = format.JSON
		reply, err = x.lookupBatch(request)
	} else if err = x.readKey(request, rawKey, hasKey); err == nil {
		if request.Format == nil {
			request.Format = x.acceptedFormat()
		}
		reply, err = x.engine.Lookup(x.reply[:0], request)
	}
	if err != nil {
		return err
	}
	if reply.Next != "" {
		x.ctx.Response.Header.Set("Tarn-Next", reply.Next)
	}
	x.send(&reply, request.Format)
	return nil
}

func (x *exchange) readKey(request *node.LookupRequest, rawKey []byte, hasKey bool) error {
	if !hasKey && !request.Prefix {
		return fault.Bad(fault.StateBadParameter, `the key is missing: GET /lookup/{table}/{key}, or POST {"keys":[…]}`)
	}
	for more := hasKey; more; {
		var raw []byte
		raw, rawKey, more = bytes.Cut(rawKey, []byte{','})
		part, err := x.unescape(raw, false)
		if err != nil {
			return err
		}
		request.Parts = append(request.Parts, part)
	}
	return nil
}

func (x *exchange) lookupBatch(request *node.LookupRequest) (node.Reply, error) {
	body, err := x.readBody()
	if err != nil {
		return node.Reply{}, err
	}
	if len(request.Table) == 0 {
		return x.engine.LookupTables(x.reply[:0], body)
	}
	return x.engine.LookupBatch(x.reply[:0], request.Table, body, request.Columns)
}

// readLookupParameters also waits for after=, and in a cluster until this node is current enough.
func (x *exchange) readLookupParameters(request *node.LookupRequest, batch bool) error {
	var terms node.Request
	pages := false
	err := x.eachParameter(func(name, raw []byte) (known bool, err error) {
		switch string(name) {
		case "columns":
			request.Columns, err = x.names(raw, x.hasColumn(request.Table))
			return len(request.Table) > 0, err
		case "prefix":
			request.Prefix, err = either(raw, "false", "true")
		case "order":
			request.Descending, err = either(raw, "asc", "desc")
		case "limit":
			request.Limit, err = wholeNumber(raw, 1)
		case "cursor":
			request.Cursor, err = x.text(raw)
		default:
			return x.readTerm(&terms, name, raw)
		}
		pages = pages || string(name) != "prefix"
		return !batch, err
	})
	switch request.Format = terms.Format; {
	case err != nil:
		return err
	case pages && !request.Prefix:
		return fault.Bad(fault.StateBadParameter, "limit, order and cursor need prefix=true")
	case batch && terms.Format != nil && terms.Format != format.JSON:
		return fault.Bad(fault.StateBadParameter, "parameter format: a batch lookup is answered in JSON only; for %s, use SQL with WHERE key IN (…)", terms.Format.Name)
	}
	return x.await(&terms)
}

func (x *exchange) await(terms *node.Request) error {
	if _, err := x.engine.Confirm(context.Background(), terms); err != nil {
		return err
	}
	if x.engine.Store.Head().Commit >= terms.After {
		return nil
	}
	ctx, done := x.waiting()
	defer done()
	return x.engine.Await(ctx, terms)
}
