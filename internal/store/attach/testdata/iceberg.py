"""Has pyiceberg write what tarn attaches, and compares their readings: iceberg.py SCENARIO URL DIR."""

import datetime as dt
import decimal
import os
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import transforms, types
from pyiceberg.catalog.sql import SqlCatalog

from client import call, root, scenario

catalog = SqlCatalog("test", uri=f"sqlite:///{root}/catalog.db", warehouse=f"file://{root}")
catalog.create_namespace("db")


def by_value(transform, source):
    """Has pyiceberg apply a transform to one value at a time. For arrays it needs a part that conda-forge lacks."""
    one = transform.transform(source)
    return lambda values: pa.array([one(value) for value in values.to_pylist()], pa.int32())


transforms.DayTransform.pyarrow_transform = transforms.BucketTransform.pyarrow_transform = by_value


def rows(table):
    def plain(row):
        return {name: str(value) if isinstance(value, uuid.UUID) else value for name, value in row.items()}

    return sorted(map(plain, table.to_pylist()), key=lambda row: row["id"])


def attach(name, table, **options):
    call("/attach/" + name, {"path": table.location().removeprefix("file://"), "key": ["id"], **options})


def expect(scan, name="t"):
    """Compares SQL, and reads by key, with pyiceberg's own reading."""
    call("/refresh/" + name, " ")
    want = rows(scan.to_arrow())
    assert want
    keys = ", ".join(map(str, range(40)))
    for query in f"FROM {name}", f"FROM {name} WHERE id IN ({keys})":
        got = rows(pa.ipc.open_stream(call("/sql?format=arrow", query)).read_all())
        assert got == want, f"{query}\n got: {got}\nwant: {want}"


def append(table, records, **options):
    table.append(pa.Table.from_pylist(records, schema=table.schema().as_arrow()), **options)


def history(version):
    schema = pa.schema([("id", pa.int32()), ("at", pa.timestamp("us", "UTC")), ("name", pa.string()), ("x", pa.float32()),
                        ("price", pa.decimal128(5, 2)), ("place", pa.struct([("a", pa.int32()), ("b", pa.string())]))])
    table = catalog.create_table("db.t", schema, properties={"format-version": version})
    attach("t", table)

    def add(ids, **options):
        start = dt.datetime(1969, 12, 31, tzinfo=dt.UTC)
        append(table, [{"id": i, "at": start + dt.timedelta(hours=9 * i), "name": f"é /%{i % 2}", "x": i / 4, "label": "new",
                        "price": decimal.Decimal(i) / 4, "place": {"a": i, "b": "b", "c": i}} for i in ids], **options)
        expect(table.scan())

    add(range(5))
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "early").commit()
    early = table.scan(snapshot_id=table.current_snapshot().snapshot_id)
    with table.update_spec() as spec:
        spec.add_field("at", transforms.DayTransform()).add_field("id", transforms.BucketTransform(2)).add_identity("name")
    add(range(5, 12))
    table.delete("id = 1 or id = 7")
    expect(table.scan())
    with table.update_schema() as update:
        update.update_column("id", types.LongType()).update_column("x", types.DoubleType())
        update.update_column("price", types.DecimalType(20, 2)).rename_column("place.a", "c").delete_column("place.b")
    expect(table.scan())
    with table.update_schema() as update:
        update.rename_column("x", "y").add_column("label", types.StringType()).add_column(("place", "b"), types.StringType())
    before = table.current_snapshot().snapshot_id
    add(range(12, 15))
    table.manage_snapshots().rollback_to_snapshot(before).commit()
    expect(table.scan())
    attach("early", table, snapshot="early")
    expect(early, "early")
    attach("part", table, columns=["y"], where="name = 'é /%0'")
    expect(table.scan("name = 'é /%0'", ("id", "y")), "part")


def version_1():
    history("1")


def version_2():
    history("2")


def every_type():
    values = {
        "id": pa.array([1, 2]),
        "flag": pa.array([True, None]),
        "number": pa.array([float("inf"), -0.5]),
        "wide": pa.array([decimal.Decimal("-" + "9" * 28 + "." + "9" * 10), None], pa.decimal128(38, 10)),
        "day": pa.array([dt.date(1, 1, 1), dt.date(9999, 12, 31)]),
        "time": pa.array([dt.time(23, 59, 59, 999999), None]),
        "local": pa.array([dt.datetime(1969, 12, 31, 23, 59, 59, 1), None]),
        "text": pa.array(["", "𝄞'"]),
        "bytes": pa.array([b"\xff\0", None]),
        "fixed": pa.array([b"abc", None], pa.binary(3)),
        "uuid": pa.array([uuid.UUID(int=2**127 + 5).bytes, None], pa.uuid()),
        "list": pa.array([[{"a": 1}, None], []]),
        "map": pa.array([[("k", [1])], None], pa.map_(pa.string(), pa.list_(pa.int64()))),
    }
    table = catalog.create_table("db.t", pa.table(values).schema)
    table.append(pa.table(values))
    attach("t", table)
    expect(table.scan())


def added_files():
    """Such files have no field IDs."""
    data = pa.table({"id": [1, 2], "a": ["x", "y"], "nested": [[{"n": 1}], []]})
    table = catalog.create_table("db.t", data.schema)
    pq.write_table(data, f"{root}/plain.parquet")
    table.add_files([f"file://{root}/plain.parquet"])
    attach("t", table)
    expect(table.scan())
    with table.update_schema() as update:
        update.rename_column("a", "b").rename_column("nested.element.n", "m")
    append(table, [{"id": 3, "b": "z", "nested": [{"m": 2}]}])
    expect(table.scan())


globals()[scenario]()
# Arrow's threads may abort a Python that is shutting down.
os._exit(0)
