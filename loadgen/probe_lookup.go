package loadgen

import (
	"bytes"
	"fmt"
	"strconv"
)

// lookupProbe reads a random row with GET /lookup.
type lookupProbe struct {
	model  *model
	oldest row // the oldest generation that the answer may have
	want   []byte
}

func newLookupProbe(m *model) probe { return &lookupProbe{model: m} }

func (p *lookupProbe) chooseKey() int64 {
	p.oldest = p.model.lastAcknowledged(p.model.randomKey())
	return p.oldest.key
}

func (p *lookupProbe) next(req *request) {
	req.target = strconv.AppendInt(append(req.target, "/lookup/kv/"...), p.chooseKey(), 10)
}

// check accepts any generation from the last acknowledged before the request to the last sent.
func (p *lookupProbe) check(ans *answer, _, _ instant) error {
	newest := p.model.lastSent(p.oldest.key)
	for r := p.oldest; r.generation <= newest.generation; r.generation++ {
		if p.isRow(ans, r) {
			return nil
		}
	}
	problem := "wrong row"
	for r := (row{key: p.oldest.key}); r.generation < p.oldest.generation; r.generation++ {
		if p.isRow(ans, r) {
			problem = "stale row"
		}
	}
	return fmt.Errorf("%s: want %s", problem, p.oldest.appendAnswer(nil))
}

func (p *lookupProbe) isRow(ans *answer, r row) bool {
	p.want = r.appendAnswer(p.want[:0])
	return bytes.Equal(ans.body, p.want)
}

// pointQueryProbe reads a random row with SQL.
type pointQueryProbe struct {
	lookupProbe
}

func newPointQueryProbe(m *model) probe { return &pointQueryProbe{lookupProbe{model: m}} }

func (p *pointQueryProbe) next(req *request) {
	req.target = append(req.target, "/sql"...)
	req.body = strconv.AppendInt(append(req.body, "SELECT * FROM kv WHERE id = "...), p.chooseKey(), 10)
}

func (p *pointQueryProbe) check(ans *answer, sentAt, answeredAt instant) error {
	if err := p.lookupProbe.check(ans, sentAt, answeredAt); err != nil {
		return err
	}
	return checkPath(ans, "lookup")
}
