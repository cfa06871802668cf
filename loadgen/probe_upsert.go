package loadgen

import (
	"errors"
	"fmt"
	"strconv"
)

// upsertProbe moves random keys to their next generation with POST /append.
type upsertProbe struct {
	model *model
	rows  []row
}

func newUpsertProbe(m *model, rows int) probe { return &upsertProbe{model: m, rows: make([]row, rows)} }

func newOneRowProbe(m *model) probe { return newUpsertProbe(m, 1) }

func (p *upsertProbe) next(req *request) {
	req.target = append(req.target, "/append/kv"...)
	for i := range p.rows {
		p.rows[i] = p.model.beginWrite()
		req.body = append(p.rows[i].appendJSON(req.body), '\n')
	}
}

func (p *upsertProbe) check(ans *answer, _, answeredAt instant) error {
	commit, err := parseAcknowledgement(ans.body, len(p.rows))
	if err == nil {
		p.model.endWrite(p.rows, commit, answeredAt)
	}
	return err
}

func parseAcknowledgement(body []byte, wantRows int) (int64, error) {
	s := scanner{rest: body}
	s.expect(`{"rows":`)
	rows := s.number()
	s.expect(`,"commit":`)
	commit := s.number()
	s.expect(`,"duplicate":false}`)
	if !s.matched() || rows != int64(wantRows) {
		return 0, fmt.Errorf(`wrong acknowledgement: want {"rows":%d,"commit":C,"duplicate":false}`, wantRows)
	}
	return commit, nil
}

func (p *upsertProbe) rehearse(req *request) {
	req.target = append(req.target, "/append/kv"...)
	for range p.rows {
		req.body = append(p.model.lastSent(p.model.randomKey()).appendJSON(req.body), '\n')
	}
}

func (p *upsertProbe) reread() probe { return lookupIn("kv", p.model, always(p.rows[0].key)) }

// The time is updated too, since it is part of a row's generation (L1).
const (
	insertSQL = "INSERT INTO kv VALUES ($id, $name, $amount, $ts)"
	updateSQL = "UPDATE kv SET amount = $amount, ts = $ts WHERE id = $id"
)

// statementProbe moves a random key to its next generation with parameterised SQL.
type statementProbe struct {
	model *model
	sql   string
	rows  [1]row
}

func newInsertProbe(m *model) probe { return &statementProbe{model: m, sql: insertSQL} }

func newUpdateProbe(m *model) probe { return &statementProbe{model: m, sql: updateSQL} }

func (p *statementProbe) next(req *request) {
	p.rows[0] = p.model.beginWrite()
	p.write(req, p.rows[0])
}

func (p *statementProbe) rehearse(req *request) { p.write(req, p.model.lastSent(p.model.randomKey())) }

func (p *statementProbe) write(req *request, r row) {
	req.target = append(req.target, "/sql"...)
	body := append(append(append(req.body, `{"sql":"`...), p.sql...), `","params":`...)
	if p.sql == insertSQL {
		body = r.appendJSON(body)
	} else {
		body = strconv.AppendInt(append(body, `{"id":`...), r.key, 10)
		body = strconv.AppendInt(append(body, `,"amount":`...), r.amount(), 10)
		body = append(r.appendTime(append(body, `,"ts":"`...)), `"}`...)
	}
	body = append(body, '}')
	req.body = body
}

func (p *statementProbe) check(ans *answer, _, answeredAt instant) error {
	s := scanner{rest: ans.body}
	s.expect(`{"rows":1,"commit":`)
	commit := s.number()
	s.expect("}")
	if !s.matched() {
		return errors.New(`wrong acknowledgement: want {"rows":1,"commit":C}`)
	}
	p.model.endWrite(p.rows[:], commit, answeredAt)
	return nil
}

func (p *statementProbe) reread() probe { return lookupIn("kv", p.model, always(p.rows[0].key)) }
