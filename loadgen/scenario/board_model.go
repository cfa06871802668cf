package scenario

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
)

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
