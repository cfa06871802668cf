package tenants

// Varied is the board that a tenant sees, for the days and countries that its user has chosen.
var Varied = Board{draw: drawVaried, Panels: []*Panel{
	panel("totals", parameters, `
		SELECT count(*) AS events, sum(amount) FILTER (WHERE kind = 'purchase') AS revenue,
			avg(duration_ms) AS avg_ms, min(ts) AS first_seen, max(amount) AS largest
		FROM events
		WHERE tenant = $tenant AND ts >= $from AND ts < $to AND ($country IS NULL OR country = $country)`),
	panel("by-day", literals, `
		SELECT date_trunc('day', ts) AS day, count(*) AS events, sum(amount) AS amount
		FROM events
		WHERE tenant = $tenant AND ts >= $from AND ts < $to AND country IN $countries
		GROUP BY 1 ORDER BY 1`),
	panel("top-pages", literals, `
		SELECT lower(page) AS path, count(*) AS views
		FROM events
		WHERE tenant = $tenant AND kind = 'view' AND ts BETWEEN $from AND $to
		GROUP BY 1 ORDER BY views DESC, path LIMIT 10`),
	panel("active-users", parameters, `
		SELECT date_trunc('day', ts) AS day, count(DISTINCT user_id) AS users
		FROM events
		WHERE tenant = $tenant AND ts >= $from AND ts < $to AND country = ANY($countries)
		GROUP BY 1 ORDER BY 1`),
	panel("latency", parameters, `
		SELECT kind, median(duration_ms) AS p50, quantile_cont(duration_ms, 0.95) AS p95,
			quantile_disc(duration_ms, 0.99) AS p99
		FROM events
		WHERE tenant = $tenant AND ts >= $from AND ts < $to AND country IN $countries
		GROUP BY kind ORDER BY kind`),
	panel("order-sizes", literals, `
		SELECT country, percentile_cont(0.9) WITHIN GROUP (ORDER BY amount) AS p90, avg(amount) AS avg_amount,
			stddev(amount) AS stddev_amount, variance(duration_ms) AS variance_ms
		FROM events
		WHERE tenant = $tenant AND kind = $kind AND ts >= $from
		GROUP BY country HAVING count(*) > 1 ORDER BY country`),
	panel("top-users", parameters, `
		SELECT user_id, sum(amount) AS spent, arg_min(page, id) AS first_page, arg_max(page, id) AS last_page,
			bool_or(kind = 'error') AS saw_error, bool_and(duration_ms < 1000) AS always_fast
		FROM events
		WHERE tenant = $tenant AND ts >= $from AND ts < $to AND country IN $countries
		GROUP BY user_id ORDER BY spent DESC, user_id LIMIT 20`),
	panel("plans", parameters, `
		SELECT a.plan, p.category, count(*) AS orders, sum(e.amount - p.cost) AS margin, max(a.seats) AS most_seats
		FROM events e JOIN products p ON p.id = e.product_id LEFT JOIN accounts a ON a.id = e.account_id
		WHERE e.tenant = $tenant AND e.kind = 'purchase' AND e.ts >= $from AND e.ts < $to
			AND ($country IS NULL OR e.country = $country)
		GROUP BY 1, 2 ORDER BY margin DESC, 1, 2 LIMIT 25`),
	panel("category-shares", literals, `
		SELECT category, sum(amount) AS revenue, sum(amount) / sum(sum(amount)) OVER () AS share,
			rank() OVER (ORDER BY sum(amount) DESC) AS place
		FROM sales
		WHERE tenant = $tenant AND ts >= $from AND ts < $to AND country IN $countries
		GROUP BY category ORDER BY place, category`),
	panel("running-total", parameters, `
		WITH daily AS (
			SELECT ts::DATE AS day, sum(amount) AS revenue FROM sales
			WHERE tenant = $tenant AND ts >= $from AND ts < $to GROUP BY 1)
		SELECT day, revenue, sum(revenue) OVER (ORDER BY day) AS so_far,
			revenue - lag(revenue) OVER (ORDER BY day) AS change
		FROM daily ORDER BY day`),
	panel("browsers", literals, `
		SELECT props->>'browser' AS browser, count(*) AS events, count(DISTINCT user_id) AS users
		FROM events
		WHERE tenant = $tenant AND ts > now() - INTERVAL $days DAY AND country IN $countries
		GROUP BY 1 ORDER BY events DESC, browser`),
	panel("page-search", parameters, `
		SELECT regexp_extract(page, '^/([^/]+)', 1) AS section, country || ' / ' || kind AS segment, count(*) AS events
		FROM events
		WHERE tenant = $tenant AND ts >= $from AND ts < $to AND page ILIKE $search
		GROUP BY 1, 2 ORDER BY events DESC, section, segment LIMIT 15`),
	panel("weeks-joined", literals, `
		WITH this_week AS (
			SELECT country, sum(amount) AS amount FROM events
			WHERE tenant = $tenant AND ts >= TIMESTAMPTZ $to - INTERVAL 7 DAY AND ts < $to GROUP BY country),
		last_week AS (
			SELECT country, sum(amount) AS amount FROM events
			WHERE tenant = $tenant AND ts >= TIMESTAMPTZ $to - INTERVAL 14 DAY
				AND ts < TIMESTAMPTZ $to - INTERVAL 7 DAY GROUP BY country)
		SELECT t.country, t.amount, l.amount AS before, t.amount - coalesce(l.amount, 0) AS change
		FROM this_week t LEFT JOIN last_week l ON l.country = t.country ORDER BY t.country`),
	panel("weeks-united", parameters, `
		SELECT 'this week' AS period, count(*) AS events, count(DISTINCT user_id) AS users FROM events
		WHERE tenant = $tenant AND ts >= $to::TIMESTAMPTZ - INTERVAL 7 DAY AND ts < $to::TIMESTAMPTZ
			AND country IN $countries
		UNION ALL
		SELECT 'last week', count(*), count(DISTINCT user_id) FROM events
		WHERE tenant = $tenant AND ts >= $to::TIMESTAMPTZ - INTERVAL 14 DAY AND ts < $to::TIMESTAMPTZ - INTERVAL 7 DAY
			AND country IN $countries
		ORDER BY period`),
	panel("latest", parameters, `
		SELECT ts, user_id, kind, page, amount
		FROM events
		WHERE tenant = $tenant AND ts < $to AND ($country IS NULL OR country = $country)
		ORDER BY ts DESC, id DESC LIMIT 50 OFFSET $offset`),
	panel("largest", literals, `
		SELECT id, ts, category, brand, amount
		FROM sales
		WHERE tenant = $tenant AND ts >= $from AND ts < $to
		ORDER BY amount DESC, id LIMIT 50 OFFSET $offset`),
	panel("picker", literals, `
		SELECT DISTINCT country FROM events WHERE tenant = $tenant AND ts >= $from AND ts < $to ORDER BY country`),
	panel("over-postgres", postgres, `
		SELECT a.industry, count(*) AS events, sum(e.amount) AS amount
		FROM events e JOIN accounts a ON a.id = e.account_id
		WHERE e.tenant = $tenant AND e.ts >= $from AND e.ts < $to AND e.country = ANY($countries) AND a.plan <> 'free'
		GROUP BY 1 ORDER BY amount DESC, 1`),
}}

// Sliding is the operator's board over all tenants, as Grafana sends it.
var Sliding = Board{draw: drawSliding, Panels: []*Panel{
	panel("sliding-series", literals, `
		SELECT floor(extract(epoch FROM ts) / $step) * $step AS time, count(*) AS events, sum(amount) AS amount
		FROM events WHERE ts BETWEEN $from AND $to GROUP BY 1 ORDER BY 1`),
	panel("sliding-errors", literals, `
		SELECT time_bucket(INTERVAL $step SECOND, ts) AS time, count(*) FILTER (WHERE kind = 'error') AS errors,
			avg(duration_ms) AS avg_ms, max(duration_ms) AS slowest
		FROM events WHERE ts BETWEEN $from AND $to GROUP BY 1 ORDER BY 1`),
	panel("sliding-top", literals, `
		SELECT page, count(*) AS views FROM events WHERE ts BETWEEN $from AND $to AND kind = 'view'
		GROUP BY page ORDER BY views DESC, page LIMIT 10`),
	panel("sliding-users", literals, `
		SELECT count(DISTINCT user_id) AS users FROM events WHERE ts BETWEEN $from AND $to`),
	panel("sliding-p95", literals, `
		SELECT kind, quantile_cont(duration_ms, 0.95) AS p95 FROM events WHERE ts BETWEEN $from AND $to
		GROUP BY kind ORDER BY kind`),
	panel("sliding-sales", literals, `
		SELECT category, sum(amount) AS revenue FROM sales WHERE ts BETWEEN $from AND $to
		GROUP BY category ORDER BY revenue DESC, category`),
	panel("sliding-now", literals, `
		SELECT country, count(*) AS events, sum(amount) AS amount FROM events WHERE ts > now() - INTERVAL $hours HOUR
		GROUP BY country ORDER BY country`),
}}

// OneText is a board over all tenants and all time, whose requests never change.
var OneText = Board{draw: func(*values) {}, Panels: []*Panel{
	panel("all-sums", literals, `
		SELECT country, count(*) AS events, sum(amount) AS amount FROM events GROUP BY country ORDER BY country`),
	panel("all-top", literals, `
		SELECT product_id, sum(amount) AS revenue FROM events WHERE kind = 'purchase'
		GROUP BY product_id ORDER BY revenue DESC, product_id LIMIT 10`),
	panel("all-users", literals, `
		SELECT kind, count(DISTINCT user_id) AS users FROM events GROUP BY kind ORDER BY kind`),
	panel("all-p95", literals, `
		SELECT kind, quantile_cont(duration_ms, 0.95) AS p95 FROM events GROUP BY kind ORDER BY kind`),
	panel("all-joins", literals, `
		SELECT a.plan, p.category, sum(e.amount) AS revenue
		FROM events e JOIN products p ON p.id = e.product_id JOIN accounts a ON a.id = e.account_id
		WHERE e.kind = 'purchase' GROUP BY 1, 2 ORDER BY revenue DESC, 1, 2 LIMIT 20`),
	panel("all-lower", literals, `
		SELECT lower(page) AS path, count(*) AS events FROM events GROUP BY 1 ORDER BY events DESC, path LIMIT 10`),
}}

// Unaided has queries that only DuckDB can run, so that looking for a faster way is all cost.
var Unaided = Board{draw: drawVaried, Panels: []*Panel{
	panel("self-join", literals, `
		SELECT count(*) AS converted, sum(p.amount) AS revenue
		FROM events c JOIN events p ON p.user_id = c.user_id AND p.ts > c.ts AND p.ts < c.ts + INTERVAL 1 DAY
		WHERE c.tenant = $tenant AND p.tenant = $tenant AND c.kind = 'cart' AND p.kind = 'purchase'
			AND c.ts >= $from AND c.ts < $to AND p.ts >= $from`),
	panel("correlated", parameters, `
		SELECT count(*) AS first_visits FROM events e
		WHERE tenant = $tenant AND ts >= $from AND ts < $to AND country IN $countries AND NOT EXISTS (
			SELECT 1 FROM events b
			WHERE b.tenant = $tenant AND b.user_id = e.user_id AND b.ts < e.ts AND b.ts >= $from)`),
	panel("string-agg", parameters, `
		SELECT country, string_agg(DISTINCT kind, ', ' ORDER BY kind) AS kinds FROM events
		WHERE tenant = $tenant AND ts >= $from AND ts < $to GROUP BY country ORDER BY country`),
	panel("grouping-sets", literals, `
		SELECT country, kind, count(*) AS events, sum(amount) AS amount FROM events
		WHERE tenant = $tenant AND ts >= $from AND ts < $to AND country IN $countries
		GROUP BY GROUPING SETS ((country, kind), (country), (kind), ()) ORDER BY country, kind`),
}}
