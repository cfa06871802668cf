package scenario

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"tarn/loadgen/kv"
)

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
