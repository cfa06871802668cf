package loadgen

import "fmt"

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
