package peer

import (
	"strconv"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
)

// Valkey holds each row as JSON, ready to send, under its key's digits.
func appendValkeyKey(dst []byte, key int64) []byte {
	var digits [20]byte
	return appendArgument(dst, strconv.AppendInt(digits[:0], key, 10))
}

// multiSetProbe loads a range of keys.
type multiSetProbe struct {
	from, to int64
}

func (p multiSetProbe) Next(req *drive.Request) {
	req.Target = append(req.Target, "MSET"...)
	req.Body = appendCommand(req.Body, "MSET", 2*int(p.to-p.from))
	var value [128]byte
	for key := p.from; key < p.to; key++ {
		req.Body = appendArgument(appendValkeyKey(req.Body, key), kv.Row{Key: key}.AppendJSON(value[:0]))
	}
}

func (multiSetProbe) Check(ans *drive.Answer) error { return ans.WantBody([]byte("OK")) }

type getProbe struct {
	model *kv.Model
	row   kv.Row
	want  []byte
}

// Get reads a row from Valkey.
func Get(m *kv.Model) drive.Probe { return &getProbe{model: m} }

func (p *getProbe) Next(req *drive.Request) {
	p.row = p.model.LastAcknowledged(p.model.RandomKey())
	req.Target = append(req.Target, "GET"...)
	req.Body = appendValkeyKey(appendCommand(req.Body, "GET", 1), p.row.Key)
}

func (p *getProbe) Check(ans *drive.Answer) error {
	p.want = p.row.AppendJSON(p.want[:0])
	return ans.WantBody(p.want)
}

// MultiGet is judged as kv.Batch is, since the reply is read into the same form.
func MultiGet(m *kv.Model) drive.Probe {
	return kv.BatchBy(m, func(req *drive.Request, keys []int64) {
		req.Target = append(req.Target, "MGET"...)
		req.Body = appendCommand(req.Body, "MGET", len(keys))
		for _, key := range keys {
			req.Body = appendValkeyKey(req.Body, key)
		}
	})
}
