"""Appending events and served lists, reading them back, and deleting them."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from winnowrec.store.database import Database
from winnowrec.store.rows import PASSED_OVER, Row, Served, key_of
from winnowrec.store.schema import EVENTS, LISTS, STATE, prepare

_AT_ONCE = 500  # values in one condition
_DROPPED_AT_ONCE = 20_000  # rows, so that writers do not wait long
_MOST_PASSED_OVER = 20
_FLOOR = sa.bindparam("floor", type_=sa.BigInteger)
_COUNT = (
    STATE.update()
    .values(last=sa.case((STATE.c.last < _FLOOR, _FLOOR), else_=STATE.c.last) + sa.bindparam("n"))
    .returning(STATE.c.last)
)
_STATE = sa.select(STATE.c.last, STATE.c.dropped, STATE.c.erasures)


class State(NamedTuple):
    last: int
    dropped: int
    erasures: int


class Store:
    """Events are numbered in the order of their commits, so a reader needs only the last it saw.

    A writer takes its numbers from the one row of `STATE`, which stays locked until it commits. A
    sequence would let a lower number commit after a higher one. Threads may share a store.
    """

    def __init__(self, location: str, create: bool = False) -> None:
        self.database = Database(location, create)
        with self.database.transaction() as connection:
            prepare(connection, self.database.name, create)
            self.id: str = connection.execute(sa.select(STATE.c.id)).scalar_one()
        self._mark = "?" if self.database.file else "%s"

    def _insert(self, connection: sa.Connection, table: sa.Table, rows: list[Any]) -> int:
        """Insert those that are not there. As tuples, that takes a third of the time of dicts."""
        text = _inserting(table, self._mark)
        return connection.exec_driver_sql(text, rows).rowcount if rows else 0

    def state(self) -> State:
        with self.database.transaction() as connection:
            return State(*connection.execute(_STATE).one())

    def append(self, rows: Sequence[Row], floor: int = 0) -> tuple[int, list[Row | None]]:
        """Commit these events, and after them those of the items that their clicks passed over.

        Args:
            rows: The events.
            floor: A number that all of theirs must pass, even in a store restored from a backup.

        Returns:
            The number before the first, and the rows. One whose key was there already is None.
        """
        with self.database.transaction() as connection:
            rows = self._placed(connection, rows)
            start = connection.execute(_COUNT, {"floor": floor, "n": len(rows)}).scalar_one()
            start -= len(rows)
            numbered = [(number, *row) for number, row in enumerate(rows, start + 1)]
            if self._insert(connection, EVENTS, numbered) == len(rows):
                return start, list(rows)
            kept = set(
                connection.scalars(sa.select(EVENTS.c.number).where(EVENTS.c.number > start))
            )
            return start, [row if n in kept else None for n, row in enumerate(rows, start + 1)]

    def _placed(self, connection: sa.Connection, rows: Sequence[Row]) -> Sequence[Row]:
        """The rows with each click's place. An item counts as passed over once for each list."""
        lists: dict[str | None, tuple[int, list[str]]] = {}
        columns = sa.select(LISTS.c.id, LISTS.c.start, LISTS.c["items"])
        for some in _pieces([*{row.list for row in rows if row.list}]):
            found = connection.execute(columns.where(LISTS.c.id.in_(some)))
            lists |= {name: (start, json.loads(items)) for name, start, items in found}
        if not lists:
            return rows
        placed, passed = list(rows), []
        for at, row in enumerate(rows):
            start, items = lists.get(row.list, (0, []))
            if row.item in items:
                place = items.index(row.item)
                placed[at] = row._replace(place=start + place + 1)
                for item in filter(None, items[: min(place, _MOST_PASSED_OVER)]):
                    key = key_of(row.user, f"\0{row.list}\0{item}")
                    passed.append(Row(row.user, item, row.received, row.time, PASSED_OVER, key=key))
        return placed + passed

    def read(self, after: int, until: int) -> list[Any]:
        """The `Row`s with numbers above `after` and up to `until`, in order."""
        number = EVENTS.c.number
        query = sa.select(*[*EVENTS.c][1:]).where(number > after, number <= until).order_by(number)
        with self.database.transaction() as connection:
            return list(connection.execute(query).all())

    def note(self, lists: list[Served]) -> None:
        with self.database.transaction() as connection:
            self._insert(connection, LISTS, [tuple(one) for one in lists])

    def drop_lists(self, before: float) -> bool:
        """Delete some of the lists that were served before this time. False if none are left."""
        old = sa.select(LISTS.c.id).where(LISTS.c.time < before).limit(_DROPPED_AT_ONCE)
        with self.database.transaction() as connection:
            return connection.execute(LISTS.delete().where(LISTS.c.id.in_(old))).rowcount > 0

    def drop_events(self, before: float, until: int) -> bool:
        """The same for the events that were received before it, with numbers up to `until`."""
        number = EVENTS.c.number
        first = sa.select(number, EVENTS.c.received).where(number <= until).order_by(number)
        oldest = first.limit(_DROPPED_AT_ONCE).subquery()
        highest = sa.select(sa.func.max(oldest.c.number)).where(oldest.c.received < before)
        with self.database.transaction() as connection:
            if (last := connection.scalar(highest)) is not None:
                connection.execute(
                    STATE.update().where(STATE.c.dropped < last).values(dropped=last)
                )
                connection.execute(EVENTS.delete().where(number <= last))
        return last is not None

    def erased(self) -> dict[str, Any]:
        """The record that `erase` left."""
        with self.database.transaction() as connection:
            return json.loads(connection.execute(sa.select(STATE.c.erased)).scalar_one())

    def ids(self, what: str) -> list[str]:
        """Every "user" or "item" that a row names."""
        tables = (EVENTS, LISTS) if what == "user" else (EVENTS,)
        with self.database.transaction() as connection:
            found = (connection.scalars(sa.select(table.c[what]).distinct()) for table in tables)
            return [*{label for labels in found for label in labels if label}]

    def erase(
        self, users: list[str], items: list[str], change: Callable[[dict[str, Any]], object]
    ) -> int:
        """Delete all that names these ids, and `change` the record. Gives how many events went."""
        count, listed = 0, LISTS.c["items"]
        with self.database.transaction() as connection:
            locking = STATE.update().values(erasures=STATE.c.erasures + 1).returning(STATE.c.erased)
            record = change(json.loads(connection.execute(locking).scalar_one()))
            connection.execute(STATE.update().values(erased=json.dumps(record)))
            for column, labels in ((EVENTS.c.user, users), (EVENTS.c.item, items)):
                for some in _pieces(labels):
                    count += connection.execute(EVENTS.delete().where(column.in_(some))).rowcount
            for some in _pieces(users):
                connection.execute(LISTS.delete().where(LISTS.c.user.in_(some)))
            for text in map(json.dumps, items):
                naming = LISTS.update().where(listed.contains(text, autoescape=True))
                blanked: Any = listed
                for before in "[ ":  # not where the text only ends another id
                    blanked = sa.func.replace(blanked, before + text, before + "null")
                connection.execute(naming.values({listed: blanked}))
        self.database.scrub()
        return count


@cache
def _inserting(table: sa.Table, mark: str) -> str:
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    marks = ", ".join([mark] * len(table.columns))
    return f"INSERT INTO {table.name} ({names}) VALUES ({marks}) ON CONFLICT DO NOTHING"


def _pieces(values: list[Any]) -> Iterator[list[Any]]:
    return (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))
