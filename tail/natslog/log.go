// Package natslog keeps a cluster's log in a NATS JetStream stream, and its lease in a key-value bucket.
//
// Invariants:
//   - N1: Every message is published with the sequence that the stream must have before it. So a
//     writer that has missed any message, such as another's fence, can store nothing.
//   - N2: An entry counts once its last piece is stored. The first piece of another voids it until then.
//   - N3: A stored message never changes, so any replica may be read. Where the log ends is never
//     taken from a read, since a server that has been cut off would still answer.
//   - N4: One node at a time holds the lease, as long as no clock runs a fifth faster than another.
//   - N5: Commits leave room in NATS for the lease, a fence and a tiering round's notes.
package natslog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tarn/internal/base/wait"
	"tarn/tail"
)

const (
	replicas = 3
	// attemptLimit is how long a request waits before it counts as lost.
	attemptLimit = time.Second
	retryPause   = 50 * time.Millisecond
)

// Config names a log.
type Config struct {
	// Servers is a list of URLs with commas between them.
	Servers  string
	Database uuid.UUID
	// Reached is a position that the log is known to have had. Only with 0 is a missing log created.
	Reached tail.Position
	// Keep is how long trimmed records stay, for followers that lag, unless NATS is full.
	Keep   time.Duration
	Logger *slog.Logger
}

// Log is one node's connection to a database's log.
type Log struct {
	config Config
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
	bucket jetstream.KeyValue
	// keys is the stream behind the bucket, which shows a deleted key's revision too.
	keys jetstream.Stream
	room room

	stop    context.CancelFunc
	tending sync.WaitGroup
	// complained holds when each message was last logged.
	complained sync.Map
}

// errUnfit marks what no waiting will mend.
var errUnfit = errors.New("NATS cannot hold this log")

// Open waits until the servers can be reached and have chosen their own leaders, or ctx ends.
func Open(ctx context.Context, config Config) (*Log, error) {
	l := &Log{config: config, room: room{gauge: gauge{servers: noLimit, account: noLimit}}}
	l.room.limit.Store(noLimit)
	for warned := time.Now().Add(-4 * time.Second); ; {
		err := l.open(ctx)
		if err == nil {
			var life context.Context
			life, l.stop = context.WithCancel(context.Background())
			l.tending.Go(func() { l.tendUntil(life) })
			return l, nil
		}
		if errors.Is(err, errUnfit) || wait.For(ctx, 5*retryPause) != nil {
			l.Close()
			return nil, err
		}
		if time.Since(warned) > 5*time.Second {
			config.Logger.Warn("waiting for NATS", "cause", err)
			warned = time.Now()
		}
	}
}

func (l *Log) open(ctx context.Context) (err error) {
	if l.conn == nil {
		if err := l.connect(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*attemptLimit)
	defer cancel()
	if err = l.openStream(ctx); err == nil {
		l.bucket, err = l.findOrCreateBucket(ctx)
	}
	if err == nil {
		l.keys, err = l.js.Stream(ctx, "KV_"+l.streamName())
	}
	var refusal *jetstream.APIError
	const needsCluster = 10074
	switch {
	case errors.As(err, &refusal) && refusal.ErrorCode == needsCluster, errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return fmt.Errorf("%w: it needs JetStream on a cluster of %d servers or more: %w", errUnfit, replicas, err)
	case err != nil:
		return err
	}
	return l.checkSync()
}

func (l *Log) connect() (err error) {
	l.conn, err = nats.Connect(l.config.Servers, nats.Name("tarn"), nats.NoEcho(), nats.Timeout(attemptLimit),
		// A server that hangs is left within a few seconds, and nothing waits to be sent meanwhile.
		nats.PingInterval(attemptLimit), nats.MaxPingsOutstanding(2), nats.FlusherTimeout(3*attemptLimit), nats.ReconnectBufSize(-1),
		nats.MaxReconnects(-1), nats.ReconnectWait(2*retryPause), nats.IgnoreAuthErrorAbort(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { l.config.Logger.Warn("NATS", "cause", err) }))
	if errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("%w: %w; give the user and password in each URL", errUnfit, err)
	} else if err != nil {
		return err
	}
	l.js, err = jetstream.New(l.conn)
	return err
}

func (l *Log) streamName() string { return "tarn-" + l.config.Database.String() }

func (l *Log) subject(name string) string { return "tarn." + l.config.Database.String() + "." + name }

func (l *Log) openStream(ctx context.Context) (err error) {
	l.stream, err = l.js.Stream(ctx, l.streamName())
	if errors.Is(err, jetstream.ErrStreamNotFound) && l.config.Reached > 0 {
		return l.lost("does not exist")
	} else if errors.Is(err, jetstream.ErrStreamNotFound) {
		l.stream, err = l.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: l.streamName(), Subjects: []string{l.subject("log")}, Replicas: replicas, Storage: jetstream.FileStorage,
			Discard: jetstream.DiscardNew, DenyDelete: true, AllowDirect: true,
		})
	}
	if err != nil {
		return err
	}
	switch info := l.stream.CachedInfo(); {
	case info.Config.Replicas < replicas || info.Config.MaxAge != 0 || info.Config.Discard != jetstream.DiscardNew || !info.Config.AllowDirect:
		return fmt.Errorf("%w: the stream %s has been changed; it needs %d replicas, no age limit, the discard policy new, and direct gets", errUnfit, l.streamName(), replicas)
	case info.Cluster == nil || info.Cluster.Leader == "":
		return errors.New("the stream has no leader yet")
	case tail.Position(info.State.LastSeq) < l.config.Reached:
		return l.lost(fmt.Sprintf("ends at %d, before the lake's %d", info.State.LastSeq, l.config.Reached))
	}
	return nil
}

func (l *Log) lost(problem string) error {
	return fmt.Errorf("%w: the stream %s %s, so commits after the lake's may be lost; name the servers that have it, or restore a backup into a new lake", errUnfit, l.streamName(), problem)
}

// Explain returns what is wrong with the stream itself, if that is why the log cannot be read or
// written after position, and otherwise cause.
func (l *Log) Explain(ctx context.Context, position tail.Position, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	switch stream, err := l.js.Stream(ctx, l.streamName()); {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return l.lost("has been deleted")
	case err != nil || stream.CachedInfo().Cluster == nil || stream.CachedInfo().Cluster.Leader == "":
	case tail.Position(stream.CachedInfo().State.LastSeq) < position:
		return l.lost(fmt.Sprintf("ends before this node's place, %d", position))
	case tail.Position(stream.CachedInfo().State.FirstSeq) > position+1:
		return l.lost(fmt.Sprintf("has been purged past this node's place, %d", position))
	}
	return cause
}

func (l *Log) findOrCreateBucket(ctx context.Context) (jetstream.KeyValue, error) {
	bucket, err := l.js.KeyValue(ctx, l.streamName())
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return l.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: l.streamName(), Replicas: replicas})
	}
	return bucket, err
}

// complainEvery keeps what is retried many times a second from flooding the server's log.
const complainEvery = 10 * time.Second

func (l *Log) complain(message string, cause error) {
	if last, known := l.complained.Load(message); !known || time.Since(last.(time.Time)) > complainEvery {
		l.complained.Store(message, time.Now())
		l.config.Logger.Warn(message, "cause", cause)
	}
}

// Close ends the connection.
func (l *Log) Close() {
	if l.stop != nil {
		l.stop()
		l.tending.Wait()
	}
	if l.conn != nil {
		l.conn.Close()
	}
}
