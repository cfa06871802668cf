package kafka_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const unchanged = "__debezium_unavailable_value"

func change(op string, id int, before, after string) *kgo.Record {
	return &kgo.Record{
		Key:   fmt.Appendf(nil, `{"id":%d}`, id),
		Value: fmt.Appendf(nil, `{"before":%s,"after":%s,"source":{"lsn":1},"op":%q}`, before, after, op),
	}
}

func state(id, n int, body string) string {
	return fmt.Sprintf(`{"id":%d,"n":%d,"body":%q}`, id, n, body)
}

func TestDebeziumEqualsItsModel(t *testing.T) {
	type entry struct {
		n    int
		body string
	}
	for seed, options := range []string{"", " WITH (version_column='n')"} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random, model := newRig(t, 1, ""), rand.New(rand.NewPCG(uint64(seed), 0)), map[int]entry{}
			r.SQL("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL, body VARCHAR NOT NULL)" + options)
			r.create(", format='debezium'")
			n := 0
			for range 4 {
				var records []*kgo.Record
				for range 400 {
					n++
					id, other := random.IntN(30), random.IntN(30)
					old, exists := model[id]
					_, isTaken := model[other]
					remove := []*kgo.Record{change("d", id, state(id, 0, ""), "null"), tombstone(fmt.Sprintf(`{"id":%d}`, id))}
					switch choice := random.IntN(100); {
					case choice == 0:
						clear(model)
						records = append(records, values(0, `{"op":"t"}`, `{"op":"m"}`)...)
					case !exists || choice < 30:
						model[id] = entry{n, fmt.Sprint("b", n)}
						records = append(records, change(map[bool]string{true: "u", false: "c"}[exists], id, "null", state(id, n, model[id].body)))
					case choice < 45:
						delete(model, id)
						records = append(records, remove...)
					case choice < 55 && !isTaken:
						delete(model, id)
						model[other], remove[0].Headers = entry{n, old.body}, []kgo.RecordHeader{{Key: "__debezium.newkey"}}
						records = append(append(records, remove...), change("c", other, "null", state(other, n, unchanged)))
					default:
						model[id] = entry{n, old.body}
						records = append(records, change("u", id, "null", state(id, n, unchanged)))
					}
				}
				r.produce(records...)
				r.catchUp()
				var want []string
				for _, id := range slices.Sorted(maps.Keys(model)) {
					want = append(want, fmt.Sprintf("%d,%d,%s", id, model[id].n, model[id].body))
				}
				r.expect("FROM t ORDER BY id", want...)
				r.Restart()
			}
		})
	}
}

func TestDebeziumMakesItsTableAndRefusesToGuess(t *testing.T) {
	r := newRig(t, 2, "")
	const described = `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"id","type":"int32"},
		{"field":"day","type":"int32","name":"io.debezium.time.Date"},{"field":"body","type":"string"}]}]},"payload":{"op":"r","after":%s}}`
	r.produce(&kgo.Record{
		Key:   []byte(`{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"}]},"payload":{"id":1}}`),
		Value: fmt.Appendf(nil, described, `{"id":1,"day":2,"body":null}`),
	})
	r.create(", format='debezium', on_error='skip'")
	r.produce(change("u", 2, "null", `{"id":2,"body":"`+unchanged+`"}`), values(0, `{"op":"t"}`)[0], change("u", 1, "null", `{"id":1,"day":3}`))
	r.catchUp()
	r.expectColumns("id INTEGER, day DATE, body VARCHAR")
	r.expect("FROM t", "1,1970-01-04,")
	r.expect("SELECT regexp_extract(error, 'no earlier row|no order') FROM t_rejects ORDER BY kafka_offset", "no earlier row", "no order")
}

func TestDebeziumFillsATableWithAnotherKey(t *testing.T) {
	r := newRig(t, 1, "")
	insert := func(id int) *kgo.Record { return change("c", id, "null", state(id, id, fmt.Sprint("b", id))) }
	remove := func(id int) *kgo.Record { return change("d", id, state(id, id, fmt.Sprint("b", id)), "null") }
	r.produce(insert(1), insert(2), insert(3), remove(1), tombstone(`{"id":1}`), remove(2))
	r.create(", format='debezium', key='body'")
	r.catchUp()
	r.Restart()
	r.produce(tombstone(`{"id":2}`))
	r.catchUp()
	r.expect("SELECT id FROM t", "3")

	// Compaction leaves only the tombstone, which cannot say what to delete.
	r.SQL("ALTER SOURCE s PAUSE")
	r.produce(remove(3))
	r.produce(tombstone(`{"id":3}`))
	r.produce(insert(4))
	r.compact()
	r.SQL("ALTER SOURCE s RESUME")
	r.expectStop("offset 8", "lacks a column of the table's key")
}

func (r *rig) compact() {
	r.t.Helper()
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "cleanup.policy", Value: new("compact")}},
	}}
	_, err := request.RequestWith(r.t.Context(), r.producer)
	check(r.t, err)
	r.cluster.Compact()
}
