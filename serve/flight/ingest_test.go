package flight_test

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"tarn/serve/flight"
)

func TestModesOfIngest(t *testing.T) {
	f := start(t)
	c := f.connect()
	people := func(rows string) arrow.RecordBatch { return record(t, rows, "id", bigint, "name", text) }
	expect := func(mode string, rows arrow.RecordBatch, want string, headers ...string) {
		t.Helper()
		before := f.Node.Commit()
		equal(t, must(c.ingest("t", mode, rows, headers...))(t), rows.NumRows())
		equal(t, f.Node.Commit(), before+1)
		equal(t, f.query("FROM t ORDER BY ALL").String(), want)
	}
	refused(t, errOf(c.ingest("t", "append", people(`[1, "a"]`))), codes.NotFound, `"t" does not exist`)
	expect("create", people(`[1, "a"], [2, "b"]`), "1|a;2|b", "tarn-key", "id")
	refused(t, errOf(c.ingest("T", "create", people(`[3, "c"]`))), codes.AlreadyExists, "42P07")
	f.SQL("CREATE VIEW v AS SELECT 1")
	refused(t, errOf(c.ingest("v", "create", people(`[3, "c"]`))), codes.AlreadyExists, "42P07")
	expect("append", people(`[2, "B"]`), "1|a;2|B")
	expect("create_append", people(`[3, "c"]`), "1|a;2|B;3|c")
	expect("append", record(t, `[3]`, "id", bigint), "1|a;2|B;3|c", "tarn-mode", "merge")
	refused(t, errOf(c.ingest("t", "append", record(t, `[3, 1]`, "id", bigint, "age", bigint))), codes.InvalidArgument, "age")
	refused(t, errOf(c.ingest("t", "append", people(`[3, "c"]`), "tarn-key", "name")), codes.InvalidArgument, "its key is (id)")

	f.SQL("CREATE MATERIALIZED VIEW total AS SELECT count(*) n FROM t")
	must(c.ingest("t", "replace", people(`[7, "g"]`)))(t)
	f.holds("FROM total", `[{"n":1}]`)
	other := record(t, `[8, 80]`, "id", bigint, "age", bigint)
	refused(t, errOf(c.ingest("t", "replace", other)), codes.InvalidArgument, `"total" reads it`)
	refused(t, errOf(c.ingest("total", "replace", other)), codes.InvalidArgument, "materialized view")
	f.SQL("DROP MATERIALIZED VIEW total")
	expect("replace", people(``), "")
	expect("replace", other, "8|80")
	equal(t, f.Must("GET", "/lookup/t/8", "").Body, `[{"id":8,"age":80}]`)
	refused(t, errOf(c.ingest("t", "replace", people(`[null, "x"]`))), codes.InvalidArgument, "23502")
	f.holds("FROM t", `[{"id":8,"age":80}]`)
	expect("replace", record(t, `["x"], ["x"]`, "word", text), "x;x")
	equal(t, must(c.ingest("empty", "replace", people(``)))(t), 0)

	f.Restart()
	f.holds("FROM t, (SELECT count(name) n FROM empty)", `[{"word":"x","n":0},{"word":"x","n":0}]`)
}

func TestOnlyOneOfManyCreatesSucceeds(t *testing.T) {
	f := start(t)
	results := make([]error, 6)
	var all sync.WaitGroup
	for i := range results {
		c, rows := f.connect(), record(t, `[1]`, "n", bigint)
		all.Go(func() { _, results[i] = c.ingest("t", "create", rows) })
	}
	all.Wait()
	for _, err := range slices.DeleteFunc(results, func(err error) bool { return err == nil }) {
		refused(t, err, codes.AlreadyExists, "already exists")
	}
	f.holds("FROM t", `[{"n":1}]`)
}

func TestAProducersRetryIsWrittenOnce(t *testing.T) {
	f := start(t)
	c, one := f.connect(), record(t, `[1]`, "n", bigint)
	for seq, mode := range []string{"create", "append", "replace", "append"} {
		if mode == "replace" {
			one = record(t, `[1]`, "other", bigint)
		}
		for _, want := range []int64{1, 0} {
			equal(t, must(c.ingest("t", mode, one, "tarn-producer", "p", "tarn-seq", fmt.Sprint(seq+1), "tarn-prev-seq", fmt.Sprint(seq)))(t), want)
		}
		if seq == 0 {
			must(put(f.with("tarn-producer", "q", "tarn-seq", "5"), t, f.client, "t", one).end())(t)
		}
	}
	f.holds("FROM t", `[{"other":1},{"other":1}]`)
	equal(t, must(put(f.with("tarn-producer", "q", "tarn-seq", "5"), t, f.client, "t", one).end())(t),
		fmt.Sprintf(`{"rows":0,"commit":%d,"duplicate":true,"mark":5}`, f.Node.Commit()))
	refused(t, errOf(c.ingest("t", "replace", one, "tarn-producer", "p", "tarn-seq", "9", "tarn-prev-seq", "8")), codes.Aborted, "at mark 4")
	refused(t, errOf(c.ingest("t", "append", one, "tarn-producer", "p")), codes.InvalidArgument, "go together")

	terms := &flightsql.ExecuteIngestOpts{
		Table: "t", Options: map[string]string{"producer": "p", "seq": "4"},
		TableDefinitionOptions: &flightsql.TableDefinitionOptions{
			IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionFail, IfExists: flightsql.TableDefinitionOptionsTableExistsOptionAppend,
		},
	}
	send := func() (int64, error) {
		return f.client.ExecuteIngest(t.Context(), answer{one.Schema(), []arrow.RecordBatch{one}}.reader(t), terms)
	}
	equal(t, must(send())(t), 0)
	terms.Schema = new("elsewhere")
	refused(t, errOf(send()), codes.NotFound, "the schema main")
	terms.Temporary = true
	refused(t, errOf(send()), codes.Unimplemented, "temporary")
}

func TestABrokenStreamStoresNothing(t *testing.T) {
	f := start(t, func(c *flight.Config) { c.MaxLoadBytes = 40 << 20 })
	f.SQL("CREATE TABLE t (n BIGINT)")
	// These are more than may be in flight, so the server has taken some when they have been sent.
	rows := f.query("SELECT i AS n FROM range(1500000) t(i)").batches

	ctx, cancel := context.WithCancel(t.Context())
	put(ctx, t, f.client, "t", rows...)
	cancel()

	sockets := make(chan net.Conn, 1)
	cut := f.dial(grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
		socket, err := net.Dial("tcp", f.addr)
		select {
		case sockets <- socket:
		default:
		}
		return socket, err
	}))
	put(f.with("tarn-create", "true"), t, cut, "fresh", rows...)
	check(t, (<-sockets).Close())

	marked := f.with("tarn-end", "done")
	refused(t, errOf(put(marked, t, f.client, "t", rows...).end()), codes.InvalidArgument, "without the metadata")
	_, err := put(t.Context(), t, f.client, "t", slices.Repeat(rows, 4)...).end()
	refused(t, err, codes.ResourceExhausted, "--max-load-gb")
	whole := put(marked, t, f.client, "t", rows...)
	check(t, whole.WriteMetadata([]byte("done")))
	equal(t, must(whole.end())(t), `{"rows":1500000,"commit":2,"duplicate":false}`)
	check(t, f.door.Shutdown(t.Context()))
	f.holds("SELECT count(*) n, sum(n) total FROM t", `[{"n":1500000,"total":1124999250000}]`)
	f.holds("SHOW TABLES", `[{"name":"t"}]`)
}

func TestAStalledClientIsCutOff(t *testing.T) {
	f := start(t, func(c *flight.Config) { c.Pause = 200 * time.Millisecond })
	f.SQL("CREATE TABLE t (n BIGINT)")
	if _, err := put(t.Context(), t, f.client, "t", record(t, `[1]`, "n", bigint)).Recv(); err == nil {
		t.Error("an ingest that never ended was acknowledged")
	}
	f.holds("FROM t", "[]")
	slow := f.dial(grpc.WithStaticStreamWindowSize(64 << 10))
	must(slow.DoGet(t.Context(), &arrowflight.Ticket{Ticket: []byte("FROM range(500000)")}))(t)
	f.awaitCalls("DoGet", 1)
}

// capture keeps the messages of a writer.
type capture struct{ messages []*arrowflight.FlightData }

func (c *capture) Send(message *arrowflight.FlightData) error {
	c.messages = append(c.messages, proto.CloneOf(message))
	return nil
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	f := start(t)
	const columns = "n BIGINT, s VARCHAR, l INT[]"
	f.SQL("CREATE TABLE t (" + columns + ")")
	rows := f.query("SELECT i n, 'v' || i s, [i::INT] l FROM range(5) t(i)").batches[0]
	var sound capture
	check(t, arrowflight.NewRecordWriter(&sound, ipc.WithSchema(rows.Schema())).Write(rows))
	prepared := must(f.client.Prepare(t.Context(), "SELECT ?, ?, ?"))(t)
	binding := commandOf(t, preparedQuery(prepared.Handle()))
	send := func(to *arrowflight.FlightDescriptor, damage func(schema, batch *arrowflight.FlightData)) error {
		schema, batch := proto.CloneOf(sound.messages[0]), proto.CloneOf(sound.messages[1])
		schema.FlightDescriptor = to
		damage(schema, batch)
		stream := must(f.client.Client.DoPut(t.Context()))(t)
		_, _ = stream.Send(schema), stream.Send(batch) // The reply says what has gone wrong.
		return errOf(putting{FlightService_DoPutClient: stream}.end())
	}
	for part, damage := range map[string]func(schema, batch *arrowflight.FlightData){
		"not as long":   func(_, batch *arrowflight.FlightData) { batch.DataBody = batch.DataBody[8:] },
		"malformed":     func(schema, _ *arrowflight.FlightData) { schema.DataHeader = []byte{1} },
		"Arrow data is": func(schema, _ *arrowflight.FlightData) { schema.DataHeader = nil },
		"no descriptor": func(schema, _ *arrowflight.FlightData) { schema.FlightDescriptor = nil },
		"no schema": func(schema, batch *arrowflight.FlightData) {
			schema.DataHeader, batch.DataHeader, batch.DataBody = nil, nil, nil
		},
	} {
		refused(t, send(pathOf("t"), damage), codes.InvalidArgument, part)
	}
	f.holds("FROM t", "[]")
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 600 {
		err := send([]*arrowflight.FlightDescriptor{pathOf("t"), binding}[i%2], func(schema, batch *arrowflight.FlightData) {
			part := [][]byte{schema.DataHeader, batch.DataHeader, batch.DataBody}[random.IntN(3)]
			part[random.IntN(len(part))] = byte(random.Uint32())
		})
		if code := status.Code(err); code != codes.OK && code != codes.InvalidArgument && code != codes.ResourceExhausted {
			t.Errorf("damage %d: %v", i, err)
		}
	}
	header := sound.messages[1].DataHeader
	noSchema := binary.LittleEndian.AppendUint32([]byte("\xff\xff\xff\xff"), uint32(len(header)))
	noSchema = slices.Concat(noSchema, header, sound.messages[1].DataBody, []byte("\xff\xff\xff\xff\x00\x00\x00\x00"))
	forged := `{"result":"` + base64.StdEncoding.EncodeToString(noSchema) + `"}`
	for _, handle := range []string{"x", forged, `{"result":"/////wgAAAA="}`, `{"result":"/////wAAAAA="}`, `{"sql":"SELECT $1","rows":[{"1":[[1]]}]}`} {
		ticket := must(flightsql.CreateStatementQueryTicket([]byte(handle)))(t)
		refused(t, errOf(readAll(f.client.DoGet(t.Context(), &arrowflight.Ticket{Ticket: ticket}))), codes.InvalidArgument, "not one that tarn has given")
	}
}
