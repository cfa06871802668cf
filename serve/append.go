package serve

import (
	"context"
	"encoding/json"
	"strconv"

	"tarn/internal/base/fault"
	"tarn/internal/ingest"
	"tarn/internal/node"
	"tarn/internal/store"
)

// maxProducerBytes bounds a name that is kept for as long as its table.
const maxProducerBytes = 256

func (x *exchange) append() error {
	if !x.ctx.IsPost() {
		return wrongMethod("POST")
	}
	request := node.AppendRequest{Body: &x.input, Role: x.role}
	request.Options.ContentType, request.Options.MaxBytes = string(x.ctx.Request.Header.ContentType()), x.server.config.MaxLoadBytes
	var err error
	if request.Table, err = x.tableInPath(); err != nil {
		return err
	}
	if err := x.readAppendParameters(&request); err != nil {
		return err
	}
	if err := x.input.bound(x.server.config.MaxLoadBytes, "--max-load-gb"); err != nil {
		return err
	}
	// A body that has arrived whole is written even if its sender does not wait for the reply.
	appended, err := x.engine.Append(context.Background(), &request)
	if err != nil {
		return err
	}
	body := strconv.AppendInt(append(x.reply[:0], `{"rows":`...), appended.Rows, 10)
	body = strconv.AppendUint(append(body, `,"commit":`...), uint64(appended.Commit), 10)
	body = strconv.AppendBool(append(body, `,"duplicate":`...), appended.Duplicate)
	if request.Producer != nil {
		body = strconv.AppendUint(append(body, `,"mark":`...), appended.Mark, 10)
	}
	if request.Options.SkipBad {
		rejected, err := json.Marshal(append([]ingest.Rejection{}, appended.Rejected...))
		if err != nil {
			return err
		}
		body = strconv.AppendInt(append(body, `,"rejected_rows":`...), appended.RejectedRows, 10)
		body = append(append(body, `,"rejected":`...), rejected...)
	}
	if body, err = appendRemarks(body, &appended); err != nil {
		return err
	}
	body = append(body, '}')
	x.reply = body
	x.setCommit(appended.Commit)
	x.sendJSON(x.reply)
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
		Replaced     int64            `json:"replaced_rows,omitempty"`
		Columns      []column         `json:"columns,omitempty"`
		Warnings     []ingest.Warning `json:"warnings,omitempty"`
		MoreWarnings int64            `json:"more_warnings,omitempty"`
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

func (x *exchange) readAppendParameters(request *node.AppendRequest) error {
	if len(x.rawQuery) == 0 {
		return nil
	}
	var producer store.Producer
	err := x.eachParameter(func(name, raw []byte) (known bool, err error) {
		switch string(name) {
		case "mode":
			var index int
			index, err = choice(raw, "upsert", "merge", "update", "replace")
			request.Mode = []store.Mode{store.Upsert, store.Merge, store.Update, store.Replace}[index]
		case "producer":
			producer.Name, err = x.text(raw)
		case "seq":
			producer.Seq, err = wholeNumber(raw, 1)
		case "prev_seq":
			producer.PrevSeq = new(uint64)
			*producer.PrevSeq, err = wholeNumber(raw, 0)
		case "create":
			request.Create, err = either(raw, "false", "true")
		case "key":
			request.Key, err = x.names(raw, x.hasColumn(request.Table))
		case "unknown":
			request.Options.IgnoreUnknown, err = either(raw, "refuse", "ignore")
		case "on_error":
			request.Options.SkipBad, err = either(raw, "refuse", "skip")
		default:
			value, err := x.unescape(raw, true)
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
	case producer == store.Producer{}:
		return nil
	case producer.Name == "" || producer.Seq == 0:
		return fault.Bad(fault.StateBadParameter, "the parameters producer and seq go together, and prev_seq needs both")
	case len(producer.Name) > maxProducerBytes:
		return fault.Bad(fault.StateLimit, "parameter producer: the name is longer than %d bytes", maxProducerBytes)
	}
	request.Producer = &producer
	return nil
}
