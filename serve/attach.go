package serve

import (
	"cmp"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/node"
)

// postedTable checks a POST without parameters, and returns the table in its path.
func postedTable(x *exchange, action node.Action) ([]byte, error) {
	if err := cmp.Or(admitPost(x, action), x.target.noParameters()); err != nil {
		return nil, err
	}
	return x.target.table()
}

func serveAttach(x *exchange) error {
	if len(x.target.rest) == 0 {
		progress, err := x.node.AttachProgress(&x.caller)
		return x.response.sendValue(progress, cmp.Or(err, x.onlyGet()))
	}
	name, err := postedTable(x, node.Attaching)
	if err != nil {
		return err
	}
	body, err := x.wholeBody()
	if err != nil {
		return err
	}
	var request struct {
		schema.External
		Key []string `json:"key"`
	}
	if detail, ok := decodeObject(body, &request); !ok || request.Path == "" {
		return fault.Bad(fault.StateBadData, `the body must be one JSON object such as {"path":"/data/users","key":["id"],"copy":false}%s`, detail)
	}
	return x.response.sendAttachment(x.node.Attach(&x.caller, name, request.External, request.Key))
}

func serveRefresh(x *exchange) error {
	name, err := postedTable(x, node.Refreshing)
	if err != nil {
		return err
	}
	return x.response.sendAttachment(x.node.Refresh(&x.caller, name))
}

func (r *response) sendAttachment(attachment node.Attachment, err error) error {
	if err == nil {
		r.setCommit(attachment.Commit)
	}
	return r.sendValue(attachment, err)
}

func serveExport(x *exchange) error {
	if err := x.onlyGet(); err != nil {
		return err
	}
	name, err := x.target.table()
	if err != nil {
		return err
	}
	reply, err := x.node.Export(&x.caller, name)
	if err == nil {
		x.response.send(&reply, format.ByName("parquet"))
	}
	return err
}
