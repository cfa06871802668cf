package loadgen

import (
	"bytes"
	"fmt"
	"strconv"
)

// lookupProbe reads a random row with GET /lookup.
type lookupProbe struct {
	model  *model
	path   string
	choose func() int64
	oldest row // the oldest generation that the answer may have
	want   []byte
}

func newLookupProbe(m *model) probe { return lookupIn("kv", m, m.randomKey) }

func newZipfProbe(m *model) probe { return lookupIn("kv", m, m.zipfKey) }

func lookupIn(table string, m *model, choose func() int64) *lookupProbe {
	return &lookupProbe{model: m, path: "/lookup/" + table + "/", choose: choose}
}

func always(key int64) func() int64 { return func() int64 { return key } }

func (p *lookupProbe) chooseKey() int64 {
	p.oldest = p.model.lastAcknowledged(p.choose())
	return p.oldest.key
}

func (p *lookupProbe) next(req *request) {
	req.target = strconv.AppendInt(append(req.target, p.path...), p.chooseKey(), 10)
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

func newPointQueryProbe(m *model) probe {
	return &pointQueryProbe{lookupProbe{model: m, choose: m.randomKey}}
}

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

const batchKeys = 100

// batchProbe reads random rows with POST /lookup. It is for a table at rest.
type batchProbe struct {
	model *model
	keys  [batchKeys]int64
	want  []byte
}

func newBatchProbe(m *model) probe { return &batchProbe{model: m} }

func (p *batchProbe) next(req *request) {
	req.target = append(req.target, "/lookup/kv"...)
	req.body = append(req.body, `{"keys":[`...)
	for i := range p.keys {
		p.keys[i] = p.model.randomKey()
		req.body = append(strconv.AppendInt(req.body, p.keys[i], 10), ',')
	}
	req.body = append(req.body[:len(req.body)-1], "]}"...)
}

func (p *batchProbe) check(ans *answer, _, _ instant) error {
	p.want = append(p.want[:0], '[')
	for _, key := range p.keys {
		p.want = append(p.model.lastAcknowledged(key).appendJSON(p.want), ',')
	}
	p.want[len(p.want)-1] = ']'
	return checkBody(ans, p.want)
}
