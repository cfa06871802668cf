package kafka_test

import (
	"encoding/binary"
	"math"
	"math/big"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"tarn/internal/node/sources"
)

type object = map[string]any

// avroRig has a registry that wants a password.
type avroRig struct {
	*rig
	registry *srfake.Registry
	cache    avro.SchemaCache
}

func newAvroRig(t *testing.T) *avroRig {
	registry := srfake.New(srfake.WithAuth("Basic dTpzZXNhbWUm"))
	t.Cleanup(registry.Close)
	return &avroRig{rig: newRig(t, 1, "?registry="+strings.Replace(registry.URL(), "//", "//u:sesame%26@", 1)), registry: registry}
}

// register returns what encodes a value of the schema.
func (r *avroRig) register(subject, text string, references ...sr.SchemaReference) func(any) []byte {
	id, _, err := r.registry.RegisterSchema(subject, sr.Schema{Schema: text, References: references})
	check(r.t, err)
	if references == nil {
		r.cache = avro.SchemaCache{}
	}
	codec, err := r.cache.Parse(text)
	check(r.t, err)
	return func(value any) []byte {
		data, err := codec.AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), value)
		check(r.t, err)
		return data
	}
}

func TestAvroTypes(t *testing.T) {
	r := newAvroRig(t)
	r.register("node", `{"type":"record","name":"Node","namespace":"x","fields":[
		{"name":"day","type":{"type":"int","logicalType":"date"}},{"name":"next","type":["null","Node"]}]}`)
	encode := r.register("t-value", `{"type":"record","name":"Row","namespace":"y","fields":[
		{"name":"id","type":"long"},{"name":"f","type":"float"},{"name":"d","type":"double"},{"name":"raw","type":"bytes"},
		{"name":"size","type":{"type":"enum","name":"Size","symbols":["S","L"]}},{"name":"size2","type":["null","Size"]},
		{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}]},
		{"name":"cost","type":{"type":"fixed","name":"Cost","size":8,"logicalType":"decimal","precision":12,"scale":3}},
		{"name":"seen","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"wall","type":{"type":"long","logicalType":"local-timestamp-micros"}},
		{"name":"clock","type":{"type":"int","logicalType":"time-millis"}},
		{"name":"u","type":{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}},
		{"name":"span","type":{"type":"fixed","name":"Span","size":12,"logicalType":"duration"}},
		{"name":"days","type":{"type":"array","items":["null",{"type":"int","logicalType":"date"}]}},
		{"name":"tags","type":["null",{"type":"map","values":"long"}]},
		{"name":"either","type":["null","string",{"type":"int","logicalType":"date"},"x.Node"]},
		{"name":"node","type":"x.Node"}]}`, sr.SchemaReference{Name: "x.Node", Subject: "node", Version: 1})
	moment, day := time.Date(2026, 1, 2, 3, 4, 5, 6e6, time.UTC), time.Date(1969, 12, 31, 0, 0, 0, 0, time.UTC)
	r.produce(&kgo.Record{Value: encode(object{
		"id": int64(math.MaxInt64), "f": float32(0.1), "d": math.Inf(-1), "raw": []byte{0, 255}, "size": "L", "size2": "S",
		"price": big.NewRat(-5, 100), "cost": big.NewRat(12345, 1000), "seen": moment, "wall": moment, "clock": 61 * time.Second,
		"u": [16]byte{15: 1}, "span": avro.Duration{Months: 1, Days: 2, Milliseconds: 3}, "days": []any{day, nil},
		"tags": object{"a": 1}, "either": object{"int": day}, "node": object{"day": day, "next": object{"day": day}},
	})})
	r.create(", format='avro'")
	r.catchUp()
	r.expectColumns("id BIGINT, f FLOAT, d DOUBLE, raw BLOB, size VARCHAR, size2 VARCHAR, price DECIMAL(9,2), cost DECIMAL(12,3), seen TIMESTAMPTZ, " +
		"wall TIMESTAMP, clock TIME, u UUID, span INTERVAL, days DATE[], tags JSON, either JSON, node JSON")
	expectParts(t, r.SQL("FROM t").Body, `{"id":9223372036854775807,"f":0.1,"d":"-Infinity","raw":"AP8=","size":"L","size2":"S","price":-0.05,"cost":12.345,`+
		`"seen":"2026-01-02T03:04:05.006Z","wall":"2026-01-02T03:04:05.006","clock":"00:01:01","u":"00000000-0000-0000-0000-000000000001",`+
		`"span":"1 month 2 days 00:00:00.003","days":["1969-12-31",null],"tags":{"a":1},"either":"1969-12-31",`+
		`"node":{"day":"1969-12-31","next":{"day":"1969-12-31","next":null}}}`)
}

func TestAvroEvolvesAndOutlastsItsRegistry(t *testing.T) {
	r := newAvroRig(t)
	key := r.register("t-key", `"long"`)
	first := r.register("t-value", `{"type":"record","name":"Row","fields":[{"name":"id","type":"long"}]}`)
	second := r.register("t-value", `{"type":"record","name":"Row","fields":[{"name":"id","type":"long"},{"name":"n","type":["null","int"]}]}`)
	var isDown atomic.Bool
	r.registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		down := isDown.Load()
		if down {
			http.Error(w, request.Host, http.StatusBadGateway)
		}
		return down
	})
	r.create(", format='avro', key='id', on_error='skip'")
	r.send(0, string(first(object{"id": 1})), string(first(object{"id": 2})), `{"id":9}`, "\x00\x00\x00\x01\x00\x02", string(first(object{"id": 9}))+"x")
	r.catchUp()
	isDown.Store(true)
	r.produce(&kgo.Record{Value: second(object{"id": 3, "n": 7})}, &kgo.Record{Key: key(1)})
	expectParts(t, r.await("failing", func(s sources.Status) bool { return s.Error != "" }).Error, "registry answers 502")
	isDown.Store(false)
	r.catchUp()
	r.expect("FROM t ORDER BY id", "2,", "3,7")
	r.expect("SELECT kafka_offset, error[:25] FROM t_rejects ORDER BY 1", "2,this is no Avro of a sche", "3,the registry has no schem", "4,the Avro does not fit its")
}

func TestDebeziumInAvro(t *testing.T) {
	r := newAvroRig(t)
	key := r.register("t-key", `{"type":"record","name":"Key","namespace":"db.t","fields":[{"name":"id","type":"int"}]}`)
	value := r.register("t-value", `{"type":"record","name":"Envelope","namespace":"db.t","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","connect.name":"db.t.Value","fields":[
			{"name":"id","type":"int"},{"name":"small","type":{"type":"int","connect.type":"int16"}},{"name":"body","type":["null","bytes"]},
			{"name":"made","type":[{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"},"null"]},
			{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":64,"scale":2,
				"connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}]},
			{"name":"bare","type":["null",{"type":"record","name":"VariableScaleDecimal","namespace":"io.debezium.data",
				"fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}]},
			{"name":"bare2","type":["null","io.debezium.data.VariableScaleDecimal"]}]}]},
		{"name":"after","type":["null","Value"]},{"name":"op","type":"string"}]}`)
	event := func(op string, id int, body string) *kgo.Record {
		bare := object{"scale": 1, "value": []byte{15}}
		state := object{"id": id, "small": len(body), "body": []byte(body), "made": int64(1e6), "price": big.NewRat(5, 4), "bare": bare, "bare2": bare}
		return &kgo.Record{Key: key(object{"id": id}), Value: value(object{"op": op, map[bool]string{true: "before", false: "after"}[op == "d"]: state})}
	}
	r.produce(event("r", 1, "large"), event("c", 2, "b"), event("c", 3, "c"), event("u", 1, unchanged), event("d", 2, ""), &kgo.Record{Key: key(object{"id": 3})})
	r.create(", format='debezium'")
	r.catchUp()
	r.expectColumns("id INTEGER, small SMALLINT, body BLOB, made TIMESTAMP, price DECIMAL(38,2), bare DECIMAL(38,10), bare2 DECIMAL(38,10)")
	r.expect("SELECT id, small, decode(body), epoch(made), price, bare + bare2 FROM t", "1,28,large,1,1.25,3.0000000000")
}

func TestServerThatIsNoRegistryRejectsNoRecord(t *testing.T) {
	r := newAvroRig(t)
	r.registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		_, err := w.Write([]byte(`{"status":"ok"}`))
		return err == nil
	})
	r.send(0, "\x00\x00\x00\x00\x01\x02")
	r.create(", format='avro', on_error='skip'")
	expectParts(t, r.await("failing", func(s sources.Status) bool { return s.Error != "" }).Error, "has no schema; check registry=")
	r.expect("SELECT count(*) FROM t_rejects", "0")
}
