"""Made-up noise for timed logs: strays, alone or in runs, shared accounts, crawlers, autoplay.

Each made-up event has the other columns of a real one, and a time that the log's clock could show.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from winnowrec.core.errors import DataError
from winnowrec.core.sparse import row_entries
from winnowrec.data.interactions import Interactions

_NEARBY = 20  # rows are near each other within this part of the log
_CRAWL_PAUSES = 2, 600  # the seconds between the requests of a hasty crawler, and of a polite one
_STRAY_RUN, _AUTOPLAY_RUN, _AUTOPLAY_SECONDS = 6, 3, 240


class _Rows(NamedTuple):
    donor: np.ndarray
    """The real events whose other columns they have."""
    user: np.ndarray
    item: np.ndarray
    time: np.ndarray


class _Log:
    """The events that have a time, and `by_time`, their order with equal times shuffled."""

    def __init__(self, events: Interactions, rng: np.random.Generator) -> None:
        self.events, self.rng, self.time = events, rng, events.column("time")
        self.by_time = np.lexsort([rng.random(len(events)), self.time])
        self.rank = np.argsort(self.by_time)
        self.first, self.last = self.time[self.by_time[[0, -1]]]
        self.tick = max(1, np.gcd.reduce((self.time - self.first).astype(np.int64)))

    def near(self, events: np.ndarray) -> np.ndarray:
        """For each of these events, a random one that came at about the same time."""
        rank, reach = self.rank[events], max(1, len(self.events) // _NEARBY)
        low, high = np.maximum(rank - reach, 0), np.minimum(rank + reach + 1, len(self.events))
        return self.by_time[self.rng.integers(low, high)]

    def later(self, time: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """These times moved by whole ticks of the log's clock, and kept within the log."""
        return np.clip(time + seconds // self.tick * self.tick, self.first, self.last)

    def passive(self, count: int) -> np.ndarray:
        """Random likes of the weakest role that the log has, such as views."""
        role, liked = self.events.role, self.events.liked
        return self.rng.choice(np.flatnonzero(role == role[liked].max()), count)


def _strays(log: _Log, count: int, run: int = 1) -> _Rows:
    """Each copies a random row, but has the item of a row near it: as popular, and as timely."""
    donor = log.rng.integers(len(log.events), size=math.ceil(count / run)).repeat(run)[:count]
    return _Rows(donor, log.events.user[donor], log.events.item[log.near(donor)], log.time[donor])


def _shared(log: _Log, count: int) -> _Rows:
    """A guest, who acts as some real user did, uses the account of another who is active then."""
    events, rng = log.events, log.rng
    users = np.flatnonzero(np.diff(events.indptr))
    guests = np.tile(rng.permutation(users), math.ceil(count / len(events)))
    donor, starts = row_entries(events.indptr, guests)
    hosts = events.user[log.near(donor[rng.integers(starts[:-1], starts[1:])])]
    hosts[hosts == guests] = -1  # nobody is their own guest
    shifts = rng.uniform(-1, 1, len(guests)) * (log.last - log.first) / 100
    guest, donor = np.repeat(np.arange(len(guests)), np.diff(starts))[:count], donor[:count]
    return _Rows(donor, hosts[guest], events.item[donor], log.later(log.time[donor], shifts[guest]))


def _crawlers(log: _Log, count: int) -> _Rows:
    """New accounts walk through the items that exist by then, each at its own steady pace."""
    events, rng = log.events, log.rng
    debut = np.full(events.n_items, np.inf)
    np.minimum.at(debut, events.item, log.time)
    usual, items, times = len(events) / np.count_nonzero(np.diff(events.indptr)), [], []
    left = count
    while left:
        start = rng.choice(log.time)
        pages = np.roll(np.flatnonzero(debut <= start), rng.integers(events.n_items))
        items.append(pages[: min(left, math.ceil(usual * rng.uniform(2, 20)))])
        pauses = np.exp(rng.uniform(*np.log(_CRAWL_PAUSES))) * rng.uniform(0.8, 1.2, len(items[-1]))
        times.append(log.later(start, np.cumsum(pauses)))
        left -= len(pauses)
    user = events.shape[0] + np.repeat(np.arange(len(items)), [*map(len, items)])
    return _Rows(log.passive(count), user, np.concatenate(items), np.concatenate(times))


def _autoplay(log: _Log, count: int) -> _Rows:
    """After a like, a few items play unasked. For a while, everyone gets the same one next."""
    events, rng = log.events, log.rng
    start = rng.choice(np.flatnonzero(events.liked), count)
    run = np.repeat(np.arange(count), rng.geometric(1 / _AUTOPLAY_RUN, count))[:count]
    step, start = np.arange(count) - np.searchsorted(run, run), start[run]
    season, item = log.rank[start] * _NEARBY // len(events), events.item[start]
    slots, salt = math.ceil(len(events) / _NEARBY), rng.integers(len(events), size=events.n_items)
    for played in range(step.max() + 1):
        at = step >= played
        up_next = (season[at] * len(events) // _NEARBY + salt[item[at]] % slots) % len(events)
        item[at] = events.item[log.by_time[up_next]]
    seconds = _AUTOPLAY_SECONDS * (step + rng.uniform(0.6, 1.4, count))
    return _Rows(log.passive(count), events.user[start], item, log.later(log.time[start], seconds))


_MAKERS: dict[str, Callable[[_Log, int], _Rows]] = {
    "strays": _strays,
    "runs": partial(_strays, run=_STRAY_RUN),
    "shared": _shared,
    "crawlers": _crawlers,
    "autoplay": _autoplay,
}
TIMED_KINDS = tuple(_MAKERS)


def timed_noise(
    events: Interactions, kind: str, count: int, rng: np.random.Generator
) -> Interactions:
    """About `count` made-up events. New accounts are numbered after the real ones."""
    timed = events.without("row").select(np.isfinite(events.column("time")))
    if not timed.liked.any():
        raise DataError(f"Noise of kind {kind!r} needs events with times.")
    if not count:
        return timed.select(np.zeros(len(timed), bool))
    rows = _MAKERS[kind](_Log(timed, rng), count)
    columns = {name: values[rows.donor] for name, values in timed.columns.items()}
    shape = max(events.shape[0], int(rows.user.max()) + 1), events.n_items
    return Interactions.of(rows.user, rows.item, shape, **columns | {"time": rows.time})
