package kafka_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"tarn/internal/ingest/kafka"
	"tarn/internal/ingest/source"
	"tarn/internal/node/sources"
	"tarn/internal/testkit/tarntest"
)

// rig is a server whose connection bus leads to brokers with the topic t. Its source is called s.
type rig struct {
	*tarntest.Server
	t        *testing.T
	cluster  *kfake.Cluster
	producer *kgo.Client
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startCluster(t *testing.T, partitions int32, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(2), kfake.SeedTopics(partitions, "t"))...)
	check(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func connecting(t *testing.T, urls map[string]string) func(*tarntest.Config) {
	connections := map[string]source.Connection{}
	for name, url := range urls {
		var err error
		connections[name], err = kafka.Open(url)
		check(t, err)
	}
	return func(c *tarntest.Config) { c.Node.Connections, c.Store.BulkBytes = connections, 64<<10 }
}

// newRig adds query to the connection's URL.
func newRig(t *testing.T, partitions int32, query string) *rig {
	t.Parallel()
	r := &rig{t: t, cluster: startCluster(t, partitions)}
	r.producer = r.client()
	r.Server = tarntest.Start(t, connecting(t, map[string]string{"bus": "kafka://" + strings.Join(r.cluster.ListenAddrs(), ",") + query}))
	return r
}

func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.cluster.ListenAddrs()...), kgo.DefaultProduceTopic("t"),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond))...)
	check(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

func values(partition int32, texts ...string) (records []*kgo.Record) {
	for _, text := range texts {
		records = append(records, &kgo.Record{Partition: partition, Value: append([]byte{}, text...)})
	}
	return records
}

func tombstone(key string) *kgo.Record { return &kgo.Record{Key: []byte(key)} }

func (r *rig) produce(records ...*kgo.Record) {
	r.t.Helper()
	check(r.t, r.producer.ProduceSync(r.t.Context(), records...).FirstErr())
}

func (r *rig) send(partition int32, texts ...string) {
	r.t.Helper()
	r.produce(values(partition, texts...)...)
}

func (r *rig) create(options string) {
	r.t.Helper()
	r.SQL("CREATE SOURCE s FROM bus WITH (topic='t', table='t'" + options + ")")
}

func (r *rig) status() sources.Status {
	r.t.Helper()
	var all []sources.Status
	check(r.t, json.Unmarshal([]byte(r.Must(http.MethodGet, "/sources", "").Body), &all))
	return all[0]
}

func (r *rig) await(what string, holds func(sources.Status) bool) sources.Status {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		if status := r.status(); holds(status) {
			return status
		} else if time.Now().After(deadline) || status.State == "stopped" {
			r.t.Fatalf("the source is not %s: it is %s at %s: %s", what, status.State, status.Position, status.Error)
		}
	}
}

// catchUp waits until the position is at the end of every partition.
func (r *rig) catchUp() {
	r.t.Helper()
	ends := make([]int64, len(r.cluster.PartitionInfos("t")))
	for _, partition := range r.cluster.PartitionInfos("t") {
		ends[partition.Partition] = partition.HighWatermark
	}
	r.await(fmt.Sprint("at ", ends), func(s sources.Status) bool { return fmt.Sprint(r.offsets(s)) == fmt.Sprint(ends) })
}

func (r *rig) offsets(s sources.Status) []int64 {
	var at struct{ Offsets []int64 }
	check(r.t, json.Unmarshal(s.Position, &at))
	return at.Offsets
}

func (r *rig) expectStop(parts ...string) {
	r.t.Helper()
	expectParts(r.t, r.await("stopped", func(s sources.Status) bool { return s.State == "stopped" }).Error, parts...)
}

func expectParts(t *testing.T, message string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(message, part) {
			t.Errorf("%s\nlacks %s", message, part)
		}
	}
	for _, secret := range []string{"127.0.0.1", "localhost", "sesame"} {
		if strings.Contains(message, secret) {
			t.Errorf("%s\ngives away %s", message, secret)
		}
	}
}

// expect compares an answer, as CSV without its header.
func (r *rig) expect(query string, lines ...string) {
	r.t.Helper()
	_, got, _ := strings.Cut(strings.ReplaceAll(r.SQL(query, "format=csv").Body, "\r", ""), "\n")
	if want := strings.Join(lines, "\n"); strings.TrimSpace(got) != want {
		r.t.Errorf("%s gave\n%s\nand not\n%s", query, got, want)
	}
}

func (r *rig) expectColumns(want string) {
	r.t.Helper()
	got := []string{}
	for _, column := range r.Store.Head().Catalog.Table("t").Columns {
		got = append(got, column.Name+" "+column.Type.String())
	}
	if strings.Join(got, ", ") != want {
		r.t.Errorf("the columns are\n%s\nand not\n%s", strings.Join(got, ", "), want)
	}
}
