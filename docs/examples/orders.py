"""Writes, looks up and queries a table with Python's standard library."""

import json
import os
import sys
import time
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL: str = os.environ.get("TARN_URL", "http://127.0.0.1:8080")
TOKEN: str = os.environ.get("TARN_TOKEN", "")


def call(path: str, body: object = None, retries: int = 0) -> Any:
    """Sends a GET, or a POST of body. Give retries only to a request that is safe to repeat."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    try:
        with urlopen(Request(URL + path, data, headers), timeout=60) as reply:
            return json.load(reply)
    except HTTPError as error:
        if retries == 0 or error.code not in (429, 503):
            sys.exit(f"{path}: {error.code} {error.read().decode()}")
    except OSError:
        if retries == 0:
            raise
    time.sleep(1)
    return call(path, body, retries - 1)


call("/sql", {"sql": "CREATE TABLE IF NOT EXISTS orders (id BIGINT PRIMARY KEY, customer VARCHAR, cents INTEGER)"})

# A producer's seq is written once, however often it is sent. The next batch would be seq=2.
orders = [
    {"id": 1, "customer": "Ada", "cents": 1250},
    {"id": 2, "customer": "Grace", "cents": 300},
    {"id": 3, "customer": "Ada", "cents": 800},
]
written = call("/append/orders?producer=shop&seq=1", orders, retries=4)
print("already written" if written["duplicate"] else f"wrote {written['rows']} orders")

for order in call("/lookup/orders/2"):
    print(f"order 2: {order['customer']}")

keys = [3, 9]
for key, order in zip(keys, call("/lookup/orders", {"keys": keys})):
    print(f"order {key}: {order['customer'] if order else 'absent'}")

# The answer may be up to a second old.
sql = "SELECT customer, sum(cents) AS cents FROM orders WHERE cents >= $least GROUP BY customer"
for row in call("/sql?stale_ms=1000", {"sql": sql, "params": {"least": 500}}):
    print(f"{row['customer']} spent {row['cents']}")
