package loadgen

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const liveTable = "bench_live"

// An event is a line of data from /live, and when it arrived.
type event struct {
	data string
	at   instant
}

// live times one write after another up to the event that shows it.
func (b *bench) live(ctx context.Context, _ workload) (Result, error) {
	// The pause outlasts the stream's least interval, which would otherwise be what is measured.
	const minIntervalMillis, pauseBetween = 1, 5 * time.Millisecond
	rows := int64(b.config.Keys) / 20
	return b.onStage(ctx, []table{{name: liveTable, columns: "n BIGINT", values: "i", rows: rows}}, func(ctx context.Context, s *stage) (r Result, err error) {
		query := url.QueryEscape("SELECT count(*) AS n FROM " + liveTable)
		resp, err := b.server.open(ctx, http.MethodGet, fmt.Sprintf("/live?min_interval_ms=%d&q=%s", minIntervalMillis, query), http.NoBody)
		if err != nil {
			return r, err
		}
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode != http.StatusOK {
			return r, fmt.Errorf("%w: GET /live gave %s", errStatus, resp.Status)
		}
		events := readEvents(ctx, resp.Body)
		if _, err := awaitCount(events, rows); err != nil {
			return r, err
		}
		writer, err := dial(ctx, b.server.endpoint)
		if err != nil {
			return r, err
		}
		write := &feedProbe{journal: &s.journal, feed: feed{table: liveTable, fill: func(req *request) batch {
			req.body = append(req.body, `{"n":0}`...)
			return batch{1, func() {}}
		}}}
		var fromAcknowledgement, fromSend series
		for counted := now().add(b.config.Warmup); len(fromSend) == 0 || now() < counted.add(b.config.Duration); {
			time.Sleep(pauseBetween)
			sentAt := now()
			acknowledgedAt, err := writer.ask(write, sentAt)
			if err != nil {
				return r, err
			}
			rows++
			shownAt, err := awaitCount(events, rows)
			if err != nil {
				return r, err
			}
			if sentAt >= counted {
				// An event may overtake the acknowledgement.
				fromAcknowledgement = append(fromAcknowledgement, max(0, shownAt.sub(acknowledgedAt).Seconds()))
				fromSend = append(fromSend, shownAt.sub(sentAt).Seconds())
			}
		}
		r.record("from the acknowledgement to the event", Seconds, fromAcknowledgement...)
		r.record("from sending the write to the event", Seconds, fromSend...)
		r.Notes = []string{fmt.Sprintf("%d writes, one at a time", len(fromSend))}
		return r, s.journal.audit()
	})
}

func readEvents(ctx context.Context, stream io.Reader) <-chan event {
	events := make(chan event, 1)
	go func() {
		defer close(events)
		for lines := bufio.NewScanner(stream); lines.Scan(); {
			if data, ok := strings.CutPrefix(lines.Text(), "data:"); ok {
				select {
				case events <- event{strings.TrimSpace(data), now()}:
				case <-ctx.Done():
					return
				}
			}
		}
	}()
	return events
}

func awaitCount(events <-chan event, rows int64) (instant, error) {
	e, ok := <-events
	if !ok {
		return 0, errors.New("the stream from /live ended")
	}
	if want := fmt.Sprintf(`[{"n":%d}]`, rows); e.data != want {
		return 0, fmt.Errorf("wrong event: got %s, want %s", e.data, want)
	}
	return e.at, nil
}
