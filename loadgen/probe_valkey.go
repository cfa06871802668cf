package loadgen

import (
	"strconv"

	"tarn/loadgen/peer"
)

// Valkey holds each row as JSON, ready to send, under its key's digits.
func appendValkeyKey(dst []byte, key int64) []byte {
	var digits [20]byte
	return peer.AppendArgument(dst, strconv.AppendInt(digits[:0], key, 10))
}

// multiSetProbe loads a range of keys.
type multiSetProbe struct {
	from, to int64
}

func (p multiSetProbe) next(req *request) {
	req.target = append(req.target, "MSET"...)
	req.body = peer.AppendCommand(req.body, "MSET", 2*int(p.to-p.from))
	var value [128]byte
	for key := p.from; key < p.to; key++ {
		req.body = peer.AppendArgument(appendValkeyKey(req.body, key), row{key: key}.appendJSON(value[:0]))
	}
}

func (multiSetProbe) check(ans *answer, _, _ instant) error { return checkBody(ans, []byte("OK")) }

type getProbe struct {
	model *model
	row   row
	want  []byte
}

func newGetProbe(m *model) probe { return &getProbe{model: m} }

func (p *getProbe) next(req *request) {
	p.row = p.model.lastAcknowledged(p.model.randomKey())
	req.target = append(req.target, "GET"...)
	req.body = appendValkeyKey(peer.AppendCommand(req.body, "GET", 1), p.row.key)
}

func (p *getProbe) check(ans *answer, _, _ instant) error {
	p.want = p.row.appendJSON(p.want[:0])
	return checkBody(ans, p.want)
}

// multiGetProbe is judged as tarn's batch is, since the reply is read into the same form.
type multiGetProbe struct {
	batchProbe
}

func newMultiGetProbe(m *model) probe { return &multiGetProbe{batchProbe{model: m}} }

func (p *multiGetProbe) next(req *request) {
	req.target = append(req.target, "MGET"...)
	req.body = peer.AppendCommand(req.body, "MGET", len(p.keys))
	for i := range p.keys {
		p.keys[i] = p.model.randomKey()
		req.body = appendValkeyKey(req.body, p.keys[i])
	}
}
