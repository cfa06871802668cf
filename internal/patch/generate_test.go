package patch_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"time"
)

// world generates a schema, changes to it and queries over it.
type world struct {
	*rand.Rand
	keyed                bool
	whole, money, moment string
	// start is a few hours before a change of the clocks in Europe, America or Lord Howe.
	start time.Time
	rows  int
}

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 1))}
	w.keyed, w.rows = w.IntN(4) > 0, 40+w.IntN(200)
	w.whole = w.pick("SMALLINT", "INTEGER", "BIGINT", "BIGINT", "HUGEINT", "UINTEGER")
	w.money = w.pick("DECIMAL(4,1)", "DECIMAL(9,2)", "DECIMAL(18,3)", "DECIMAL(30,4)")
	w.moment = w.pick("TIMESTAMP", "TIMESTAMPTZ")
	w.start, _ = time.Parse(time.DateTime, w.pick("2026-03-28 20:00:00", "2026-10-24 20:00:00", "2026-10-31 23:00:00", "2026-04-04 09:00:00", "2025-12-31 16:00:00"))
	return w
}

func (w *world) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

// some picks rare one time in n.
func (w *world) some(n int, rare, usual string) string {
	if w.IntN(n) == 0 {
		return rare
	}
	return usual
}

func (w *world) schema() string {
	key := ""
	if w.keyed {
		key = "PRIMARY KEY"
	}
	return fmt.Sprintf(`CREATE TABLE sales (id BIGINT %s, city VARCHAR, shop INTEGER, n %s, price %s, score DOUBLE, ts %s, day DATE, paid BOOLEAN, note VARCHAR);
		CREATE TABLE shops (shop BIGINT PRIMARY KEY, region VARCHAR, size INTEGER, note VARCHAR);
		CREATE VIEW large AS SELECT * FROM sales WHERE n > 20 OR n IS NULL`, key, w.whole, w.money, w.moment)
}

func (w *world) instant() string {
	at := w.start.Add(time.Duration(w.IntN(14*3600)) * time.Second)
	if w.IntN(3) == 0 {
		at = at.Add(time.Duration(w.IntN(1e6)) * time.Microsecond)
	}
	return at.Format("2006-01-02 15:04:05.999999")
}

func (w *world) sale(id int) string {
	orNull := func(value string) string { return w.some(10, "NULL", value) }
	score := w.some(150, w.pick("'nan'", "'inf'", "'-inf'", "1e300", "-1e17", "'-0.0'", "1e-300"), fmt.Sprint(float64(w.IntN(4000)-500)/w.divisor()))
	whole := fmt.Sprint(w.IntN(100))
	if w.whole != "UINTEGER" {
		whole = w.some(8, fmt.Sprint(-w.IntN(100)), whole)
	}
	if w.whole == "BIGINT" || w.whole == "HUGEINT" {
		whole = w.some(200, "9223372036854775807", whole)
	}
	return fmt.Sprintf("(%d, %s, %s, %s, %s, %s::DOUBLE, %s, %s, %s, 'n%d')", id, orNull(w.pick("'a'", "'ab'", "'b'", "''", "'é'", "'it''s'")),
		orNull(fmt.Sprint(w.IntN(12))), orNull(whole), orNull(fmt.Sprintf("%d.%d", w.IntN(200)-40, w.IntN(10))), orNull(score),
		orNull(w.some(400, "'infinity'", "'"+w.instant()+"'")), orNull("'"+w.start.AddDate(0, 0, w.IntN(70)).Format(time.DateOnly)+"'"), orNull(w.pick("true", "false")), w.IntN(9))
}

func (w *world) divisor() float64 { return []float64{1, 8, 10}[w.IntN(3)] }

func (w *world) sales(count int) string {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = w.sale(w.IntN(w.rows))
	}
	return "INSERT INTO sales VALUES " + strings.Join(rows, ", ")
}

func (w *world) shop() string {
	return fmt.Sprintf("INSERT INTO shops VALUES (%d, %s, %d, 'n%d')", w.IntN(12), w.pick("'north'", "'south'", "'east'", "NULL"), w.IntN(4), w.IntN(9))
}

func (w *world) change() string {
	switch w.IntN(12) {
	case 0:
		return fmt.Sprintf("DELETE FROM sales WHERE id %% 23 = %d", w.IntN(23))
	case 1:
		return fmt.Sprintf("UPDATE sales SET %s WHERE id %% 17 = %d", w.pick("note = 'x'", "city = 'b'", "shop = shop + 1", "score = score / 2"), w.IntN(17))
	case 2:
		return fmt.Sprintf("DELETE FROM shops WHERE shop = %d", w.IntN(12))
	case 3, 4:
		return w.shop()
	case 5:
		return "BEGIN; " + w.shop() + "; " + w.sales(2) + "; " + w.shop() + "; COMMIT"
	case 6:
		return w.sales(3) + "; CHECKPOINT; " + w.sales(2)
	}
	return w.sales(1 + w.IntN(12))
}

func (w *world) condition() string {
	switch w.IntN(8) {
	case 0:
		return "(" + w.condition() + w.pick(" OR ", " AND ") + w.condition() + ")"
	case 1:
		return "NOT (" + w.condition() + ")"
	}
	return w.pick(fmt.Sprintf("n %s %d", w.pick("<", ">=", "<>", "="), w.IntN(80)), "city = 'a'", "city = $city", "s.shop = 3", "s.shop IN (1, 2, NULL)", "s.shop NOT IN (4, 5)",
		"city IN ('a', 'é')", "s.shop IN [1, 2, 3]", "city LIKE 'a%'", "city NOT LIKE '%b'", "price BETWEEN 1.5 AND 90", "price > n", "score > 10.5", "score <= n", "paid", "paid IS NOT TRUE",
		"city IS NULL", "city IS DISTINCT FROM 'b'", "n % 3 = 1", "n > $least", "ts >= '"+w.instant()+"'", "ts < '"+w.instant()+"'", "day > ts", "hour(ts) < 23", "ts::DATE = day",
		"ts + INTERVAL 90 MINUTE > '"+w.instant()+"'", "coalesce(n, 0) * 2 > 50", "length(city) = 1", "regexp_matches(city, 'a')", "ts < date_trunc('day', now())", "1 = 1")
}

func (w *world) groupKey() string {
	return w.pick("city", "city", "s.shop", "paid", "n // 10", "price", "round(price)", "floor(price / 50)", "ceil(score / 100) + 0", "day", "CASE WHEN n > 50 THEN 'high' ELSE 'low' END",
		"date_trunc('"+w.pick("minute", "hour", "hour", "day", "week", "month", "quarter", "year")+"', "+w.pick("ts", "ts", "day")+")",
		"time_bucket(INTERVAL "+w.pick("'90 minutes'", "2 HOUR", "1 DAY", "'1 month'")+", ts)", "floor(extract(epoch from ts)/3600)*3600", "to_timestamp(floor(epoch(ts) / 7200) * 7200)",
		"date_trunc('day', ts AT TIME ZONE 'Europe/Oslo')", "time_bucket(INTERVAL 7 DAY, day)", "ts AT TIME ZONE 'UTC'",
		"time_bucket(INTERVAL "+w.pick("1 DAY", "3 DAY", "90 MINUTE")+", ts::TIMESTAMPTZ, '"+w.pick("America/New_York", "Asia/Kathmandu")+"')", "epoch(ts)", "ts::DATE", "ts::TIMESTAMP", "ts::TIMESTAMPTZ", "dayofweek(day)", "month(ts)", "upper(city)")
}

func (w *world) aggregate() string {
	number := w.pick("n", "n", "price", "price", "score", "n * price", "n + 1", "-price", "abs(score)", "n / 4", "price * price", "CASE WHEN paid THEN price ELSE 0 END", "paid::INTEGER", "price::INTEGER", "price::DOUBLE")
	call := w.pick("count(*)", "count(city)", "sum("+number+")", "sum("+number+")", "avg("+number+")", w.pick("min", "max")+"("+w.pick(number, "city", "ts", "day")+")")
	call = w.some(12, w.pick("median(n)", "count(DISTINCT city)", "bool_or(paid)"), call)
	return call + w.some(5, " FILTER (WHERE "+w.condition()+")", "")
}

func (w *world) output() string {
	return w.some(4, w.pick("round(avg(n), 2)", "round(avg(price), 1)", "sum(price) / count(*)", "sum(n) - count(*)", "coalesce(sum(n), 0)", "round(sum(price), 1)",
		"100.0 * count(paid) / nullif(count(n), 0)", "max(n) - min(n)", "sum(n) > 100", "sum(price)::DECIMAL(20,0)", "avg(n)::INTEGER"), w.aggregate())
}

// question is a query and its URL parameters. A sliding one has a mark where its range goes.
type question struct {
	sql        string
	parameters []string
}

const rangeMark = "@range"

func (w *world) question() question {
	from := w.pick("sales s", "sales s", "sales s", "large s", "(SELECT * FROM sales WHERE shop < 9) s")
	joined := w.IntN(4) == 0
	if joined {
		from += w.pick(" JOIN shops USING (shop)", " LEFT JOIN shops USING (shop)", " JOIN shops ON s.shop = shops.shop AND size > 0",
			" LEFT JOIN shops ON s.shop + 1 = shops.shop", " LEFT JOIN shops ON s.shop = shops.shop AND size > 0", " JOIN shops ON s.shop = size")
	}
	var keys, conditions []string
	for range w.IntN(3) {
		keys = append(keys, w.groupKey())
	}
	for range w.IntN(3) {
		conditions = append(conditions, w.condition())
	}
	if joined {
		keys = append(keys, w.pick("region", "region", "size // 2", "coalesce(region, '?')"))
		conditions = append(conditions, w.pick("true", "true", "region <> 'east'", "region IS NULL", "size < n"))
	} else if w.IntN(6) == 0 {
		keys, conditions = append(keys, w.pick("date_trunc('hour', ts)", "floor(extract(epoch from ts)/600)*600")), append(conditions, rangeMark)
	}
	conditions = append(conditions, w.some(25, "s.shop IN (SELECT shop FROM shops WHERE size > 1)", "true"))
	list := append(append([]string{}, keys...), w.output(), w.output())
	sql := "SELECT " + strings.Join(list, ", ") + " FROM " + from + " WHERE " + strings.Join(conditions, " AND ")
	if len(keys) > 0 {
		// Ordering by every key leaves DuckDB no choice.
		order := []string{w.pick("count(*) DESC", "sum(n) NULLS FIRST", "max(price) DESC", "1 DESC NULLS FIRST")}
		for i := range keys {
			order = append(order, fmt.Sprint(i+1))
		}
		sql += " GROUP BY " + strings.Join(order[1:], ", ") + w.some(4, w.pick(" HAVING count(*) > 2", " HAVING sum(price) > 50"), "") +
			" ORDER BY " + strings.Join(order[w.IntN(2):], ", ") + w.some(3, w.pick(" LIMIT 3", " LIMIT 2 OFFSET 1", " LIMIT 0"), "")
	}
	zone := w.some(2, w.pick("Europe/Oslo", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe", "America/Havana"), "UTC")
	return question{sql, []string{"tz=" + url.QueryEscape(zone), "p.city=a", "p.least=30"}}
}

// ask gives a sliding question a new range each time.
func (w *world) ask(q question, round int) string {
	first := w.start.Add(time.Duration(round*67+w.IntN(60)) * time.Second)
	last := first.Add(9 * time.Hour)
	return strings.Replace(q.sql, rangeMark, fmt.Sprintf("ts BETWEEN %s '%s' AND '%s'",
		[]string{"", "TIMESTAMPTZ"}[len(q.sql)%2], first.Format(time.DateTime), last.Format(time.DateTime)), 1)
}
