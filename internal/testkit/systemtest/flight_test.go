package systemtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"tarn/internal/testkit/natstest"
)

func (s *server) dialFlight() *flightsql.Client {
	address := regexp.MustCompile(`flight=(\S+)`).FindStringSubmatch(s.logged())[1]
	client, err := flightsql.NewClient(address, nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(s.t, err)
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestFlightOnAFollower(t *testing.T) {
	tokens := filepath.Join(t.TempDir(), "write")
	check(t, os.WriteFile(tokens, []byte("write"), 0o600))
	c := &cluster{t: t, nats: natstest.Start(t, "always"), flags: []string{
		"--lake", t.TempDir(), "--flight-addr", "127.0.0.1:0", "--admin-token", "admin", "--write-token-file", tokens,
	}}
	leader := c.add(1)[0]
	follower := c.add(1, "--read-only")[0]
	leader.token, follower.token = "admin", "admin"
	onLeader, client := leader.dialFlight(), follower.dialFlight()
	as := func(token string, headers ...string) context.Context {
		return metadata.AppendToOutgoingContext(t.Context(), append(headers, "authorization", "Bearer "+token)...)
	}
	// A refused ingest leaves its source unread, which a stop would wait for.
	fetching, abandon := context.WithCancel(as("admin"))
	defer abandon()
	fetch := func(info *flight.FlightInfo, err error) *flight.Reader {
		check(t, err)
		rows, err := client.DoGet(fetching, info.Endpoint[0].Ticket)
		check(t, err)
		return rows
	}
	// ingest sends the answer to a query, whose ticket is the leader's.
	ingest := func(ctx context.Context, query string, ifExists flightsql.TableDefinitionOptionsTableExistsOption) string {
		rows, err := client.ExecuteIngest(ctx, fetch(onLeader.Execute(as("admin"), query)), &flightsql.ExecuteIngestOpts{
			Table: "t", TableDefinitionOptions: &flightsql.TableDefinitionOptions{
				IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate, IfExists: ifExists,
			},
		})
		return fmt.Sprintln(rows, err)
	}
	const (
		fail, appending = flightsql.TableDefinitionOptionsTableExistsOptionFail, flightsql.TableDefinitionOptionsTableExistsOptionAppend
		many, sum       = "SELECT i AS id, 1 AS v FROM range(1000000) t(i)", "SELECT count(*) AS n, sum(v) AS s FROM t"
	)

	t.Log("an ingest reaches the leader with its token, key and mark and no time limit, and a refusal comes back with its code")
	expectIn(t, ingest(as("write"), many, fail), "PermissionDenied")
	marked := as("admin", "tarn-key", "id", "tarn-producer", "p", "tarn-seq", "1", "tarn-timeout-ms", "1")
	expectIn(t, ingest(marked, many, fail), "1000000 <nil>")
	expectIn(t, follower.must("/lookup/t/7?stale_ms=60000", ""), `[{"id":7,"v":1}]`)
	expectIn(t, ingest(marked, many, fail), "0 <nil>")
	expectIn(t, ingest(as("admin"), many, fail), "AlreadyExists")
	expectIn(t, ingest(as("write"), "SELECT 7 AS id, 2 AS v", appending), "1 <nil>")
	expectIn(t, ingest(as("write", "tarn-end", "done"), "SELECT i AS id, 9 AS v FROM range(100000) t(i)", appending), "without the metadata")
	c.expectEverywhere("/sql", sum, `[{"n":1000000,"s":1000001}]`)

	t.Log("a table is made anew on every node")
	expectIn(t, ingest(as("admin"), "SELECT 1 AS id, 5 AS v, 'x' AS w", flightsql.TableDefinitionOptionsTableExistsOptionReplace), "1 <nil>")
	c.expectEverywhere("/lookup/t/1", "", `[{"id":1,"v":5,"w":"x"}]`)

	t.Log("so do statements")
	returned := fetch(client.Execute(as("write"), "INSERT INTO t VALUES (2, 1, 'y'); UPDATE t SET v = v + 1 WHERE id = 1 RETURNING v"))
	batch, err := returned.Read()
	check(t, err)
	expectIn(t, batch.Column(0).String(), "[6]")
	_, err = client.ExecuteUpdate(as("admin"), "CHECKPOINT")
	check(t, err)
	c.expectEverywhere("/sql", sum, `[{"n":2,"s":7}]`)
	expectIn(t, follower.must("/metrics", ""), `tarn_flight_call_duration_seconds_count{code="AlreadyExists",method="DoPut"} 1`)

	t.Log("SIGHUP replaces the tokens, and SIGTERM ends a server with idle clients")
	check(t, os.WriteFile(tokens, []byte("next"), 0o600))
	check(t, follower.process.Process.Signal(syscall.SIGHUP))
	eventually(t, "the tokens are read", func() bool { return strings.Contains(follower.logged(), "read the tokens") })
	_, err = client.Execute(as("write"), sum)
	expectIn(t, fmt.Sprint(err), "Unauthenticated")
	fetch(client.Execute(as("next"), sum)).Release()
	abandon()
	follower.stop()
}
