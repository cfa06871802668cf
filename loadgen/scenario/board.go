package scenario

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

// board measures six panels over events and users, beside a writer to both.
func board(ctx context.Context, t *trial) error {
	m := newBoardModel(t.config.Keys)
	shared := m.sharedPanels()
	choose := func() question {
		if i := rand.IntN(len(shared) + 1); i < len(shared) {
			return shared[i]
		}
		return m.userPanel()
	}
	return onStage(ctx, t, m.tables(), func(ctx context.Context, s *stage) error {
		uncached, err := timeUncached(ctx, s, append(slices.Clone(shared), m.userPanel()))
		if err != nil {
			return err
		}
		if err := s.prime(ctx, shared, m.feeds()...); err != nil {
			return err
		}
		err = s.besideFeeds(ctx, choose, m.feeds()...)
		t.Compare(report.AtMost(1, "p99 over the time of the six panels with cache=off"), t.P99Micros, uncached)
		t.note("one client at rest runs the six panels with cache=off in %s, the best of three",
			report.FormatLatency(uncached))
		return err
	})
}

// timeUncached gives the microseconds that one client needs for the questions. It takes the best
// pass, because a cold one would loosen the target.
func timeUncached(ctx context.Context, s *stage, questions []question) (float64, error) {
	c, err := s.server.Dial(ctx)
	if err != nil {
		return 0, err
	}
	passes := make([]float64, repeats)
	for i := range passes {
		start := time.Now()
		for _, q := range questions {
			p := s.journal.judged(q)
			p.uncached = true
			if _, err := c.Ask(p); err != nil {
				return 0, err
			}
		}
		passes[i] = float64(time.Since(start).Microseconds())
	}
	return slices.Min(passes), s.journal.Audit()
}

const (
	eventsTable = "bench_events"
	usersTable  = "bench_users"

	boardBatchesPerSecond = 20
	eventsPerBatch        = 1000
	usersPerBatch         = 100

	countries = 20
	plans     = 4

	microsPerDay = int64(24 * time.Hour / time.Microsecond)
	timeLayout   = "2006-01-02T15:04:05.999999"
)

var (
	eventCountry = spread{104_729, countries}
	eventAmount  = spread{15_485, kv.Amounts}
)

// A boardModel is what the board's panels must show. Only the journal's replay changes it.
type boardModel struct {
	// Loaded event i has the time firstMicros + i*gapMicros.
	loaded, firstMicros, gapMicros int64
	eventUser                      spread
	nextEvent                      atomic.Int64

	batchMicros []int64 // the time of each batch of events written since
	byCountry   [countries]kv.Totals
	byUser      []kv.Totals
	planOf      []int
	least, most int64
}

func newBoardModel(keys int) *boardModel {
	events, users := int64(keys)*5/2, keys/20
	m := &boardModel{
		loaded: events, firstMicros: time.Now().UnixMicro() - microsPerDay, gapMicros: microsPerDay / events,
		eventUser: spread{7919, int64(users)}, byUser: make([]kv.Totals, users), planOf: make([]int, users), least: kv.Amounts,
	}
	m.nextEvent.Store(events)
	m.addEvents(0, events)
	for user := range m.planOf {
		m.planOf[user] = user % plans
	}
	return m
}

func (m *boardModel) tables() []table {
	return []table{
		{
			eventsTable, "ts TIMESTAMP, user_id BIGINT, country VARCHAR, amount BIGINT",
			fmt.Sprintf("make_timestamp(%d + i * %d), %s, 'c' || lpad(%s::VARCHAR, 2, '0'), %s",
				m.firstMicros, m.gapMicros, m.eventUser.sql(), eventCountry.sql(), eventAmount.sql()),
			m.loaded, "",
		},
		{usersTable, "id BIGINT PRIMARY KEY, name VARCHAR, plan VARCHAR", fmt.Sprintf("i, 'u' || i, 'p' || (i %% %d)", plans), int64(len(m.planOf)), ""},
	}
}

func (m *boardModel) addEvents(from, to int64) {
	for i := from; i < to; i++ {
		amount := eventAmount.of(i)
		m.byCountry[eventCountry.of(i)].Add(amount)
		m.byUser[m.eventUser.of(i)].Add(amount)
		m.least, m.most = min(m.least, amount), max(m.most, amount)
	}
}

func (m *boardModel) feeds() []feed {
	return []feed{{eventsTable, boardBatchesPerSecond, m.fillEvents}, {usersTable, boardBatchesPerSecond, m.fillUsers}}
}

func (m *boardModel) fillEvents(req *drive.Request) batch {
	to, at := m.nextEvent.Add(eventsPerBatch), time.Now().UTC()
	stamp := at.Format(timeLayout)
	for i := to - eventsPerBatch; i < to; i++ {
		req.Body = fmt.Appendf(req.Body, `{"ts":"%s","user_id":%d,"country":"c%02d","amount":%d}`+"\n",
			stamp, m.eventUser.of(i), eventCountry.of(i), eventAmount.of(i))
	}
	return batch{eventsPerBatch, func() {
		m.addEvents(to-eventsPerBatch, to)
		m.batchMicros = append(m.batchMicros, at.UnixMicro())
	}}
}

func (m *boardModel) fillUsers(req *drive.Request) batch {
	newPlans := make(map[int]int, usersPerBatch)
	for len(newPlans) < usersPerBatch {
		newPlans[rand.IntN(len(m.planOf))] = rand.IntN(plans)
	}
	for user, plan := range newPlans {
		req.Body = append(append(req.Body, userJSON(user, plan)...), '\n')
	}
	return batch{usersPerBatch, func() {
		for user, plan := range newPlans {
			m.planOf[user] = plan
		}
	}}
}

func userJSON(user, plan int) string {
	return fmt.Sprintf(`{"id":%d,"name":"u%d","plan":"p%d"}`, user, user, plan)
}

// eventsIn counts the events from one microsecond up to another.
func (m *boardModel) eventsIn(from, to int64) int64 {
	loadedBefore := func(t int64) int64 { return min(m.loaded, max(0, (t-m.firstMicros+m.gapMicros-1)/m.gapMicros)) }
	n := max(0, loadedBefore(to)-loadedBefore(from))
	for _, at := range m.batchMicros {
		if from <= at && at < to {
			n += eventsPerBatch
		}
	}
	return n
}

// sharedPanels are the five that every client asks alike.
func (m *boardModel) sharedPanels() []question {
	return []question{
		expectRows("SELECT country, count(*) AS n, sum(amount) AS total FROM "+eventsTable+" GROUP BY country ORDER BY country",
			func() []string { return groupRows(`{"country":"c%02d","n":%d,"total":%d}`, m.byCountry[:]) }),
		{
			"SELECT date_trunc('minute', ts) AS minute, count(*) AS n FROM " + eventsTable +
				" WHERE ts > now() - INTERVAL 1 HOUR GROUP BY 1 ORDER BY 1", m.judgeMinutes,
		},
		expectRows("SELECT user_id, sum(amount) AS total FROM "+eventsTable+" GROUP BY user_id ORDER BY total DESC, user_id LIMIT 10", m.topUsers),
		expectRows("SELECT u.plan, sum(e.amount) AS revenue FROM "+eventsTable+" e JOIN "+usersTable+
			" u ON u.id = e.user_id GROUP BY u.plan ORDER BY u.plan", m.revenueByPlan),
		expectRows("SELECT count(*) AS n, avg(amount) AS mean, min(amount) AS lo, max(amount) AS hi FROM "+eventsTable, m.overall),
	}
}

func (m *boardModel) userPanel() question {
	user := rand.IntN(len(m.planOf))
	return expectRows("SELECT * FROM "+usersTable+" WHERE id = "+strconv.Itoa(user),
		func() []string { return []string{userJSON(user, m.planOf[user])} })
}

func (m *boardModel) topUsers() (rows []string) {
	const shown = 10
	var top []int
	for user, t := range m.byUser {
		place := len(top)
		for place > 0 && m.byUser[top[place-1]].Sum < t.Sum {
			place--
		}
		if t.Count > 0 && place < shown {
			top = slices.Insert(top[:min(len(top), shown-1)], place, user)
		}
	}
	for _, user := range top {
		rows = append(rows, fmt.Sprintf(`{"user_id":%d,"total":%d}`, user, m.byUser[user].Sum))
	}
	return rows
}

func (m *boardModel) revenueByPlan() []string {
	byPlan := make([]kv.Totals, plans)
	for user, plan := range m.planOf {
		byPlan[plan] = byPlan[plan].Plus(m.byUser[user])
	}
	return groupRows(`{"plan":"p%[1]d","revenue":%[3]d}`, byPlan)
}

func (m *boardModel) overall() []string {
	var all kv.Totals
	for _, t := range m.byCountry {
		all = all.Plus(t)
	}
	return []string{fmt.Sprintf(`{"n":%d,"mean":%v,"lo":%d,"hi":%d}`, all.Count, float64(all.Sum)/float64(all.Count), m.least, m.most)}
}

// judgeMinutes knows only that the server read the clock between the request and the answer.
// That bounds the oldest bucket, and fixes all the others.
func (m *boardModel) judgeMinutes(s *sample) error {
	const (
		minute     = int64(time.Minute / time.Microsecond)
		clockSlack = 2 * time.Millisecond // a server may round its clock
	)
	earliest := s.SentAt.Add(-time.Hour - clockSlack).Time().UnixMicro()
	latest := s.AnsweredAt.Add(-time.Hour + clockSlack).Time().UnixMicro()
	var rows []struct {
		Minute string
		N      int64
	}
	if err := json.Unmarshal(s.Body, &rows); err != nil {
		return fmt.Errorf("want minutes and counts: %w", err)
	}
	for start := earliest - earliest%minute; m.eventsIn(start, math.MaxInt64/2) > 0; start += minute {
		name, got := time.UnixMicro(start).UTC().Format(timeLayout), int64(0)
		if len(rows) > 0 && rows[0].Minute == name && rows[0].N > 0 {
			got, rows = rows[0].N, rows[1:]
		}
		least, most := m.eventsIn(max(start, latest), start+minute), m.eventsIn(max(start, earliest), start+minute)
		if got < least || got > most {
			return fmt.Errorf("want %d to %d events in the minute %s, not %d", least, most, name, got)
		}
	}
	if len(rows) > 0 {
		return fmt.Errorf("want no row for the minute %s", rows[0].Minute)
	}
	return nil
}
