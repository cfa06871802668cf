package kafka

import (
	"slices"
	"sync"
	"time"

	"tarn/internal/ingest/source"
)

// lag works out a source's progress from what it has committed, and from where the partitions ended at some times.
type lag struct {
	sink source.Sink
	// quietUntil lets the statement that started a source wait for a small topic, since the first report ends that wait.
	quietUntil time.Time

	mu        sync.Mutex
	committed []int64
	// ahead has the ends that have not been reached, the oldest first.
	ahead     []endsAt
	currentAt time.Time
}

type endsAt struct {
	time time.Time
	ends []int64
}

// maxAhead bounds the ends that are kept. Past it every other one goes, which only overstates the lag.
const maxAhead = 64

func newLag(sink source.Sink, committed []int64) *lag {
	return &lag{sink: sink, committed: slices.Clone(committed), quietUntil: time.Now().Add(watchEvery)}
}

// noteEnds takes offsets that were asked for after a time.
func (l *lag) noteEnds(after time.Time, ends []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.ahead) == maxAhead {
		for i := range maxAhead / 2 {
			l.ahead[i] = l.ahead[2*i]
		}
		l.ahead = l.ahead[:maxAhead/2]
	}
	l.ahead = append(l.ahead, endsAt{after, ends})
	l.report()
}

func (l *lag) noteCommit(offsets []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.committed = slices.Clone(offsets)
	l.report()
}

func (l *lag) report() {
	for len(l.ahead) > 0 && behind(l.committed, l.ahead[0].ends) == 0 {
		l.currentAt, l.ahead = l.ahead[0].time, l.ahead[1:]
	}
	progress := source.Progress{CurrentAt: l.currentAt}
	if len(l.ahead) > 0 {
		progress.Behind = behind(l.committed, l.ahead[len(l.ahead)-1].ends)
	}
	if !l.currentAt.IsZero() || !time.Now().Before(l.quietUntil) {
		l.sink.Report(progress)
	}
}
