package cluster

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/internal/store"
	"tarn/internal/testkit/natstest"
	"tarn/internal/testkit/s3test"
	"tarn/lake"
	"tarn/tail/natslog"
)

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, shared lake.Opener) *store.Store {
	data, err := store.Open(store.Config{
		FS: vfs.Default, Dir: t.TempDir(), Lake: shared, Shared: true, Retention: time.Hour, Logger: quiet,
		BacklogRows: 1 << 10, TailBytes: 1 << 20, IndexBytes: 1 << 20, SortBytes: 1 << 20,
	})
	check(t, err)
	t.Cleanup(func() { check(t, data.Close()) })
	return data
}

func join(t *testing.T, data *store.Store, nats *natstest.Cluster) *Node {
	n, err := Join(t.Context(), data, Config{Servers: nats.URLs(), URL: "http://leader", KeepLog: time.Hour, Logger: quiet})
	check(t, err)
	return n
}

func commit(t *testing.T, data *store.Store) error {
	tx, err := data.Begin(t.Context(), store.Catalog)
	if err != nil {
		return err
	}
	defer tx.Close()
	check(t, tx.SetViews([]*schema.View{}))
	_, err = tx.Commit(t.Context())
	return err
}

func TestALapsedLeaseTakesNothingOver(t *testing.T) {
	t.Parallel()
	nats, shared := natstest.Start(t, "always"), lake.InDirectory(vfs.Default, t.TempDir())
	leader := openStore(t, shared)
	former := &Node{config: Config{Logger: quiet}, store: openStore(t, shared), leaseUntil: version.Now()}
	defer join(t, leader, nats).Close()
	check(t, commit(t, leader))

	// The former leader wakes from a pause, and its renewal has not been refused yet.
	var err error
	former.log, err = natslog.Open(t.Context(), natslog.Config{Servers: nats.URLs(), Database: leader.Database(), Logger: quiet})
	check(t, err)
	defer former.log.Close()
	former.reader, err = former.log.NewReader()
	check(t, err)
	held, lose := context.WithTimeout(t.Context(), time.Second)
	defer lose()
	if former.takeOver(held) != nil {
		t.Error("it fences the holder of the lease")
	}
	if applied := former.store.Head().Commit; applied != 0 {
		t.Errorf("it shows commit %d, which the leader need not have released", applied)
	}
	check(t, commit(t, leader))
}

func TestALogIsNotCalledLostWhileTheLakeCannotBeRead(t *testing.T) {
	t.Parallel()
	failing := &errorfs.Toggle{Injector: errorfs.ErrInjected}
	data := openStore(t, lake.InDirectory(errorfs.Wrap(vfs.Default, failing), t.TempDir()))
	n := &Node{config: Config{Logger: quiet}, store: data, applied: 9}
	var err error
	servers := natstest.Start(t, "always").URLs()
	n.log, err = natslog.Open(t.Context(), natslog.Config{Servers: servers, Database: data.Database(), Logger: quiet})
	check(t, err)
	defer n.log.Close()
	n.reader, err = n.log.NewReader()
	check(t, err)
	failing.On()
	defer failing.Off()
	n.recoverFrom(t.Context(), natslog.ErrTrimmed)
	if !strings.Contains(n.complained, errorfs.ErrInjected.Error()) {
		t.Errorf("the node says %q", n.complained)
	}
}

func TestALeaderStopsWhileTheBucketHangs(t *testing.T) {
	t.Parallel()
	bucket := s3test.Start(t)
	patient := bucket.Lake("l")
	patient.Stall = time.Hour
	data := openStore(t, patient.Open)
	leader := join(t, data, natstest.Start(t, "always"))
	check(t, data.Tiering.Checkpoint())
	check(t, commit(t, data))

	var work sync.WaitGroup
	defer work.Wait()
	test, end := context.WithTimeout(t.Context(), 30*time.Second)
	defer end()
	hanging, hang := context.WithCancel(test)
	defer hang()
	bucket.Inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		hang()
		<-test.Done()
		s3test.Down(w, r, store)
	})
	work.Go(func() { _ = data.Tiering.Checkpoint() })
	<-hanging.Done()
	if leader.Close(); test.Err() != nil {
		t.Error("it waits for the bucket")
	}
}
