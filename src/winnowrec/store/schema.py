"""The store's tables, and the steps that bring an older store up to them."""

import secrets
from collections.abc import Callable

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

from winnowrec.store.rows import StoreError

_ALL = sa.MetaData()

STATE = sa.Table(
    "winnowrec_state",
    _ALL,
    Column("format", Integer, nullable=False),
    Column("id", Text, primary_key=True),  # what models know this store by
    Column("last", BigInteger, nullable=False),  # the highest number given to an event
    Column("dropped", BigInteger, nullable=False),  # the highest that was dropped as old
    Column("erasures", Integer, nullable=False),  # rises whenever `erased` changes
    Column("erased", Text, nullable=False),  # JSON, as in a model's `info`
)
EVENTS = sa.Table(
    "winnowrec_events",
    _ALL,
    Column(
        "number",
        BigInteger().with_variant(Integer, "sqlite"),
        primary_key=True,
        autoincrement=False,
    ),
    Column("user", Text, nullable=False),
    Column("item", Text, nullable=False),
    Column("received", Double, nullable=False),
    Column("time", Double),
    Column("event", Text),
    Column("rating", Double),
    Column("signals", Text),
    Column("key", Text),
    Column("list", Text),
    Column("place", Integer),
    Column("session", Integer),
)
LISTS = sa.Table(
    "winnowrec_lists",
    _ALL,
    Column("id", Text, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("route", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("trial", Text),
    Column("tried", Boolean, nullable=False),
    Column("user", Text),
    Column("start", Integer, nullable=False),
    Column("items", Text, nullable=False),
)
for _column in (EVENTS.c.key, EVENTS.c.list):
    _given = _column.is_not(None)
    sa.Index(
        f"winnowrec_events_{_column.name}",
        _column,
        unique=_column.name == "key",
        sqlite_where=_given,
        postgresql_where=_given,
    )

MIGRATIONS: list[Callable[[sa.Connection], object]] = [
    lambda connection: connection.exec_driver_sql(f"ALTER TABLE {EVENTS.name} ADD session INTEGER"),
]
"""The first turns format 1 into 2, and so on. Any change to the tables above needs one."""

_LOCK = 0x77696E6E6F77  # any number that other programs are unlikely to lock


def prepare(connection: sa.Connection, name: str, create: bool) -> None:
    """Make or migrate the tables, wholly or not at all. Servers that start together take turns."""
    newest, sqlite = len(MIGRATIONS) + 1, connection.dialect.name == "sqlite"
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if sqlite else f"SELECT pg_advisory_xact_lock({_LOCK})"
    )
    if not sa.inspect(connection).has_table(STATE.name):
        if not create:
            raise StoreError(f"There is no store in {name}. `winnowrec serve --store` makes one.")
        _ALL.create_all(connection)
        connection.execute(STATE.insert().values((newest, secrets.token_hex(16), 0, 0, 0, "{}")))
    found = connection.execute(sa.select(STATE.c.format)).scalar_one()
    if found > newest:
        raise StoreError(
            f"{name} is from a newer winnowrec (format {found}; this release reads up to "
            f"{newest}). Upgrade winnowrec to open it."
        )
    for step in MIGRATIONS[found - 1 :]:
        step(connection)
        connection.execute(STATE.update().values(format=STATE.c.format + 1))
