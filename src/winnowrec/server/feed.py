"""A server's dealings with its store: events in, served lists in, and other servers' events out."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, Any

from winnowrec.core.threads import in_background
from winnowrec.server.watching import Watcher
from winnowrec.store.rows import Row, Served, StoreError

if TYPE_CHECKING:
    from winnowrec.store.log import Store

log = logging.getLogger(__name__)

_RENEW_SECONDS, _REST = 0.5, 3  # and after a slow renewal, so many times as long as it took
_PAUSE_SECONDS = 0.008
_DROP_SECONDS = 3600
_LIST_DAYS, _DAY = 30, 86_400
_UNWRITTEN_LISTS = 100_000  # Beyond this, some are lost while the store is down.
_LISTS_AT_ONCE = 1000
_PLACES = 100  # of a list that are kept


class Feed:
    def __init__(self, store: "Store", watchers: Sequence[Watcher], keep: float | None) -> None:
        self.store, self._watchers, self._keep = store, watchers, keep
        self._lists: deque[tuple[Any, ...]] = deque(maxlen=_UNWRITTEN_LISTS)
        self._noting, self._drop_at = threading.Lock(), 0.0
        self.accepted, self.up, self._listed_at = 0, True, 0.0

    @property
    def listing(self) -> bool:
        """Whether lists are being asked for, one right after another. They then come first."""
        return self._listed_at > time.monotonic() - _PAUSE_SECONDS

    def _pause(self) -> None:
        """Between two steps of a renewal. Unbroken, it would hold up a run of lists."""
        if self.listing:
            time.sleep(_PAUSE_SECONDS)

    def write(self, batches: list[list[Row]]) -> list[int]:
        """Commit these requests' events together. Gives how many of each were new."""
        rows = list(chain.from_iterable(batches))
        floor = max(watcher.position for watcher in self._watchers)
        with self._watched():
            if any(row.list for row in rows):
                self._write_lists()
            start, kept = self.store.append(rows, floor)
        self.up = True
        with suppress(StoreError):  # They are safe, and the next round reads them.
            for watcher in self._watchers:
                watcher.take(start, kept)
        spans = pairwise(accumulate(map(len, batches), initial=0))
        counts = [stop - first - kept[first:stop].count(None) for first, stop in spans]
        self.accepted += sum(counts)
        return counts

    def note(self, *served: Any) -> None:
        """Remember the fields of a `Served`, with its items as a list. It is written soon."""
        self._lists.append(served)
        self._listed_at = time.monotonic()

    def _write_lists(self) -> None:
        with self._noting:
            for left in range(len(self._lists), 0, -_LISTS_AT_ONCE):
                some = [self._lists.popleft() for _ in range(min(left, _LISTS_AT_ONCE))]
                try:
                    self.store.note([Served._make((*one[:-1], _text(one[-1]))) for one in some])
                except StoreError:
                    self._lists.extendleft(some)
                    raise
                self.up = True

    def clicks(self, trial: str | None) -> dict[str, Any]:
        from winnowrec.store import clicks

        with suppress(StoreError):  # A full disk can still be read.
            self._write_lists()
        return {
            "models": clicks.by_model(self.store),
            "trial": trial and clicks.of_trial(self.store, trial),
        }

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            if self.up:
                log.warning("%s Lists go on, and events get 503.", error)
            self.up = False
            raise

    def renew(self) -> None:
        """Read what other servers wrote, and count all new events in the trends."""
        with suppress(StoreError), self._watched():
            state = self.store.state()
            for watcher in self._watchers:
                watcher.take(state.last, [])
                watcher.erasures = state.erasures
        for follower in filter(None, (watcher.follower for watcher in self._watchers)):
            follower.add_waiting()
            follower.live.renew(self._pause)

    def tidy(self) -> None:
        """Write the served lists, and drop old rows. An event stays until the files have it."""
        with suppress(StoreError), self._watched():
            self._write_lists()
            if (now := time.time()) >= self._drop_at:
                more = self.store.drop_lists(now - _DAY * (self._keep or _LIST_DAYS))
                if self._keep:
                    taken = min(watcher.taken for watcher in self._watchers)
                    more |= self.store.drop_events(now - _DAY * self._keep, taken)
                self._drop_at = now + _DROP_SECONDS * (not more)

    def _follow(self, stop: threading.Event) -> None:
        took = lasted = 0.0
        while not stop.wait(max(_RENEW_SECONDS, (1 + _REST) * took) - lasted):
            started, now = time.thread_time(), time.monotonic()
            try:
                self.renew()
                self._pause()
                self.tidy()
            except Exception as error:  # such as a lack of memory, which may pass
                log.warning("The trends were not renewed: %r", error)
            took, lasted = time.thread_time() - started, time.monotonic() - now

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with in_background(self._follow, "feed"):
                yield
        finally:
            with suppress(StoreError):
                self._write_lists()


def _text(items: list[Any]) -> str:
    return json.dumps(list(map(str, items[:_PLACES])))
