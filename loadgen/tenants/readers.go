package tenants

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/peer"
)

const (
	// Judging an answer costs as much as a query with cache=off, so few are kept: in each slice one in every
	// sampleInterval, which doubles after each samplesPerInterval. Sampling by time favours the slow answers.
	sampleInterval     = 250 * time.Millisecond
	samplesPerInterval = 4
)

// Readers are the clients of a board. They keep a sample of their answers, and judge it after each slice.
type Readers struct {
	ctx     context.Context // that of the judging, since Audit is given none
	history *History
	board   Board

	answers  atomic.Int64
	sampleAt atomic.Int64 // a drive.Instant
	mu       sync.Mutex
	samples  []*sample
}

// Readers asks the board's panels at random.
func (h *History) Readers(ctx context.Context, b Board) *Readers {
	return &Readers{ctx: ctx, history: h, board: b}
}

// Answers is their number so far.
func (r *Readers) Answers() int64 { return r.answers.Load() }

// HTTP is a side of clients that ask as a dashboard does.
func (r *Readers) HTTP(clients int) *drive.Side { return r.history.server.Side(r.Probes(clients), 0) }

// Probes are those of HTTP.
func (r *Readers) Probes(clients int) []drive.Probe {
	return drive.Probes(clients, func(r *Readers) drive.Probe { return &readProbe{Readers: r} }, r)
}

// Uncached is a side that asks with cache=off. That is the judge, so its answers are not judged.
func (r *Readers) Uncached(clients int) *drive.Side {
	newProbe := func(b Board) drive.Probe { return &uncachedProbe{board: b} }
	return r.history.server.Side(drive.Probes(clients, newProbe, r.board), 0)
}

// Postgres is a side that asks over that protocol, by prepared statements.
func (r *Readers) Postgres(clients int, addr string) *drive.Side {
	statements := map[string]string{}
	for _, p := range r.board.Panels {
		statements[p.Name] = p.numberedSQL()
	}
	newProbe := func(r *Readers) drive.Probe { return &postgresProbe{readProbe: readProbe{Readers: r}} }
	return peer.Login{Addr: addr}.Preparing(statements).Side(drive.Probes(clients, newProbe, r), 0)
}

// A question is a panel with its values.
type question struct {
	panel  *Panel
	values values
}

func (q *question) draw(b Board) {
	q.panel = b.Panels[rand.IntN(len(b.Panels))]
	b.draw(&q.values)
}

func (r *Readers) observe(q *question, due int64, ans *drive.Answer) {
	r.answers.Add(1)
	at := r.sampleAt.Load()
	if int64(ans.AnsweredAt) < at || !r.sampleAt.CompareAndSwap(at, math.MaxInt64) {
		return
	}
	kept := &sample{*q, *ans, due}
	kept.Body, kept.Cache = bytes.Clone(ans.Body), bytes.Clone(ans.Cache)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sampleAt.Store(int64(ans.AnsweredAt.Add(sampleInterval << (len(r.samples) / samplesPerInterval))))
	r.samples = append(r.samples, kept)
}

// Audit judges the samples. It runs between slices (L4).
func (r *Readers) Audit() error {
	samples := r.samples
	r.samples = nil
	r.sampleAt.Store(0)
	for _, s := range samples {
		if err := r.history.judge(r.ctx, s); err != nil {
			return err
		}
	}
	return nil
}

type readProbe struct {
	*Readers
	asked question
	due   int64
}

func (p *readProbe) choose() {
	p.asked.draw(p.board)
	p.due = p.history.acknowledged.Load()
}

func (p *readProbe) Next(req *drive.Request) {
	p.choose()
	req.Target = append(req.Target, "/sql"...)
	req.Body = p.asked.panel.appendBody(req.Body, &p.asked.values)
}

func (p *readProbe) Check(ans *drive.Answer) error {
	if ans.Commit < 0 {
		return drive.ErrNoCommit
	}
	p.observe(&p.asked, p.due, ans)
	return nil
}

type postgresProbe struct {
	readProbe
	tuple []byte
}

// Next sends no NULL, since inPostgres cannot write one.
func (p *postgresProbe) Next(req *drive.Request) {
	p.choose()
	panel := p.asked.panel
	p.tuple = binary.BigEndian.AppendUint16(p.tuple[:0], uint16(len(panel.names)))
	for _, name := range panel.names {
		start := len(p.tuple) + 4
		p.tuple = p.asked.values.append(append(p.tuple, 0, 0, 0, 0), name, inPostgres)
		binary.BigEndian.PutUint32(p.tuple[start-4:], uint32(len(p.tuple)-start))
	}
	peer.ExecuteInText(req, panel.Name, p.tuple)
}

func (p *postgresProbe) Check(ans *drive.Answer) error {
	p.observe(&p.asked, p.due, ans)
	return nil
}

type uncachedProbe struct {
	board Board
	asked question
}

func (p *uncachedProbe) Next(req *drive.Request) {
	p.asked.draw(p.board)
	req.Target = append(req.Target, drive.Uncached...)
	req.Body = p.asked.panel.appendBody(req.Body, &p.asked.values)
}

func (*uncachedProbe) Check(ans *drive.Answer) error { return ans.WantPath("bypass") }
