package serve

import (
	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/node"
)

func serveAppend(x *exchange) error {
	if err := admitPost(x, node.Appending); err != nil {
		return err
	}
	table, err := x.target.table()
	if err != nil {
		return err
	}
	request := node.AppendRequest{Table: table, Body: &x.body}
	request.Options.ContentType = string(x.ctx.Request.Header.ContentType())
	request.Options.MaxBytes = x.server.config.MaxLoadBytes
	if err := readAppendParameters(x, &request); err != nil {
		return err
	}
	if err := x.body.bound(x.server.config.MaxLoadBytes, "--max-load-gb"); err != nil {
		return err
	}
	appended, err := x.node.Upload(&x.caller, &request, x.body.left)
	if err != nil {
		return err
	}
	reply := appendReply{
		Rows: appended.Rows, Commit: appended.Commit, Duplicate: appended.Duplicate, Replaced: appended.Replaced,
		Warnings: appended.Warnings, MoreWarnings: appended.MoreWarnings,
	}
	if request.Producer != nil {
		reply.Mark = new(appended.Mark)
	}
	if request.Options.SkipBad {
		reply.RejectedRows, reply.Rejected = new(appended.RejectedRows), append([]node.Rejection{}, appended.Rejected...)
	}
	for _, field := range appended.Created {
		reply.Columns = append(reply.Columns, createdColumn{field.Name, field.Type.String()})
	}
	x.response.setCommit(appended.Commit)
	return x.response.sendValue(&reply, nil)
}

// appendReply has its later members only if they were asked for, or if there is something to say.
type appendReply struct {
	Rows         int64            `json:"rows"`
	Commit       schema.Commit    `json:"commit"`
	Duplicate    bool             `json:"duplicate"`
	Mark         *uint64          `json:"mark,omitzero"`
	RejectedRows *int64           `json:"rejected_rows,omitzero"`
	Rejected     []node.Rejection `json:"rejected,omitzero"`
	Replaced     int64            `json:"replaced_rows,omitempty"`
	Columns      []createdColumn  `json:"columns,omitempty"`
	Warnings     []node.Warning   `json:"warnings,omitempty"`
	MoreWarnings int64            `json:"more_warnings,omitempty"`
}

type createdColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

func readAppendParameters(x *exchange, request *node.AppendRequest) error {
	if len(x.target.query) == 0 {
		return nil
	}
	var producer node.Producer
	err := x.target.eachParameter(func(name, raw []byte) (known bool, err error) {
		switch string(name) {
		case "mode":
			var index int
			index, err = choice(raw, "upsert", "merge", "update", "replace")
			request.Mode = []node.Mode{node.Upsert, node.Merge, node.Update, node.Replace}[index]
		case "producer":
			producer.Name, err = x.target.text(raw)
		case "seq":
			producer.Seq, err = wholeNumber(raw, 1)
		case "prev_seq":
			producer.PrevSeq = new(uint64)
			*producer.PrevSeq, err = wholeNumber(raw, 0)
		case "create":
			request.Create, err = either(raw, "false", "true")
		case "key":
			request.Key, err = x.columns(request.Table, raw)
		case "unknown":
			request.Options.IgnoreUnknown, err = either(raw, "refuse", "ignore")
		case "on_error":
			request.Options.SkipBad, err = either(raw, "refuse", "skip")
		default:
			value, err := x.target.unescape(raw, true)
			if err != nil {
				return true, err
			}
			return request.Options.Set(string(name), string(value))
		}
		return true, err
	})
	switch {
	case err != nil:
		return err
	case request.Key != nil && !request.Create:
		return fault.Bad(fault.StateBadParameter, "the parameter key needs create=true")
	case !request.Options.Debezium && (request.Options.Decimals != 0 || request.Options.Placeholder != ""):
		return fault.Bad(fault.StateBadParameter, "the parameters decimals and placeholder need format=debezium")
	case producer == node.Producer{}:
		return nil
	}
	request.Producer = &producer
	return node.CheckProducer(&producer)
}
