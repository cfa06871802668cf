"""Has other engines write what tarn attaches, and read what it publishes: engines.py SCENARIO URL DIR."""

import contextlib
import datetime as dt
import decimal
import glob
import json
import os
import shutil
import threading
import urllib.error

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from client import call, root, scenario

table_dir = os.path.join(root, "t")


def sql(query, options=""):
    return json.loads(call("/sql?" + options, query))


def by_id(table):
    return sorted(table.to_pylist(), key=lambda row: row["id"])


def served(table="t"):
    return by_id(pa.ipc.open_stream(call("/sql?format=arrow", f"FROM {table}")).read_all())


def expect(reading):
    """Compares SQL and lookups with a writer's own reading."""
    call("/refresh/t", " ")
    want = by_id(reading)
    got = served()
    assert got == want, (len(got), len(want), next((pair for pair in zip(got, want) if pair[0] != pair[1]), None))
    looked_up = pa.ipc.open_stream(call("/lookup/t?prefix=true&format=arrow")).read_all()
    assert looked_up.to_pylist() == want


@contextlib.contextmanager
def readers():
    """Every version that the writers leave has balanced amounts, so part of one would show."""
    stop, failures, answers = threading.Event(), [], []

    def read():
        while not stop.is_set():
            try:
                total = sql("SELECT coalesce(sum(amount), 0) AS total FROM t", "cache=off")[0]["total"]
                pair = json.loads(call("/lookup/t", {"keys": [0, 1]}))
                answers.append(total)
                if total != 0 or sum(row["amount"] for row in pair if row) != 0:
                    failures.append((total, pair))
            except urllib.error.HTTPError as error:
                if error.code != 503:
                    failures.append(error.__notes__)

    threads = [threading.Thread(target=read) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert answers and not failures, failures[:3]


CITIES = ["Oslo", "a/b=c %+ø", None]


def rows(first, count, amount, **more):
    """Rows 2n and 2n+1 share a city, and their amounts cancel."""
    ids = range(first, first + count)
    return pa.table({
        "id": pa.array(ids, pa.int64()),
        "amount": [amount * (-1) ** i for i in ids],
        "city": pa.array([CITIES[i // 2 % 3] for i in ids], pa.string()),
        "price": pa.array([decimal.Decimal(i) / 100 for i in ids], pa.decimal128(12, 2)),
        "seen": pa.array([dt.datetime(2026, 1, 2, 3, 4, 5, i, dt.UTC) for i in ids], pa.timestamp("us", "UTC")),
        "tags": [[{"name": str(i)}] for i in ids],
        **{name: [value] * count for name, value in more.items()},
    })


def pyarrow_writes():
    def write(table, name, **options):
        pq.write_to_dataset(table, table_dir, partition_cols=["city"], basename_template=name + "-{i}.parquet", **options)

    def reading(table):
        return ds.dataset(table_dir, partitioning="hive", schema=table.schema).to_table()

    write(rows(0, 600, 1), "a")
    call("/attach/t", {"path": table_dir, "key": ["id"]})
    expect(reading(rows(0, 2, 1)))
    wider = rows(600, 600, 2, note="new")
    with readers():
        write(wider, "b", compression="zstd", row_group_size=50)
        expect(reading(wider))
        for amount in range(3, 12):
            write(rows(0, 600, amount), "a")
        expect(reading(wider))
        shutil.rmtree(os.path.join(table_dir, "city=Oslo"))
        expect(reading(wider))


def pyarrow_writes_odd_types():
    zoned = pa.timestamp("ns", "UTC")
    os.mkdir(table_dir)
    pq.write_table(pa.table({
        "id": pa.array([0, 10**18, 2 * 10**18], zoned), "clock": pa.array([1000] * 3, pa.time64("ns")), "v": [1.0, float("nan"), 2.0],
        "s": pa.array([{"a": 1000}] * 3, pa.struct([("a", zoned)])), "later": [None] * 3,
    }), table_dir + "/a.parquet")
    pq.write_table(pa.table({"id": pa.array([10**9], zoned), "later": [[dt.date(2026, 1, 2)]]}), table_dir + "/b.parquet")
    call("/attach/t", {"path": table_dir, "key": ["id"]})
    types = [column["type"] for column in json.loads(call("/tables"))[0]["columns"]]
    assert types == ["TIMESTAMPTZ", "TIME", "DOUBLE", 'STRUCT("a" TIMESTAMPTZ)', "DATE[]"], types
    assert json.loads(call("/lookup/t/2001-09-09T01:46:40Z?columns=v")) == [{"v": "NaN"}]
    for condition, count in {"v > 5": 1, "v < 5": 2, "id >= '2001-01-01T00:00:00Z'": 2, "later IS NULL": 3}.items():
        assert sql(f"SELECT count(*) AS n FROM t WHERE {condition}") == [{"n": count}], condition
    assert sql("SELECT max(v) AS v FROM t") == [{"v": "NaN"}]


def duckdb_writes():
    def write(table, options):
        duckdb.from_arrow(table).query("source", f"COPY source TO '{table_dir}' (FORMAT parquet, PARTITION_BY city, {options})")

    def reading():
        return duckdb.sql(f"FROM read_parquet('{table_dir}/*/*.parquet', union_by_name = true)").to_arrow_table()

    write(rows(0, 600, 1), "OVERWRITE")
    call("/attach/t", {"path": table_dir, "key": ["id"], "copy": True})
    expect(reading())
    with readers():
        write(rows(600, 600, 2, note="new"), "APPEND, PARQUET_VERSION V2")
        expect(reading())
        for amount in range(3, 12):
            write(rows(0, 60 * amount, amount), "OVERWRITE")
        expect(reading())


def read_delta(location):
    reader = QueryBuilder()
    # With more partitions, delta-rs 1.5 applies a deletion vector to the wrong rows of a large file.
    reader.execute("SET datafusion.execution.target_partitions = 1")
    return pa.table(reader.register("t", DeltaTable(location)).execute("SELECT * FROM t").read_all())


def delta_rs_writes():
    write_deltalake(table_dir, rows(0, 600, 1), partition_by=["city"])
    call("/attach/t", {"path": table_dir, "key": ["id"]})

    def merge(table):
        # delta-rs 1.5 leaves the old rows behind when it merges into a partition whose name is escaped.
        source = rows(100, 900, 7, note="merged").filter(ds.field("city") == "Oslo")
        table.merge(source, "s.id = t.id", "s", "t").when_matched_update_all().when_not_matched_insert_all().execute()

    def forget_history(table):
        table.create_checkpoint()
        for version in range(table.version()):
            os.remove(os.path.join(table_dir, "_delta_log", f"{version:020}.json"))

    with readers():
        for change in [
            lambda table: write_deltalake(table, rows(600, 200, 2, note="new"), mode="append", schema_mode="merge"),
            lambda table: table.delete("id >= 20 AND id < 60"),
            lambda table: table.update({"amount": "amount * 3"}, predicate="id < 10"),
            merge,
            lambda table: table.optimize.compact(),
            lambda table: table.restore(2),
            forget_history,
            lambda table: write_deltalake(table, rows(0, 20, 5).drop(["tags"]), mode="overwrite", schema_mode="overwrite", partition_by=["city"]),
        ]:
            change(DeltaTable(table_dir))
            expect(read_delta(table_dir))


def delta_rs_repeats_a_key():
    for v in range(1, 5):
        write_deltalake(table_dir, pa.table({"id": [1, 10 + v], "v": [v, v]}), mode="append")
    call("/attach/t", {"path": table_dir, "key": ["id"]})
    source = pa.table({"id": [13, 20], "v": [7, 7]})
    # Each of the first three writes an older row of key 1 into a new file.
    for change in [
        lambda table: table.delete("id = 11"),
        lambda table: table.update({"v": "v + 100"}, predicate="id = 12"),
        lambda table: table.merge(source, "s.id = t.id", "s", "t").when_matched_update_all().when_not_matched_insert_all().execute(),
        lambda table: table.create_checkpoint(),
        lambda table: table.restore(3),
    ]:
        change(DeltaTable(table_dir))
        call("/refresh/t", " ")
        call("/attach/fresh", {"path": table_dir, "key": ["id"]})
        assert served()[0] == served("fresh")[0] == {"id": 1, "v": 4}, (served(), served("fresh"))
        sql("DROP TABLE fresh")


def location():
    return json.loads(call("/tables"))[0]["location"]


def delta_rs_reads():
    changes = [
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER, name VARCHAR, s STRUCT(a INTEGER, l STRUCT(b DATE)[])) WITH (version_column='v')",
        "INSERT INTO t SELECT range, 1, 'n' || range, {'a': range, 'l': [{'b': DATE '2026-01-02'}]} FROM range(200000)",
        "DELETE FROM t WHERE id % 1000 = 1",
        "DELETE FROM t WHERE id % 7 = 0 AND id < 2000 OR id > 3000 AND id < 199000",
        "ALTER TABLE t ADD empty DOUBLE",
        "ALTER TABLE t ADD filled VARCHAR DEFAULT 'old'",
        'ALTER TABLE t RENAME name TO "Full name, (new)"',
        "ALTER TABLE t ALTER id TYPE BIGINT",
        "ALTER TABLE t DROP empty",
        *[f"UPDATE t SET v = v + 1 WHERE id % 100 = {n}" for n in range(20)],
        "TRUNCATE t",
    ]
    for change in changes:
        sql(change + "; CHECKPOINT")
        assert by_id(read_delta(location())) == served(), change
    assert any("checkpoint" in name for name in os.listdir(os.path.join(location(), "_delta_log")))
    try:
        DeltaTable(location()).delete()
    except Exception as error:
        assert "tarnManaged" in str(error), error
    else:
        raise AssertionError("another program could write to the table")


def delta_rs_reads_every_type():
    values = {
        "true": True, "255::UTINYINT": 255, "65535::USMALLINT": 65535, "4294967295::UINTEGER": 2**32 - 1,
        "18446744073709551615::UBIGINT": 2**64 - 1, "(10::HUGEINT ** 20)::HUGEINT": str(10**20), "1.5::FLOAT": 1.5, "0.1::DOUBLE": 0.1,
        "1.5::DECIMAL(4,1)": 1.5, "1.5::DECIMAL(18,1)": 1.5, "1.5::DECIMAL(38,1)": 1.5, "7::SMALLINT": 7, "'ø'": "ø", "'{}'::JSON": "{}",
        "'ab'::BLOB": b"ab", "DATE '2026-01-02'": dt.date(2026, 1, 2), "TIME '00:00:01'": 10**6, "INTERVAL 2 DAY": "2 days",
        "TIMESTAMP '2026-01-02 03:04'": dt.datetime(2026, 1, 2, 3, 4), "TIMESTAMPTZ '2026-01-02 03:04+01'": dt.datetime(2026, 1, 2, 2, 4, tzinfo=dt.UTC),
        "'0198c0de-0000-7000-8000-000000000001'::UUID": "0198c0de-0000-7000-8000-000000000001",
        "[[1, NULL], NULL]": [[1, None], None], "MAP {'k': {'a': 1}}": [("k", {"a": 1})], "(-128)::TINYINT": -128,
    }
    sql("CREATE TABLE t AS SELECT " + ", ".join(f"{value} AS c{i}" for i, value in enumerate(values)) + "; INSERT INTO t (c0) VALUES (NULL); CHECKPOINT")
    got = sorted((list(row.values()) for row in read_delta(location()).to_pylist()), key=lambda row: row[0] is None)
    assert got == [list(values.values()), [None] * len(values)], got


def others_read_dense_pages():
    query = """SELECT i AS id, (hash(i)::HUGEINT - 9223372036854775808)::BIGINT >> (i // 200 % 64) AS wide,
        [-2147483648, 2147483647, NULL][1 + (hash(i) % 3)::INTEGER]::INTEGER AS edge, ['', 'ø', NULL][1 + i % 3] AS few,
        NULL::VARCHAR AS missing, if(i < 1000, 'a', repeat('b', 100) || i) AS growing FROM range(30000) r(i)"""
    sql(f"CREATE TABLE t AS {query}; CHECKPOINT")
    want = by_id(pq.read_table(pa.BufferReader(call("/export/t"))))
    assert len(want) == 30000 and by_id(read_delta(location())) == want
    stored = ds.dataset(glob.glob(location() + "/*.parquet")).to_table().drop(["_tarn_row_id"])
    assert by_id(stored.rename_columns(list(want[0]))) == want


def export_is_plain():
    sql("""CREATE TABLE t (id INTEGER PRIMARY KEY, "Full name" VARCHAR); INSERT INTO t SELECT range, 'n' FROM range(9); CHECKPOINT; DELETE FROM t WHERE id > 1""")
    assert by_id(pq.read_table(pa.BufferReader(call("/export/t")))) == [{"id": 0, "Full name": "n"}, {"id": 1, "Full name": "n"}]


globals()[scenario]()
# Arrow's threads may abort a Python that is shutting down.
os._exit(0)
