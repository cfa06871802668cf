#!/usr/bin/env bash
# Serves a sample table from a temporary directory until Ctrl-C. Run it with: make demo
# TARN_ADDR=127.0.0.1:9000 chooses another port.
set -euo pipefail
cd "$(dirname "$0")/.."

addr=${TARN_ADDR:-127.0.0.1:8080}
export TARN_URL=http://$addr
# The demo's server has no tokens, whatever this shell has set up for another.
unset TARN_TOKEN TARN_TOKEN_FILE TARN_READ_TOKEN TARN_WRITE_TOKEN TARN_ADMIN_TOKEN

# Otherwise the sample table would be created in someone's database.
if (: <"/dev/tcp/${addr%:*}/${addr##*:}") 2>/dev/null; then
	echo "$addr is in use. Choose another port: TARN_ADDR=127.0.0.1:9000 make demo" >&2
	exit 1
fi

dir=$(mktemp -d)
bin/tarn serve --data "$dir/data" --addr "$addr" >"$dir/server.log" 2>&1 &
server=$!

clean_up() {
	kill "$server" 2>/dev/null || true
	wait "$server" || true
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

bin/tarn sql >/dev/null <<'SQL'
CREATE TABLE trips (id BIGINT PRIMARY KEY, zone INTEGER, fare DECIMAL(8, 2), started TIMESTAMP)
SQL
bin/tarn sql >/dev/null <<'SQL'
INSERT INTO trips
SELECT n, n % 5, 3 + n % 97 * 0.5, TIMESTAMP '2026-01-01' + to_seconds(n * 30)
FROM generate_series(1, 100000) AS series(n)
SQL

cat <<TEXT

tarn is serving 100,000 trips at $TARN_URL. Paste these into another terminal.

Look up a row by its key:
  curl $TARN_URL/lookup/trips/42

Run a dashboard query twice, and watch Tarn-Cache go from miss to hit:
  curl -i $TARN_URL/sql -d 'SELECT zone, count(*) AS trips, sum(fare) AS fares FROM trips GROUP BY zone ORDER BY zone'

Replace that row. The lookup and the dashboard show it at once:
  curl $TARN_URL/append/trips -d '{"id":42,"zone":2,"fare":1000,"started":"2026-01-02T03:04:05"}'

Or open a SQL shell:
  bin/tarn sql --url $TARN_URL

Ctrl-C stops the server and deletes its data.
TEXT

wait "$server" || server_failed "failed"
