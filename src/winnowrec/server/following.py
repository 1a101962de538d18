"""One model, kept level with the store."""

import threading
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from winnowrec.live import Live
from winnowrec.recommender import Recommender
from winnowrec.recommender.changes.stored import pairs_of, taken, with_store
from winnowrec.server.answers import Answers
from winnowrec.store.rows import Row

if TYPE_CHECKING:
    from winnowrec.store.log import Store

UPDATE_SECONDS = 600  # the longest that an event waits for an update, however few there are
_REST = 10  # times as long as an update took, before the next


class Follower:
    """Rows wait as they came until their user asks or the trends are renewed, which is cheaper."""

    def __init__(self, model: Recommender, version: str, store: "Store") -> None:
        started, self._store = time.monotonic(), store
        self.live = Live(with_store(model, store))
        self.position = taken(self.live.base.info, store)
        """The number of the last event that it has."""
        self._answers = Answers(self.live.model, 0, version)  # A ready list would go stale.
        self._waiting, self._users, self._lock = list[Row](), set[str](), threading.Lock()
        self._made = time.monotonic()
        self._took = self._made - started

    def take(self, start: int, rows: Sequence[Row | None]) -> None:
        """Take the rows that follow number `start`, after reading any that it lacks before them."""
        if start > self.position:
            self._keep(self._store.read(self.position, start), start)
        if (last := start + len(rows)) > self.position:
            self._keep([*filter(None, rows[self.position - start :])], last)

    def _keep(self, rows: list[Row], last: int) -> None:
        with self._lock:
            self._waiting += rows
            self._users.update([row[0] for row in rows])
            self.position = last

    def add_waiting(self) -> None:
        with self._lock:
            rows, self._waiting, base = self._waiting, [], self.live.base
            if rows:
                self.live.add(pairs_of(rows, base.reading, base.graphs.now is not None))
            self._users = set()

    def answers(self, users: Iterable[object]) -> Answers:
        """What answers with every event that these users have sent."""
        if not self._users.isdisjoint(map(str, users)):
            self.add_waiting()
        return self._answers

    @property
    def wants_update(self) -> bool:
        age = time.monotonic() - self._made
        rested = age > self._took * (1 if self.live.crowded else _REST)
        return rested and (self.live.due or (age > UPDATE_SECONDS and len(self.live) > 0))
