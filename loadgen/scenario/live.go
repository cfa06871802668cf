package scenario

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

	"tarn/loadgen/drive"
	"tarn/loadgen/report"
)

const liveTable = "bench_live"

// An event is a line of data from /live, and when it arrived.
type event struct {
	data string
	at   drive.Instant
}

// live times one write after another up to the event that shows it.
func live(ctx context.Context, t *trial) error {
	// The pause outlasts the stream's least interval, which would otherwise be what is measured.
	const minIntervalMillis, pauseBetween = 1, 5 * time.Millisecond
	rows := int64(t.config.Keys) / 20
	return onStage(ctx, t, []table{{liveTable, "n BIGINT", "i", rows, ""}}, func(ctx context.Context, s *stage) error {
		query := url.QueryEscape("SELECT count(*) AS n FROM " + liveTable)
		target := fmt.Sprintf("/live?min_interval_ms=%d&q=%s", minIntervalMillis, query)
		resp, err := t.server.Open(ctx, http.MethodGet, target, http.NoBody)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("%w: GET /live gave %s", drive.ErrStatus, resp.Status)
		}
		events := readEvents(ctx, resp.Body)
		if _, err := awaitCount(events, rows); err != nil {
			return err
		}
		writer, err := t.server.Dial(ctx)
		if err != nil {
			return err
		}
		write := s.journal.writer(feed{table: liveTable, fill: func(req *drive.Request) batch {
			req.Body = append(req.Body, `{"n":0}`...)
			return batch{1, func() {}}
		}})
		var fromAcknowledgement, fromSend report.Series
		counted := drive.Now().Add(t.config.Warmup)
		for len(fromSend) == 0 || drive.Now() < counted.Add(t.config.Duration) {
			time.Sleep(pauseBetween)
			ans, err := writer.Ask(write)
			if err != nil {
				return err
			}
			rows++
			shownAt, err := awaitCount(events, rows)
			if err != nil {
				return err
			}
			if ans.SentAt >= counted {
				// An event may overtake the acknowledgement.
				fromAcknowledgement = append(fromAcknowledgement, max(0, shownAt.Sub(ans.AnsweredAt).Seconds()))
				fromSend = append(fromSend, shownAt.Sub(ans.SentAt).Seconds())
			}
		}
		t.Record("from the acknowledgement to the event", report.Seconds, fromAcknowledgement...)
		t.Record("from sending the write to the event", report.Seconds, fromSend...)
		t.note("%d writes, one at a time", len(fromSend))
		return nil
	})
}

func readEvents(ctx context.Context, stream io.Reader) <-chan event {
	events := make(chan event, 1)
	go func() {
		defer close(events)
		for lines := bufio.NewScanner(stream); lines.Scan(); {
			if data, ok := strings.CutPrefix(lines.Text(), "data:"); ok {
				select {
				case events <- event{strings.TrimSpace(data), drive.Now()}:
				case <-ctx.Done():
					return
				}
			}
		}
	}()
	return events
}

func awaitCount(events <-chan event, rows int64) (drive.Instant, error) {
	e, ok := <-events
	if !ok {
		return 0, errors.New("the stream from /live ended")
	}
	if want := fmt.Sprintf(`[{"n":%d}]`, rows); e.data != want {
		return 0, fmt.Errorf("wrong event: got %s, want %s", e.data, want)
	}
	return e.at, nil
}
