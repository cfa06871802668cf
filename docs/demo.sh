#!/usr/bin/env bash
# Serves sample tables from a temporary directory, and writes to them, until Ctrl-C.
# Run it with make demo. TARN_ADDR=127.0.0.1:9000 chooses another port.
set -euo pipefail
cd "$(dirname "$0")/.."

addr=${TARN_ADDR:-127.0.0.1:8080}
export TARN_URL=http://$addr
# The demo's server has no tokens, whatever this shell has set up for another.
unset TARN_TOKEN TARN_TOKEN_FILE TARN_READ_TOKEN TARN_WRITE_TOKEN TARN_ADMIN_TOKEN

# Otherwise the sample tables would be created in someone's database.
if (: <"/dev/tcp/${addr%:*}/${addr##*:}") 2>/dev/null; then
	echo "$addr is in use. Choose another port: TARN_ADDR=127.0.0.1:9000 make demo" >&2
	exit 1
fi

dir=$(mktemp -d)
bin/tarn serve --data "$dir/data" --addr "$addr" >"$dir/server.log" 2>&1 &
server=$!
writer=

clean_up() {
	kill "$server" ${writer:+"$writer"} 2>/dev/null || true
	wait || true
	rm -rf "$dir"
}
trap clean_up EXIT
trap 'exit 0' INT TERM

server_failed() {
	cat "$dir/server.log" >&2
	echo "The server $1." >&2
	exit 1
}

tries=0
until bin/tarn tables >/dev/null 2>&1; do
	if ! kill -0 "$server" 2>/dev/null || ((++tries > 300)); then
		server_failed "did not start"
	fi
	sleep 0.1
done

# The first 100,000 trips fill the hours up to now, at about the pace of the writer below.
bin/tarn sql >/dev/null <<'SQL'
CREATE TABLE trips (id BIGINT PRIMARY KEY, zone VARCHAR, fare DECIMAL(8, 2), started TIMESTAMPTZ DEFAULT now());
INSERT INTO trips
SELECT n, ['Airport', 'Centre', 'Centre', 'Harbour', 'Old town'][1 + floor(random() * 5)::INTEGER], 3 + random() * 40,
       now() - to_milliseconds((50 * (100000 - n) + 2500 * sin((100000 - n) / 170))::BIGINT)
FROM generate_series(1, 100000) AS series(n)
SQL

# Tenant 1 has an eighth of the events, and each later one has fewer. This is used for the load and by the writer.
event="floor(pow(301, random())), floor(random() * 5000),
       ['US', 'DE', 'GB', 'IN', 'BR'][floor(pow(6, random()))::INTEGER],
       ['/', '/Pricing', '/pricing', '/Docs', '/docs', '/Blog', '/Shop', '/Help'][floor(pow(9, random()))::INTEGER],
       pow(200, random()), 20 * pow(100, random() * random())"
bin/tarn sql >/dev/null <<SQL
CREATE TABLE events (
	ts TIMESTAMPTZ, tenant INTEGER, user_id INTEGER, country VARCHAR, page VARCHAR, amount DECIMAL(8, 2), ms INTEGER);
INSERT INTO events SELECT now() - to_seconds(26 * (300000 - n)), $event FROM generate_series(1, 300000) AS series(n)
SQL

write_rows() {
	local zones=(Airport Centre Centre Harbour 'Old town') id=100000 last n
	trap exit TERM
	while sleep 0.2; do
		for ((last = id + 1 + RANDOM % 9, n = id + 1; n <= last; n++)); do
			printf '{"id":%d,"zone":"%s","fare":%d.%02d}\n' "$n" "${zones[RANDOM % 5]}" $((3 + RANDOM % 40)) $((RANDOM % 100))
		done >"$dir/trips.json"
		bin/tarn load "$dir/trips.json" || return
		id=$last
		bin/tarn sql "INSERT INTO events SELECT now(), $event FROM range(10)" || return
	done
}
write_rows >/dev/null &
writer=$!

dashboard="SELECT time_bucket(INTERVAL 5 SECOND, started) AS time, zone, sum(fare) AS fares
FROM trips
WHERE started >= date_trunc('minute', now() - INTERVAL 2 MINUTE)
GROUP BY ALL
ORDER BY time DESC, zone"

# Terminals end a link at a quote or a bracket, so all but letters and digits are encoded.
encode() {
	local i
	for ((i = 0; i < ${#1}; i++)); do
		case ${1:i:1} in
		[a-zA-Z0-9_]) printf %s "${1:i:1}" ;;
		' ') printf + ;;
		*) printf %%%02X "'${1:i:1}" ;;
		esac
	done
}

link() { echo "$TARN_URL/#sql?live=1&q=$(encode "$1")"; }

# panel links to a query of one tenant's events, given its columns and its order.
panel() {
	link "SELECT $1
FROM events
WHERE tenant = 1 AND ts >= current_date - INTERVAL 30 DAY
GROUP BY ALL
ORDER BY $2"
}

cat <<TEXT

tarn is serving 100,000 trips and 300,000 events at $TARN_URL, and more arrive several times a second.

Open the console, and watch an exact dashboard follow the trips:
  $(link "$dashboard")

The events are those of 300 tenants over 90 days. Open a panel of their board, and change its tenant or its days:
  Revenue by country
  $(panel "date_trunc('day', ts) AS day, country, sum(amount) AS revenue" "day DESC, country")
  Active users
  $(panel "date_trunc('day', ts) AS day, count(DISTINCT user_id) AS users" "day DESC")
  Pages and their speed
  $(panel "lower(page) AS path, count(*) AS views, quantile_cont(ms, 0.95) AS p95_ms" "views DESC LIMIT 10")

Then paste these into another terminal. Ask as 20 tenants would, each with its own days, and watch Tarn-Cache:
  for n in {1..20}; do curl -si $TARN_URL/sql -d "SELECT count(DISTINCT user_id) AS users, median(ms) AS ms FROM events WHERE tenant = \$n AND ts >= current_date - INTERVAL \$((3 * n)) DAY" | grep -i -e ^tarn-cache -e users; done

Look up a row by its key:
  curl $TARN_URL/lookup/trips/42

Run a query a few times, and watch Tarn-Cache go from miss to patched:
  curl -i $TARN_URL/sql -d 'SELECT zone, count(*) AS trips, sum(fare) AS fares FROM trips GROUP BY zone ORDER BY zone'

Replace that row with a costly trip. The lookup, the query and the chart show it at once:
  curl $TARN_URL/append/trips -d '{"id":42,"zone":"Harbour","fare":2000}'

Or open a SQL shell:
  bin/tarn sql --url $TARN_URL

Ctrl-C stops the server and deletes its data.
TEXT

wait "$server" || server_failed "failed"
