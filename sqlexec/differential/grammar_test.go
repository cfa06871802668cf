package differential_test

// grammar has the choices for each <rule>. A {hole} is left for values. Every query orders its rows fully, and
// a column whose last digits may differ is named rounded and decides nothing.
var grammar = map[string][]string{
	"query": {
		"<plain>", "<totals>", "<totals>", "<groups>", "<groups>", "<groups>", "<top>", "<top>",
		"<windows>", "<windows>",
		"<combined>", "<combined>", "<latest>", "<latest>", "<picker>",
	},
	"plain": {
		"SELECT <simple>, <simple> <rows>",
		"SELECT <key>, <simple>, <simple> <rows> GROUP BY ALL <having> ORDER BY ALL",
		"SELECT <key> AS k, <key> AS j, <simple> <rows> GROUP BY 1, 2 ORDER BY count(*) DESC, k, j <limit>",
	},
	"totals": {
		"SELECT <output>, <output> <rows>", "SELECT <output>, <output>, <output> <rows>",
		"SELECT quantile_cont(<number>, [0.25, 0.5, 0.9]), <output> <rows>",
	},
	"groups": {
		"SELECT <key>, <output>, <output> <rows> GROUP BY ALL <having> ORDER BY ALL",
		"SELECT <bucket> AS t, <output> <rows> GROUP BY 1 ORDER BY 1 <direction>",
		"SELECT <bucket> AS t, <key> AS k, <output> <rows> GROUP BY ALL ORDER BY t, k",
		"SELECT <key> AS k, <key> AS j, <key> AS i, <output> <rows> GROUP BY 1, 2, 3 ORDER BY k, j, i",
		"SELECT day, sum(total), max(orders) FROM daily WHERE <tenant> AND day >= {date} GROUP BY 1 ORDER BY 1",
	},
	"top": {
		"SELECT <key> AS k, <exact> AS v, <output> <rows> GROUP BY 1 <having> ORDER BY v <direction>, k <limit>",
		"SELECT <key> AS k, <output> <rows> GROUP BY 1 ORDER BY k <direction> <limit>",
		"SELECT region, size, v FROM (SELECT shop, <measure> AS v <rows> GROUP BY 1 ORDER BY v DESC, shop <limit>) " +
			"<keyed> shops USING (shop) ORDER BY ALL",
	},
	"windows": {
		"SELECT k, v, <window> AS w FROM (<series>) ORDER BY k",
		"SELECT k, v FROM (<series>) QUALIFY <window> <= {count} ORDER BY k",
		"SELECT <bucket> AS t, sum(count(*)) OVER (ORDER BY t), 100.0 * count(*) / sum(count(*)) OVER () <rows> " +
			"GROUP BY 1 ORDER BY 1",
		"FROM (SELECT <key> AS k, city, <measure> AS v <rows> GROUP BY ALL) " +
			"QUALIFY row_number() OVER (PARTITION BY k ORDER BY v DESC, city) <= {count} ORDER BY ALL",
	},
	"window": {
		"sum(v) OVER (ORDER BY k)", "v / sum(v) OVER ()", "lag(v) OVER (ORDER BY k)",
		"v - lead(v, 2, 0) OVER (ORDER BY k)",
		"rank() OVER (ORDER BY v DESC)", "dense_rank() OVER (ORDER BY v)", "row_number() OVER (ORDER BY v, k)",
		"max(v) OVER (ORDER BY k ROWS BETWEEN 2 PRECEDING AND CURRENT ROW)",
	},
	"combined": {
		"WITH a AS (SELECT city AS k, <measure> AS v <rows> GROUP BY 1), " +
			"b AS (SELECT city AS k, <measure> AS v <rows> GROUP BY 1) " +
			"SELECT k, a.v, b.v, a.v - b.v FROM a <pairing> b USING (k) ORDER BY ALL",
		"SELECT 'this' AS period, <measure> <rows> UNION ALL SELECT 'last', <measure> <rows> ORDER BY 1",
		"SELECT (SELECT <exact> <rows>) AS a, (SELECT <exact> <rows>) AS b",
		"WITH t AS (<series>) SELECT k, v FROM t WHERE v >= (SELECT max(v) FROM t) / {factor} ORDER BY k",
		"WITH t AS (SELECT city, n, <bucket> AS b <rows>) " +
			"SELECT b, sum(n), (SELECT count(DISTINCT city) FROM t) FROM t GROUP BY b ORDER BY b",
		"SELECT v, count(*) FROM (<series>) GROUP BY v ORDER BY v",
	},
	"series": {
		"SELECT <key> AS k, <measure> AS v <rows> GROUP BY 1", "SELECT <bucket> AS k, <measure> AS v <rows> GROUP BY 1",
	},
	"latest": {
		"SELECT ts, id, city, price <rows> ORDER BY ts <direction>, id, city, price <limit>",
		"SELECT ts, <key> AS k, <number> AS v <rows> ORDER BY ts DESC, k, v <limit>",
		"SELECT <number> AS v, id, <key> AS k <rows> ORDER BY v <direction>, id, k <limit>",
		"SELECT <key> AS k, id, props <rows> ORDER BY k <direction>, id, props::VARCHAR <limit>",
	},
	"picker": {
		"SELECT DISTINCT <key> <rows> ORDER BY 1",
		"SELECT DISTINCT <key> AS k, <key> AS j <rows> ORDER BY k, j <limit>",
	},
	"limit":     {"LIMIT 3", "LIMIT 10", "LIMIT {count}", "LIMIT {count} OFFSET {count2}", "LIMIT 5 OFFSET {n}"},
	"direction": {"DESC", "DESC", "ASC", "NULLS FIRST", "DESC NULLS FIRST"},
	"having": {
		"", "", "", "", "HAVING count(*) > {count}", "HAVING sum(price) > {price}",
		"HAVING max(n) * {factor} > 9 AND count(*) > 1",
	},
	"keyed":   {"JOIN", "LEFT JOIN"},
	"pairing": {"JOIN", "LEFT JOIN", "FULL JOIN"},

	"rows": {
		"FROM <source> s <joins> WHERE <scope>", "FROM <source> s <joins> WHERE <scope> AND <condition>",
		"FROM <source> s <joins> WHERE <scope> AND <condition>",
		"FROM <source> s <joins> WHERE <condition> AND <scope> AND <condition>",
	},
	"source": {
		"sales", "sales", "sales", "sales", "sales", "large", "tidy", "(FROM sales WHERE shop < {shop3})",
		"(WITH own AS (FROM sales WHERE <tenant>) FROM own)",
	},
	"joins":  {""},
	"seller": {"{tenant}", "{tenant}", "{tenant2}"},
	"scope": {
		"<tenant> AND <range>", "<tenant> AND <range>", "<tenant> AND <range>", "<tenant>", "<range>", "true",
		"<tenant> AND shop = {shop}", "city = {city} AND <range>",
	},
	"tenant": {
		"tenant = {tenant}", "tenant = {tenant}", "tenant = {tenant}", "tenant = {tenant}", "{tenant} = tenant",
		"tenant <among>", "tenant <among>", "tenant IN ({tenantlist})",
		"({tenant?} IS NULL OR tenant = {tenant?})",
	},
	"among": {"IN {tenants}", "= ANY({tenants})"},
	"range": {
		"ts >= {from} AND ts < {to}", "ts >= {from} AND ts < {to}", "ts BETWEEN {from} AND {to}", "ts > {from}",
		"ts <= {to}", "ts >= {from}::TIMESTAMPTZ AND ts < {to}::TIMESTAMPTZ", "ts >= CAST({from} AS TIMESTAMP)",
		"ts >= {to}::TIMESTAMP - {interval}::INTERVAL AND ts < {to}", "({from?} IS NULL OR ts >= {from?})",
		"day BETWEEN {date} AND {date}::DATE + 14", "day >= {date}", "ts::DATE <compares> {today}",
		"date_trunc('<unit>', ts) <compares> {today}::TIMESTAMP", "ts >= to_timestamp({epoch})",
		"ts < epoch_ms({millis})",
		"ts > now() - INTERVAL ({hours}) HOUR", "ts >= current_date - {count}::INTEGER",
		"ts >= date_trunc('hour', now()) - {interval}::INTERVAL", "ts AT TIME ZONE {zone} >= {from}",
	},
	"compares": {"=", "<", "<=", ">", ">=", ">=", "<>"},
	"condition": {
		"(<condition> OR <condition>)", "NOT (<condition> AND <condition>)", "NOT (<condition>)",
		"city = {city2}", "city <> {city2}", "city IN {cities}", "city IN ({citylist})", "city NOT IN ({citylist})",
		"city = ANY({cities})", "({city?} IS NULL OR city = {city?})", "({cities?} IS NULL OR city IN {cities?})",
		"({city2} = 'a' OR city = {city2})", "city = coalesce({city?}, city)", "city IS DISTINCT FROM {city?}",
		"city > {city2}", "city IS NULL", "shop = {shop2}", "shop IN {shops}", "shop = ANY({shops})",
		"shop IN ({shoplist})", "shop NOT IN ({shoplist})", "({shop?} IS NULL OR shop = {shop?})",
		"n <compares> {n}", "n BETWEEN -{factor} AND {n}", "price <compares> {price}", "price BETWEEN 1.5 AND {n2}",
		"score <compares> {score}", "price > n", "score <= n", "paid", "paid = {flag}", "paid IS NOT TRUE",
		"<text> LIKE {pattern}", "city ILIKE {pattern}", "url NOT LIKE '%b%'", "<text> = {city2}", "<text> IN {cities}",
		"regexp_matches(url, '^/[ab]/')", "length(city) = {count}", "(props->>'v')::INTEGER >= {factor}",
		"TRY_CAST(city AS INTEGER) > {factor}", "list_contains(string_split(url, '/'), 'b')",
		"price IN ({pricelist})", "n IN ({pricelist})", "city ILIKE '%' || {city2} || '%'", "contains(url, {city2})",
		"lower(city) = lower({city2})", "starts_with(city, {city2})", "{city2} = city", "score // 50 = {count}",
		"score % n > 1", "(city || shop)::INTEGER > 0",
		"n % 3 = 1", "n * n > {n}", "n + shop > {n}", "coalesce(n, 0) * {factor} > 50",
		"1000 // (n - 99) <> 3", "price::SMALLINT > 5", "sqrt(n + 200) > 15",
		"day > ts", "hour(ts) < {n}", "dayofweek(ts) IN (1, 2, 6)", "ts::DATE = day",
		"ts + INTERVAL 90 MINUTE > {instant}", "ts::TIMESTAMP <compares> {instant}",
		"ts::TIMESTAMPTZ <compares> {instant}",
		"shop IN (SELECT shop FROM shops WHERE size > {factor})", "1 = 1",
	},

	"key": {
		"city", "city", "city", "shop", "shop", "tenant", "buyer", "paid", "day", "price", "<text>", "<text>", "<text>",
		"<bucket>", "<bucket>", "n // 10", "round(price)", "floor(price / 50)", "ceil(score / 100) + 0",
		"CASE WHEN n > {n3} THEN 'high' ELSE 'low' END", "city || '/' || shop", "concat(city, '-', url)",
		"dayofweek(day)", "month(ts)", "hour(ts)", "epoch(ts)", "ts::TIMESTAMP", "ts::TIMESTAMPTZ",
		"ts AT TIME ZONE 'UTC'",
	},
	"text": {
		"lower(city)", "upper(city)", "(props->>'k')", "(props->>'$.tags[1]')", "coalesce(city, '?')",
		"split_part(url, '/', 2)", "regexp_extract(url, '[a-z]+')", "regexp_replace(url, '[0-9]', '', 'g')",
		"substr(url, 1, 3)", "left(md5(city), 1)", "string_split(url, '/')[2]", "trim(city) || '!'",
		"CASE WHEN url LIKE '/a%' THEN 'a' ELSE 'b' END", "TRY_CAST(props->>'k' AS INTEGER)::VARCHAR",
	},
	"bucket": {
		"date_trunc('<unit>', ts)", "date_trunc('<unit>', ts)", "date_trunc({unit}, ts)", "date_trunc('<unit>', day)",
		"ts::DATE", "time_bucket(INTERVAL <width>, ts)", "floor(extract(epoch from ts)/3600)*3600",
		"to_timestamp(floor(epoch(ts) / 7200) * 7200)", "date_trunc('day', ts AT TIME ZONE {zone})",
		"time_bucket(INTERVAL 7 DAY, day)", "time_bucket(INTERVAL <width>, ts::TIMESTAMPTZ, {zone})",
	},
	"unit":  {"minute", "hour", "hour", "day", "day", "week", "month", "quarter", "year"},
	"width": {"'90 minutes'", "2 HOUR", "1 DAY", "3 DAY", "'5 minutes'", "'1 month'"},

	// A number is exact, and a real is not.
	"number": {
		"n", "n", "n", "price", "price", "price", "shop", "n * price", "n + 1", "-price", "price * price",
		"CASE WHEN <condition> THEN price ELSE 0 END", "paid::INTEGER", "price::INTEGER", "n * {factor2}",
		"coalesce(n, 0)", "length(url)", "(props->>'v')::INTEGER",
	},
	"real":    {"score", "score", "abs(score)", "n / 4", "price::DOUBLE", "score * n"},
	"ordered": {"<number>", "<number>", "<real>", "city", "ts", "day", "<text>"},
	"filter":  {"", "", "", "", "", "FILTER (WHERE <condition>)"},
	"measure": {"count(*)", "count(*) <filter>", "sum(<number>) <filter>", "count(DISTINCT buyer)", "max(n)"},
	"simple": {
		"count(*) <filter>", "count(city)", "sum(<number>) <filter>", "min(<ordered>)", "max(<ordered>) <filter>",
		"sum(<real>) <filter> AS rounded", "avg(<number>) <filter> AS rounded", "avg(<real>) AS rounded", "<formula>",
	},
	"exact": {
		"<measure>", "<measure>", "<formula>", "count(<key>)", "min(<ordered>) <filter>", "max(<ordered>)",
		"count(DISTINCT <key>) <filter>", "median(<number>)", "median(<real>)",
		"quantile_cont(<number>, <share>) <filter>",
		"quantile_cont(<real>, <share>)", "quantile_disc(<number>, <share>)", "quantile_disc(ts, <share>)",
		"percentile_cont(<share>) WITHIN GROUP (ORDER BY <number> <direction>)",
		"arg_max(<key>, ts)", "arg_min(<number>, score) <filter>", "bool_and(paid)", "bool_or(<condition>)",
	},
	"share": {"0.5", "0.95", "0.99", "0.1", "0", "1"},
	"formula": {
		"sum(price) / count(*)", "sum(n) - count(*)", "coalesce(sum(n), 0)", "round(sum(price), 1)", "max(n) - min(n)",
		"100.0 * count(paid) / nullif(count(n), 0)", "sum(n) > {n3}", "sum(price)::DECIMAL(20,0)",
	},
	"output": {
		"<exact>", "<exact> AS x", "<exact> AS y", "<simple>", "<simple>",
		"<spread>(<number>) <filter> AS rounded", "<spread>(<real>) AS rounded",
	},
	"spread": {"stddev", "stddev_pop", "variance", "var_pop"},
}

// patchable keeps to what patches can mostly follow.
var patchable = map[string][]string{
	"query": {"<plain>"},
	"source": {
		"sales", "sales", "large", "(FROM sales WHERE shop < 9)", "(SELECT * REPLACE (n * 2 AS n) FROM sales)",
	},
	"scope": {"true", "true", "tenant <> {tenant}", "ts >= {from}"},
}

// keepable has groups of enough rows to be kept.
var keepable = map[string][]string{
	"query": {"<totals>", "<totals>", "<groups>", "<groups>", "<top>", "<windows>", "<combined>"},
	"rows":  {"FROM <source> s <joins> WHERE <scope>", "FROM <source> s <joins> WHERE <scope> AND <condition>"},
	"scope": {
		"ts >= {from} AND ts < {to}", "ts BETWEEN {from} AND {to}", "ts > {from}",
		"ts BETWEEN {from}::TIMESTAMPTZ AND {to}", "<tenant> AND ts >= {from} AND ts < {to}",
	},
}

// join has the ways to join some tables, and what a query may then read.
type join struct{ clauses, scopes, keys, conditions, numbers []string }

var joins = []join{
	{
		clauses: []string{
			"<keyed> shops USING (shop)", "<keyed> shops USING (shop)",
			"<keyed> (SELECT shop AS place, * EXCLUDE (shop) FROM shops) ON shop = place AND size > {factor3}",
			"LEFT JOIN (SELECT shop AS place, * EXCLUDE (shop) FROM shops) ON shop // 2 = place",
			"JOIN (SELECT shop, region, size * size AS size, opened FROM shops) USING (shop)",
		},
		keys:       []string{"region", "region", "size // 2", "coalesce(region, '?')", "upper(region)", "year(opened)"},
		conditions: []string{"region <> {region}", "region = {region}", "region IS NULL", "size < n", "opened <= day"},
		numbers:    []string{"size", "n * size"},
	},
	{
		clauses:    []string{"<keyed> shops USING (shop) <keyed> regions USING (region)"},
		keys:       []string{"market", "region", "market || city", "rate"},
		conditions: []string{"market = 'EU'", "region = {region}", "rate > 1", "market IS NULL"},
		numbers:    []string{"price * rate", "rate", "size"},
	},
	{
		clauses: []string{
			"<keyed> products ON seller = tenant AND item = product",
			"<keyed> products ON seller = tenant AND item = product <keyed> shops USING (shop)",
		},
		keys:       []string{"title", "title", "lower(title)", "weight", "item"},
		conditions: []string{"title <> 'p1'", "weight > {factor}", "title IS NOT NULL", "item = {count}"},
		numbers:    []string{"item", "length(title)"},
	},
	{
		clauses:    []string{"<keyed> products ON seller = <seller> AND item = product"},
		scopes:     []string{"tenant = {tenant}", "{tenant} = tenant AND <range>"},
		keys:       []string{"title", "seller"},
		conditions: []string{"title <> 'p1'", "weight > {factor}"},
		numbers:    []string{"item"},
	},
}
