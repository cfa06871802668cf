package serve

import (
	"bytes"
	"encoding/json"
	"io"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/node"
)

func (x *exchange) tableInPath() ([]byte, error) {
	return x.unescape(bytes.TrimSuffix(x.rest, []byte{'/'}), false)
}

// postedTable checks a POST without parameters, and returns the table in its path.
func (x *exchange) postedTable(role node.Role, action string) ([]byte, error) {
	if err := x.role.Require(role, action); err != nil {
		return nil, err
	}
	if !x.ctx.IsPost() {
		return nil, wrongMethod("POST")
	}
	if err := x.eachParameter(func(_, _ []byte) (bool, error) { return false, nil }); err != nil {
		return nil, err
	}
	return x.tableInPath()
}

func (x *exchange) attach() error {
	if len(x.rest) == 0 {
		return x.attachProgress()
	}
	name, err := x.postedTable(node.Admin, "attaching")
	if err != nil {
		return err
	}
	body, err := x.readBody()
	if err != nil {
		return err
	}
	var request struct {
		schema.Source
		Key []string `json:"key"`
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&request)
	if _, end := decoder.Token(); err != nil || end != io.EOF || request.Path == "" {
		return fault.Bad(fault.StateBadData, `the body must be one JSON object such as {"path":"/data/users","key":["id"],"copy":false}%s`, detail(err))
	}
	ctx, done := x.waiting()
	defer done()
	return x.sendAttachment(x.engine.Attach(ctx, name, request.Source, request.Key))
}

func (x *exchange) attachProgress() error {
	if err := x.onlyGet(); err != nil {
		return err
	}
	body, err := json.Marshal(x.engine.Attached.Progress())
	x.sendJSON(body)
	return err
}

func (x *exchange) refresh() error {
	name, err := x.postedTable(node.Writer, "a refresh")
	if err != nil {
		return err
	}
	ctx, done := x.waiting()
	defer done()
	return x.sendAttachment(x.engine.Refresh(ctx, name))
}

func (x *exchange) sendAttachment(attachment node.Attachment, err error) error {
	if err != nil {
		return err
	}
	body, err := json.Marshal(attachment)
	x.setCommit(attachment.Commit)
	x.sendJSON(body)
	return err
}

func (x *exchange) export() error {
	if err := x.onlyGet(); err != nil {
		return err
	}
	name, err := x.tableInPath()
	if err != nil {
		return err
	}
	ctx, done := x.waiting()
	defer done()
	reply, err := x.engine.Export(ctx, name)
	if err == nil {
		x.send(&reply, format.ByName("parquet"))
	}
	return err
}
