package serve

import (
	"encoding/json"
	"strconv"

	"tarn/internal/base/fault"
	"tarn/internal/node"
)

// maxProducerBytes bounds a name that is kept for as long as its table.
const maxProducerBytes = 256

func serveAppend(x *exchange) error {
	if err := x.node.Admit(&x.caller, node.Appending); err != nil {
		return err
	}
	if !x.ctx.IsPost() {
		return wrongMethod("POST")
	}
	request := node.AppendRequest{Body: &x.body}
	request.Options.ContentType, request.Options.MaxBytes = string(x.ctx.Request.Header.ContentType()), x.server.config.MaxLoadBytes
	var err error
	if request.Table, err = x.target.table(); err != nil {
		return err
	}
	if err := readAppendParameters(x, &request); err != nil {
		return err
	}
	if err := x.body.bound(x.server.config.MaxLoadBytes, "--max-load-gb"); err != nil {
		return err
	}
	appended, err := x.node.Append(&x.caller, &request)
	if err != nil {
		return err
	}
	body := strconv.AppendInt(append(x.response.buffer[:0], `{"rows":`...), appended.Rows, 10)
	body = strconv.AppendUint(append(body, `,"commit":`...), uint64(appended.Commit), 10)
	body = strconv.AppendBool(append(body, `,"duplicate":`...), appended.Duplicate)
	if request.Producer != nil {
		body = strconv.AppendUint(append(body, `,"mark":`...), appended.Mark, 10)
	}
	if request.Options.SkipBad {
		rejected, err := json.Marshal(append([]node.Rejection{}, appended.Rejected...))
		if err != nil {
			return err
		}
		body = strconv.AppendInt(append(body, `,"rejected_rows":`...), appended.RejectedRows, 10)
		body = append(append(body, `,"rejected":`...), rejected...)
	}
	if body, err = appendRemarks(body, &appended); err != nil {
		return err
	}
	x.response.buffer = append(body, '}')
	x.response.setCommit(appended.Commit)
	x.response.sendJSON(x.response.buffer)
	return nil
}

// appendRemarks adds the members that a reply has only if there is something to say.
func appendRemarks(body []byte, appended *node.Appended) ([]byte, error) {
	if appended.Replaced == 0 && appended.Created == nil && appended.Warnings == nil {
		return body, nil
	}
	type column struct {
		Name string `json:"name"`
		Type string `json:"type"`
	}
	remarks := struct {
		Replaced     int64          `json:"replaced_rows,omitempty"`
		Columns      []column       `json:"columns,omitempty"`
		Warnings     []node.Warning `json:"warnings,omitempty"`
		MoreWarnings int64          `json:"more_warnings,omitempty"`
	}{Replaced: appended.Replaced, Warnings: appended.Warnings, MoreWarnings: appended.MoreWarnings}
	for _, field := range appended.Created {
		remarks.Columns = append(remarks.Columns, column{field.Name, field.Type.String()})
	}
	object, err := json.Marshal(remarks)
	if err != nil {
		return nil, err
	}
	return append(append(body, ','), object[1:len(object)-1]...), nil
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
	case producer == node.Producer{}:
		return nil
	case producer.Name == "" || producer.Seq == 0:
		return fault.Bad(fault.StateBadParameter, "the parameters producer and seq go together, and prev_seq needs both")
	case len(producer.Name) > maxProducerBytes:
		return fault.Bad(fault.StateLimit, "parameter producer: the name is longer than %d bytes", maxProducerBytes)
	}
	request.Producer = &producer
	return nil
}
