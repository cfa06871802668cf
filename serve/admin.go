package serve

import (
	"cmp"

	"github.com/valyala/fasthttp/pprofhandler"

	"tarn/internal/node"
	"tarn/internal/node/access"
)

func serveTables(x *exchange) error {
	if err := x.onlyGet(); err != nil {
		return err
	}
	tables, commit, err := x.node.Tables(&x.caller)
	if err == nil {
		x.response.setCommit(commit)
	}
	return x.response.sendValue(tables, err)
}

func serveSources(x *exchange) error {
	if err := x.onlyGet(); err != nil {
		return err
	}
	return x.response.sendValue(x.node.Sources(&x.caller))
}

// serveProfile is about the process and not the data, so it does not go through the node.
func serveProfile(x *exchange) error {
	if err := x.caller.Require(access.Admin, "profiling"); err != nil {
		return err
	}
	pprofhandler.PprofHandler(x.ctx)
	return nil
}

func serveQueries(x *exchange) error {
	costs, err := x.node.Costs(&x.caller)
	return x.response.sendValue(costs, cmp.Or(err, x.onlyGet()))
}

// serveCheck answers 200 whenever the check has run, whatever it found. It has no time limit.
func serveCheck(x *exchange) error {
	if err := cmp.Or(x.caller.Require(access.Admin, "a check"), x.onlyGet()); err != nil {
		return err
	}
	x.caller.Client = node.Until(x.server.life)
	report, err := x.node.Check(&x.caller)
	if err == nil {
		x.response.setCommit(report.Commit)
	}
	return x.response.sendValue(report, err)
}

func serveBackup(x *exchange) error {
	if err := cmp.Or(x.node.Admit(&x.caller, node.BackingUp), x.onlyGet()); err != nil {
		return err
	}
	x.caller.Client = node.Until(x.server.life)
	archive, commit, err := x.node.Backup(&x.caller)
	if err != nil {
		return err
	}
	x.response.setCommit(commit)
	x.ctx.SetContentType("application/x-tar")
	x.response.stream(archive, -1)
	return nil
}
