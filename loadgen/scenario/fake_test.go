package scenario

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"tarn/loadgen/kv"
	"tarn/loadgen/peer"
)

// faults are the ways in which a fake server can be wrong. The zero value is a correct server.
type faults struct {
	// tamper changes the answers to requests whose target or body contains match.
	match  string
	tamper func(*reply)

	oldRows      bool          // lookups ignore writes
	dashboardLag time.Duration // the dashboard is right for its commit, but this far behind
	noTiering    bool
}

type reply struct {
	status int
	commit int
	cache  string
	body   string
}

// storedRow is encoded by encoding/json, as a check on the package's own encoder.
type storedRow struct {
	ID     int    `json:"id"`
	Name   string `json:"name"`
	Amount int    `json:"amount"`
	TS     string `json:"ts"`
}

func loadedRow(id int) storedRow {
	ts := time.Date(2026, 1, 2, 0, 0, id%86400, 0, time.UTC)
	return storedRow{id, "n" + strconv.Itoa(id), id * 7919 % 1000, ts.Format("2006-01-02T15:04:05")}
}

type pastDashboard struct {
	at    time.Time
	reply reply
}

// A fakeTarn keeps kv in a slice and knows only the statements that a run sends.
type fakeTarn struct {
	faults

	mu         sync.Mutex
	exists     bool
	rows       []storedRow
	commit     int
	dashboards []pastDashboard // one for each commit that changed rows
	scrapes    int
}

// startFakes starts the fake and a real floor, and returns the config for a short run on them.
func startFakes(t *testing.T, fake *fakeTarn, only ...string) Config {
	t.Helper()
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	return Config{
		Server:       server.Listener.Addr().String(),
		Floor:        startFloor(t),
		Keys:         minKeys,
		Only:         only,
		Duration:     30 * time.Millisecond,
		Warmup:       time.Millisecond,
		MaxExtension: time.Minute,
	}
}

func startFloor(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = peer.ServeFloor(listener) }()
	return listener.Addr().String()
}

func (f *fakeTarn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client has gone
	}
	out := f.route(r.URL.Path, string(body))
	if f.tamper != nil && strings.Contains(r.URL.Path+" "+string(body), f.match) {
		f.tamper(&out)
	}
	if out.commit > 0 {
		w.Header().Set("Tarn-Commit", strconv.Itoa(out.commit))
	}
	if out.cache != "" {
		w.Header().Set("Tarn-Cache", out.cache)
	}
	if out.status != 0 {
		w.WriteHeader(out.status)
	}
	_, _ = io.WriteString(w, out.body)
}

func (f *fakeTarn) route(path, body string) reply {
	f.mu.Lock()
	defer f.mu.Unlock()
	var n int
	switch {
	case path == "/metrics":
		return f.metrics()
	case path == "/tables" && f.exists:
		return reply{body: `[{"name":"other"},{"name":"KV"}]`}
	case path == "/tables":
		return reply{body: `[{"name":"other"}]`}
	case path == "/append/kv":
		return f.upsert(body)
	case path == "/lookup/kv":
		return f.batch(body)
	case strings.HasPrefix(body, `{"sql":`):
		return f.statement(body)
	case scans(path, "/lookup/kv/%d", &n):
		return f.lookup(n, "")
	case scans(body, "SELECT * FROM kv WHERE id = %d", &n):
		return f.lookup(n, "lookup")
	case scans(body, kv.DashboardSQL+" AND id <> %d", &n):
		return f.aggregate(n)
	case strings.HasPrefix(body, "SELECT count(*) AS n, sum(amount) AS total FROM kv"):
		return reply{body: strings.NewReplacer("count_star()", "n", `sum(\"amount\")`, "total").Replace(f.aggregate(-1).body)}
	case body == kv.DashboardSQL:
		return f.dashboard()
	case body == "CREATE TABLE kv ("+kv.Columns+")" && !f.exists, body == "DROP TABLE kv" && f.exists:
		f.exists, f.rows = !f.exists, nil
		f.commit++
		return f.outcome(0)
	case body == "INSERT INTO kv "+selectRows(kv.ValuesSQL, 0, minKeys):
		for id := range minKeys {
			f.rows = append(f.rows, loadedRow(id))
		}
		f.commitRows()
		return f.outcome(minKeys)
	case body == "CHECKPOINT":
		return f.outcome(0)
	}
	return reply{status: http.StatusBadRequest, body: `{"error":"unexpected request"}`}
}

func scans(text, format string, n *int) bool {
	_, err := fmt.Sscanf(text, format, n)
	return err == nil
}

// metrics counts a tiering round for each scrape, and has memory peak at the fourth.
func (f *fakeTarn) metrics() reply {
	f.scrapes++
	rounds, resident := f.scrapes, 100<<20
	if f.noTiering {
		rounds = 0
	}
	if f.scrapes == 4 {
		resident = 300 << 20
	}
	return reply{body: fmt.Sprintf(`# HELP process_cpu_seconds_total Processor time.
process_cpu_seconds_total 1.5
process_resident_memory_bytes %g
tarn_build_info{duckdb="v2.0.0",go="go1.26",version="0.1"} 1
tarn_memory_budget_bytes 2.68435456e+08
tarn_tiering_rounds_total %d
tarn_row_cache_hits_total %d
tarn_row_cache_misses_total %d
`, float64(resident), rounds, 3*f.scrapes, f.scrapes)}
}

func (f *fakeTarn) outcome(rows int) reply {
	return reply{body: fmt.Sprintf(`{"rows":%d,"commit":%d}`, rows, f.commit)}
}

func (f *fakeTarn) commitRows() {
	f.commit++
	f.dashboards = append(f.dashboards, pastDashboard{time.Now(), f.aggregate(-1)})
}

func (f *fakeTarn) upsert(body string) reply {
	for line := range strings.Lines(body) {
		var r storedRow
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			return reply{status: http.StatusBadRequest, body: err.Error()}
		}
		f.rows[r.ID] = r
	}
	f.commitRows()
	return reply{body: fmt.Sprintf(`{"rows":%d,"commit":%d,"duplicate":false}`, strings.Count(body, "\n"), f.commit)}
}

// statement lays the parameters over the stored row, which suits both the INSERT and the UPDATE.
func (f *fakeTarn) statement(body string) reply {
	var key struct{ Params struct{ ID int } }
	if err := json.Unmarshal([]byte(body), &key); err != nil {
		return reply{status: http.StatusBadRequest, body: err.Error()}
	}
	if err := json.Unmarshal([]byte(body), &struct{ Params *storedRow }{&f.rows[key.Params.ID]}); err != nil {
		return reply{status: http.StatusBadRequest, body: err.Error()}
	}
	f.commitRows()
	return f.outcome(1)
}

func (f *fakeTarn) batch(body string) reply {
	var asked struct{ Keys []int }
	if err := json.Unmarshal([]byte(body), &asked); err != nil {
		return reply{status: http.StatusBadRequest, body: err.Error()}
	}
	rows := make([]string, len(asked.Keys))
	for i, id := range asked.Keys {
		rows[i] = strings.Trim(f.lookup(id, "").body, "[]")
	}
	return reply{commit: f.commit, body: "[" + strings.Join(rows, ",") + "]"}
}

func (f *fakeTarn) lookup(id int, cache string) reply {
	r := f.rows[id]
	if f.oldRows {
		r = loadedRow(id)
	}
	body, err := json.Marshal([]storedRow{r})
	if err != nil {
		return reply{status: http.StatusInternalServerError, body: err.Error()}
	}
	return reply{commit: f.commit, cache: cache, body: string(body)}
}

func (f *fakeTarn) aggregate(excluded int) reply {
	var count, sum int
	for _, r := range f.rows {
		if r.Amount > 900 && r.ID != excluded {
			count, sum = count+1, sum+r.Amount
		}
	}
	return reply{commit: f.commit, cache: "bypass",
		body: fmt.Sprintf(`[{"count_star()":%d,"sum(\"amount\")":%d}]`, count, sum)}
}

func (f *fakeTarn) dashboard() reply {
	i := len(f.dashboards) - 1
	for i > 0 && time.Since(f.dashboards[i].at) < f.dashboardLag {
		i--
	}
	return f.dashboards[i].reply
}
