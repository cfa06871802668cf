"""Uses tarn through psycopg and SQLAlchemy. The server is named by PGHOST and its like."""

import datetime as dt
import uuid
from decimal import Decimal

import psycopg
import sqlalchemy as sa
from sqlalchemy import orm

with psycopg.connect(autocommit=True) as conn:
    conn.execute("""CREATE TABLE things (
        id BIGINT PRIMARY KEY, name TEXT NOT NULL DEFAULT 'none', price DECIMAL(9,2), ratio DOUBLE, ok BOOLEAN, day DATE,
        seen TIMESTAMPTZ, took INTERVAL, tag UUID, raw BLOB, sizes INTEGER[])""")
    conn.execute("CREATE TABLE pairs (a INTEGER, b TEXT, PRIMARY KEY (b, a)); CREATE VIEW names AS SELECT name FROM things")

thing = (1, "it's", Decimal("1.50"), 0.1, True, dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, 3, tzinfo=dt.UTC),
         dt.timedelta(days=-1, seconds=5), uuid.UUID(int=7), b"\0\\\xff", [1, None])
with psycopg.connect() as conn:
    for make_cursor, mark in ((conn.cursor, "%t"), (conn.cursor, "%b"), (conn.cursor, "%s"), (lambda: psycopg.ClientCursor(conn), "%s")):
        assert make_cursor().execute(f"INSERT INTO things VALUES ({', '.join([mark] * len(thing))})", thing).rowcount == 1
        conn.commit()
        for binary in (False, True):
            got = conn.execute("SELECT * FROM things WHERE id = %s", [1], binary=binary).fetchall()
            assert got == [thing], (mark, got)
    conn.execute("DELETE FROM things")
    assert conn.execute("SELECT count(*) FROM things").fetchone() == (0,)
    conn.rollback()

    conn.cursor().executemany("INSERT INTO pairs VALUES (%s, %s)", [(n, "many") for n in range(20)])
    with conn.cursor().copy("COPY pairs (a, b) FROM STDIN") as copy:
        copy.write_row((1, "tab\there"))
    try:
        with conn.transaction():
            conn.execute("INSERT INTO things (id, name) VALUES (2, NULL)")
        raise AssertionError("NULL was accepted")
    except psycopg.errors.NotNullViolation:
        pass
    conn.commit()
    assert conn.execute("SELECT count(*), sum(a), max(b) FROM pairs").fetchone() == (21, Decimal(191), "tab\there")
    assert conn.execute("SELECT %s + 1, %s, %s", [1, "text", None]).fetchone() == (2, "text", None)
    assert psycopg.types.TypeInfo.fetch(conn, "int8").array_oid == 1016

engine = sa.create_engine("postgresql+psycopg://")
inspector = sa.inspect(engine)
assert inspector.default_schema_name == "public"
assert sorted(inspector.get_schema_names()) == ["information_schema", "public"]
assert sorted(inspector.get_table_names(schema="public")) == ["pairs", "things"]
assert inspector.get_view_names() == ["names"]
assert inspector.get_view_definition("names") == "SELECT name FROM things"
assert inspector.get_materialized_view_names() == inspector.get_sequence_names() == inspector.get_foreign_table_names() == []
assert inspector.has_table("things") and not inspector.has_table("missing")
columns = inspector.get_columns("things")
types = [column["type"].compile(engine.dialect) for column in columns]
assert types == ["BIGINT", "TEXT", "NUMERIC(9, 2)", "DOUBLE PRECISION", "BOOLEAN", "DATE", "TIMESTAMP WITH TIME ZONE",
                 "INTERVAL", "UUID", "BYTEA", "INTEGER[]"], types
assert (columns[1]["nullable"], columns[1]["default"], columns[2]["nullable"]) == (False, "'none'", True)
assert [column["name"] for column in inspector.get_columns("names", schema="public")] == ["name"]
assert inspector.get_pk_constraint("pairs")["constrained_columns"] == ["b", "a"]
for listing in (inspector.get_foreign_keys, inspector.get_indexes, inspector.get_unique_constraints, inspector.get_check_constraints):
    assert listing("pairs") == []
assert inspector.get_table_comment("pairs") == {"text": None}

metadata = sa.MetaData()
metadata.reflect(engine, views=True)


class Base(orm.DeclarativeBase):
    pass


class Thing(Base):
    __table__ = metadata.tables["things"]


with orm.Session(engine) as session:
    session.add(Thing(id=2, price=Decimal("2.25")))
    session.get(Thing, 1).price += 1
    session.commit()
    assert session.execute(sa.select(Thing.name, Thing.price).order_by(Thing.id).limit(5)).all() == [("it's", Decimal("2.50")), ("none", Decimal("2.25"))]
print("ok")
