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
	// The clocks of zone are changed at change, a few hours after start.
	zone          string
	start, change time.Time
	rows          int
}

var clockChanges = [][2]string{
	{"Europe/Oslo", "2026-03-29 01:00:00"}, {"Europe/Oslo", "2026-10-25 01:00:00"}, {"America/New_York", "2025-11-02 06:00:00"},
	{"Australia/Lord_Howe", "2026-04-04 15:00:00"}, {"Australia/Lord_Howe", "2026-10-03 15:30:00"}, {"Pacific/Chatham", "2026-09-26 14:00:00"},
	{"America/Havana", "2026-03-08 05:00:00"}, {"America/Havana", "2026-11-01 05:00:00"}, {"America/St_Johns", "2006-10-29 02:31:00"},
	{"Asia/Kathmandu", "1985-12-31 18:30:00"}, {"Pacific/Apia", "2011-12-30 10:00:00"},
}

// edges holds the least and the greatest values of each type, and others that code tends to get wrong.
// HUGEINT stays short of its greatest: whether a sum overflows there depends on the order of the rows.
var edges = map[string][]string{
	"SMALLINT": {"-32768", "32767"}, "INTEGER": {"-2147483648", "2147483647"}, "UINTEGER": {"0", "4294967295"},
	"BIGINT":       {"-9223372036854775808", "9223372036854775807", "9007199254740993"},
	"HUGEINT":      {"-9223372036854775809", "9223372036854775808", "60000000000000000000000000000000000000"},
	"DECIMAL(4,1)": {"999.9", "-999.9", "-0.5"}, "DECIMAL(9,2)": {"9999999.99", "-9999999.99", "0.01"},
	"DECIMAL(18,3)": {"999999999999999.999", "-999999999999999.999", "0.001"},
	"DECIMAL(30,4)": {"99999999999999999999999999.9999", "-922337203685477.5809", "-0.0001"},
	"DOUBLE":        {"nan", "inf", "-inf", "1e300", "-1e17", "-0.0", "1e-300", "1.7976931348623157e308", "5e-324", "2.5"},
	"VARCHAR":       {"%", "a_", "A", "a ", "12", "\U0001F600", "e\u0301"},
	"DATE":          {"infinity", "-infinity", "0001-01-01", "9999-12-31", "1969-12-31", "2024-02-29", "1582-10-10"},
	"TIMESTAMP":     {"infinity", "-infinity", "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999", "1969-12-31 23:59:59.999999", "1970-01-01 00:00:00"},
}

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 1))}
	w.keyed, w.rows = w.IntN(4) > 0, 40+w.IntN(200)
	w.whole = w.pick("SMALLINT", "INTEGER", "BIGINT", "BIGINT", "HUGEINT", "UINTEGER")
	w.money = w.pick("DECIMAL(4,1)", "DECIMAL(9,2)", "DECIMAL(18,3)", "DECIMAL(30,4)")
	w.moment = w.pick("TIMESTAMP", "TIMESTAMPTZ")
	change := clockChanges[w.IntN(len(clockChanges))]
	w.zone = change[0]
	w.change, _ = time.Parse(time.DateTime, change[1])
	w.start = w.change.Add(-5 * time.Hour)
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

// instant is often at the change of the clocks, taken as an instant or as a reading of the wall clock.
func (w *world) instant() string {
	at := w.start.Add(time.Duration(w.IntN(14*3600)) * time.Second)
	switch w.IntN(6) {
	case 0, 1:
		at = at.Add(time.Duration(w.IntN(1e6)) * time.Microsecond)
	case 2:
		at = w.change.Add(time.Duration(w.IntN(9)-4)*20*time.Minute - time.Duration(w.IntN(2))*time.Microsecond)
		if location, err := time.LoadLocation(w.zone); err == nil && w.IntN(2) == 0 {
			at = at.In(location)
		}
	}
	return at.Format("2006-01-02 15:04:05.999999")
}

// value spells a value of a type: now and then NULL, or one of its edges.
func (w *world) value(typ, usual string) string {
	text := w.some(120, w.pick(edges[strings.TrimSuffix(typ, "TZ")]...), usual)
	return w.some(10, "NULL", "'"+text+"'::"+typ)
}

func (w *world) sale(id int) string {
	whole := fmt.Sprint(w.IntN(100))
	if w.whole != "UINTEGER" {
		whole = w.some(8, fmt.Sprint(-w.IntN(100)), whole)
	}
	return "(" + strings.Join([]string{
		fmt.Sprint(id), w.value("VARCHAR", w.pick("a", "ab", "b", "", "é", "it''s")), w.value("INTEGER", fmt.Sprint(w.IntN(12))),
		w.value(w.whole, whole), w.value(w.money, fmt.Sprintf("%d.%d", w.IntN(200)-40, w.IntN(10))),
		w.value("DOUBLE", fmt.Sprint(float64(w.IntN(4000)-500)/w.divisor())), w.value(w.moment, w.instant()),
		w.value("DATE", w.start.AddDate(0, 0, w.IntN(70)-3).Format(time.DateOnly)),
		w.some(10, "NULL", w.pick("true", "false")), fmt.Sprintf("'n%d'", w.IntN(9)),
	}, ", ") + ")"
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
	return fmt.Sprintf("INSERT INTO shops VALUES (%d, %s, %s, 'n%d')", w.IntN(14), w.pick("'north'", "'south'", "'east'", "NULL"), w.value("INTEGER", fmt.Sprint(w.IntN(4))), w.IntN(9))
}

func (w *world) write() string {
	switch w.IntN(12) {
	case 0:
		return fmt.Sprintf("DELETE FROM sales WHERE id %% 23 = %d", w.IntN(23))
	case 1:
		return fmt.Sprintf("UPDATE sales SET %s WHERE id %% 17 = %d", w.pick("note = 'x'", "city = 'b'", "shop = shop // 2 + 3", "score = score / 2"), w.IntN(17))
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
		"ts + INTERVAL 90 MINUTE > '"+w.instant()+"'", "coalesce(n, 0) * 2 > 50", "length(city) = 1", "regexp_matches(city, 'a')", "ts < date_trunc('day', now())", "1 = 1",
		"1000 // (n - 99) <> 3", "price::SMALLINT > 5", "sqrt(n + 200) > 15", "date_trunc('"+w.pick("hour", "day")+"', ts) "+w.pick("=", ">=", "<")+" '"+w.instant()[:13]+":00'",
		"ts::DATE "+w.pick("=", "<", ">=")+" '"+w.instant()[:10]+"'", "ts::"+w.pick("TIMESTAMP", "TIMESTAMPTZ")+" > '"+w.instant()+"'")
}

func (w *world) groupKey() string {
	return w.pick("city", "city", "s.shop", "paid", "n // 10", "price", "round(price)", "floor(price / 50)", "ceil(score / 100) + 0", "day", "CASE WHEN n > 50 THEN 'high' ELSE 'low' END",
		"date_trunc('"+w.pick("minute", "hour", "hour", "day", "week", "month", "quarter", "year")+"', "+w.pick("ts", "ts", "day")+")",
		"time_bucket(INTERVAL "+w.pick("'90 minutes'", "2 HOUR", "1 DAY", "'1 month'")+", ts)", "floor(extract(epoch from ts)/3600)*3600", "to_timestamp(floor(epoch(ts) / 7200) * 7200)",
		"date_trunc('day', ts AT TIME ZONE '"+w.zone+"')", "time_bucket(INTERVAL 7 DAY, day)", "ts AT TIME ZONE 'UTC'",
		"time_bucket(INTERVAL "+w.pick("1 DAY", "3 DAY", "90 MINUTE")+", ts::TIMESTAMPTZ, '"+w.zone+"')", "epoch(ts)", "ts::DATE", "ts::TIMESTAMP", "ts::TIMESTAMPTZ", "dayofweek(day)", "month(ts)", "upper(city)")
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
			" LEFT JOIN shops ON s.shop + 1 = shops.shop", " LEFT JOIN shops ON s.shop = shops.shop AND size > 0", " JOIN shops ON s.shop = size",
			" JOIN (SELECT shop, region, size * size AS size FROM shops) USING (shop)")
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
	zone := w.some(3, "UTC", w.zone)
	return question{sql, []string{"tz=" + url.QueryEscape(zone), "p.city=a", "p.least=30"}}
}

// ask gives a sliding question a new range each time.
func (w *world) ask(q question, round int) string {
	first := w.start.Add(time.Duration(round*67+w.IntN(60)) * time.Second)
	last := first.Add(9 * time.Hour)
	return strings.Replace(q.sql, rangeMark, fmt.Sprintf("ts BETWEEN %s '%s' AND '%s'",
		[]string{"", "TIMESTAMPTZ"}[len(q.sql)%2], first.Format(time.DateTime), last.Format(time.DateTime)), 1)
}
