package serve

import "encoding/json"

func (x *exchange) tables() error {
	if err := x.onlyGet(); err != nil {
		return err
	}
	tables, commit, err := x.engine.Tables()
	if err != nil {
		return err
	}
	body, err := json.Marshal(tables)
	x.setCommit(commit)
	x.sendJSON(body)
	return err
}
