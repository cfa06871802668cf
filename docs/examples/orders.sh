#!/bin/sh
# Writes, looks up and queries a table with curl 7.76 or later.
set -eu

tarn() {
	path=$1
	shift
	curl --silent --show-error --fail-with-body --write-out '\n' \
		--header "Authorization: Bearer ${TARN_TOKEN:-}" "${TARN_URL:-http://127.0.0.1:8080}$path" "$@"
}

tarn /sql -d 'CREATE TABLE IF NOT EXISTS orders (id BIGINT PRIMARY KEY, customer VARCHAR, cents INTEGER)' >&2

# A producer's seq is written once, however often it is sent. The next batch would be seq=2.
tarn '/append/orders?producer=shop&seq=1' --retry 4 --retry-delay 1 --retry-all-errors --data-binary '
{"id":1,"customer":"Ada","cents":1250}
{"id":2,"customer":"Grace","cents":300}
{"id":3,"customer":"Ada","cents":800}'

tarn /lookup/orders/2
tarn /lookup/orders -d '{"keys":[3,9]}'

# The answer may be up to a second old.
tarn '/sql?stale_ms=1000' -d '{
	"sql": "SELECT customer, sum(cents) AS cents FROM orders WHERE cents >= $least GROUP BY customer",
	"params": {"least": 500}
}'
