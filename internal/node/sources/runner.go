package sources

import (
	"context"
	"sync"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/internal/ingest/source"
)

// The states of a source.
const (
	starting     = "starting"
	copying      = "copying"
	following    = "following"
	reconnecting = "reconnecting"
	stopped      = "stopped"
	paused       = "paused"
)

var states = []string{starting, copying, following, reconnecting, stopped, paused}

// runner follows one source, again and again, until it is stopped or meets an error that needs a person.
type runner struct {
	config *Config
	source *schema.Source
	cancel context.CancelFunc
	ended  chan struct{}
	// settled is closed once it first follows, or fails.
	settled   chan struct{}
	settle    func()
	startedAt time.Time

	mu       sync.Mutex
	state    string
	progress source.Progress
	rows     int64
	failures int64
	failure  error
	failedAt time.Time
}

func startRunner(ctx context.Context, config *Config, definition *schema.Source) *runner {
	r := &runner{config: config, source: definition, ended: make(chan struct{}), settled: make(chan struct{}), state: starting}
	r.settle, r.startedAt = sync.OnceFunc(func() { close(r.settled) }), time.Now()
	ctx, r.cancel = context.WithCancel(ctx)
	go r.run(ctx)
	return r
}

func (r *runner) stop() {
	r.cancel()
	<-r.ended
}

// The pause before another attempt doubles from the first to the last, and starts over after one that lasted that long.
const firstPause, lastPause = 100 * time.Millisecond, 5 * time.Second

func (r *runner) run(ctx context.Context) {
	defer close(r.ended)
	defer r.settle()
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		began := time.Now()
		err := r.follow(ctx)
		if ctx.Err() != nil || !r.noteFailure(err) {
			return
		}
		if time.Since(began) > lastPause {
			pause = firstPause
		}
		_ = wait.For(ctx, pause) // The next attempt finds that the context has ended.
	}
}

func (r *runner) follow(ctx context.Context) (err error) {
	defer fault.Recover(&err)
	connection, err := r.config.connectionOf(r.source)
	if err != nil {
		return err
	}
	// A leader whose lease has lapsed must not take a source's place on the other server from its successor.
	if _, err := r.config.Store.Role.Confirm(ctx, 0); err != nil {
		return err
	}
	from := r.config.Store.Head().SourcePosition(r.source)
	if from == nil {
		return errOvertaken
	}
	return source.Interrupted("follow the source", connection.Follow(ctx, r.source, &sink{r, from}))
}

// noteFailure reports whether to try again.
func (r *runner) noteFailure(err error) (retries bool) {
	kind, _ := fault.Classify(err)
	retries = kind != fault.Invalid && kind != fault.TooLarge
	r.mu.Lock()
	isRepeated := r.state == reconnecting && r.failure.Error() == err.Error()
	if r.state, r.failure, r.failedAt = reconnecting, err, time.Now(); !retries {
		r.state = stopped
	}
	r.failures++
	r.mu.Unlock()
	if r.settle(); !retries {
		r.config.Logger.Error("a source has stopped; its tables are still served", "source", r.source.Name, "cause", err)
	} else if !isRepeated {
		r.config.Logger.Warn("a source was interrupted, and will go on by itself", "source", r.source.Name, "cause", err)
	}
	return retries
}

// Report is that of source.Sink.
func (r *runner) Report(progress source.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if progress.CurrentAt.Before(r.progress.CurrentAt) {
		progress.CurrentAt = r.progress.CurrentAt
	}
	if r.state, r.progress = copying, progress; !progress.IsCopying {
		r.state = following
		r.settle()
	}
}

// isWorking is false for a nil runner.
func (r *runner) isWorking() bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state == copying || r.state == following
}

func (r *runner) countRows(rows int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows += rows
}
