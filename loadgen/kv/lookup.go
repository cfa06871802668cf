package kv

import (
	"bytes"
	"fmt"
	"strconv"

	"tarn/loadgen/drive"
)

type lookupProbe struct {
	model  *Model
	path   string
	choose func() int64
	oldest Row // the oldest generation that the answer may have
	want   []byte
}

// Lookup reads a random row with GET /lookup.
func Lookup(m *Model) drive.Probe { return lookupIn("kv", m, m.RandomKey) }

// ZipfLookup reads some rows far more often than others.
func ZipfLookup(m *Model) drive.Probe { return lookupIn("kv", m, m.zipfKey) }

// LookupIn reads a table that has the rows of kv.
func LookupIn(table string) NewProbe {
	return func(m *Model) drive.Probe { return lookupIn(table, m, m.RandomKey) }
}

func lookupIn(table string, m *Model, choose func() int64) *lookupProbe {
	return &lookupProbe{model: m, path: "/lookup/" + table + "/", choose: choose}
}

func (p *lookupProbe) chooseKey() int64 {
	p.oldest = p.model.LastAcknowledged(p.choose())
	return p.oldest.Key
}

func (p *lookupProbe) Next(req *drive.Request) {
	req.Target = strconv.AppendInt(append(req.Target, p.path...), p.chooseKey(), 10)
}

// Check accepts any generation from the last acknowledged before the request to the last sent.
func (p *lookupProbe) Check(ans *drive.Answer) error {
	newest := p.model.lastSent(p.oldest.Key)
	for r := p.oldest; r.Generation <= newest.Generation; r.Generation++ {
		if p.isRow(ans, r) {
			return nil
		}
	}
	problem := "wrong row"
	for r := (Row{Key: p.oldest.Key}); r.Generation < p.oldest.Generation; r.Generation++ {
		if p.isRow(ans, r) {
			problem = "stale row"
		}
	}
	return fmt.Errorf("%s: want %s", problem, p.oldest.AppendAnswer(nil))
}

func (p *lookupProbe) isRow(ans *drive.Answer, r Row) bool {
	p.want = r.AppendAnswer(p.want[:0])
	return bytes.Equal(ans.Body, p.want)
}

type pointQueryProbe struct{ *lookupProbe }

// PointQuery reads a random row with SQL.
func PointQuery(m *Model) drive.Probe { return pointQueryProbe{lookupIn("kv", m, m.RandomKey)} }

func (p pointQueryProbe) Next(req *drive.Request) {
	req.Target = append(req.Target, "/sql"...)
	req.Body = strconv.AppendInt(append(req.Body, "SELECT * FROM kv WHERE id = "...), p.chooseKey(), 10)
}

func (p pointQueryProbe) Check(ans *drive.Answer) error {
	if err := p.lookupProbe.Check(ans); err != nil {
		return err
	}
	return ans.WantPath("lookup")
}

// BatchKeys is the size of a batch.
const BatchKeys = 100

type batchProbe struct {
	model *Model
	write func(*drive.Request, []int64)
	keys  [BatchKeys]int64
	want  []byte
}

// Batch reads random rows with POST /lookup. It is for a table at rest.
func Batch(m *Model) drive.Probe { return BatchBy(m, writeLookup) }

// BatchBy is Batch with the request that write makes of the keys.
func BatchBy(m *Model, write func(req *drive.Request, keys []int64)) drive.Probe {
	return &batchProbe{model: m, write: write}
}

func writeLookup(req *drive.Request, keys []int64) {
	req.Target = append(req.Target, "/lookup/kv"...)
	req.Body = append(req.Body, `{"keys":[`...)
	for _, key := range keys {
		req.Body = append(strconv.AppendInt(req.Body, key, 10), ',')
	}
	req.Body = append(req.Body[:len(req.Body)-1], "]}"...)
}

func (p *batchProbe) Next(req *drive.Request) {
	for i := range p.keys {
		p.keys[i] = p.model.RandomKey()
	}
	p.write(req, p.keys[:])
}

func (p *batchProbe) Check(ans *drive.Answer) error {
	p.want = append(p.want[:0], '[')
	for _, key := range p.keys {
		p.want = append(p.model.LastAcknowledged(key).AppendJSON(p.want), ',')
	}
	p.want[len(p.want)-1] = ']'
	return ans.WantBody(p.want)
}
