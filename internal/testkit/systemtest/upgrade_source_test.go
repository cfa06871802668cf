package systemtest

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// startTopic returns the address of a broker whose topic has two records.
func startTopic(t *testing.T) string {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "topic"))
	check(t, err)
	t.Cleanup(broker.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.DefaultProduceTopic("topic"))
	check(t, err)
	defer client.Close()
	check(t, client.ProduceSync(t.Context(), kgo.StringRecord(`{"id":1}`), kgo.StringRecord(`{"id":2,"v":"a"}`)).FirstErr())
	return broker.ListenAddrs()[0]
}

// readTopic leaves a source that has read both records, and is paused.
func (s *server) readTopic(name string) {
	s.sql(fmt.Sprintf("CREATE SOURCE %s FROM bus WITH (topic='topic')", name))
	eventually(s.t, "the topic is read", func() bool {
		answer, _ := s.send("/sql", "SELECT count(*) AS n FROM "+name) // The table comes with the first record.
		return answer.body == `[{"n":2}]`
	})
	s.sql("ALTER SOURCE " + name + " PAUSE")
}
