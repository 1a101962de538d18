"""Stretches of an item's audience in which far more accounts have some trait than is usual."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from winnowrec.abuse.activity import Activity
from winnowrec.abuse.arrays import best_stretches, running_count
from winnowrec.abuse.result import MIN_GROUP
from winnowrec.abuse.traits import Trait
from winnowrec.core.sparse import firsts, row_entries

HONEST_ODDS = 4
"""An honest item may draw accounts with a trait at this many times the usual odds."""
CAMPAIGN_ODDS = 25
"""The least for a campaign. A higher value would cut the purest part out of an honest surge."""
_MAX_USUAL = 2 / 3
_BLOCK = 1 << 20  # ticks scanned at a time


class Run(NamedTuple):
    """Consecutive pairs of one stream. An unknown time counts as infinity."""

    side: int
    pairs: np.ndarray
    marked: np.ndarray
    """Those of `pairs` that have the trait."""
    begin: float
    end: float
    strength: float


class Streams:
    """The pairs in favour of each item in order of time, and apart from them those against it.

    Attributes:
        by_time: The positions in the log of the kept pairs, in order of time, unknown times last.
        pairs: The same stream after stream, without the streams that are too short for a group.
        sizes: The length of the stream of each `Activity.side`.
        ticks: Where each new time of each stream starts in `pairs`, and then the end. Pairs with
            the same time have no order, so a run holds all of them or none.
        bounds: Where each stream starts in `ticks`, and then the end.
    """

    def __init__(self, log: Activity, kept: np.ndarray) -> None:
        self.log, self.time = log, np.where(np.isnan(log.time), np.inf, log.time)
        at = np.flatnonzero(kept)
        self.by_time = at[np.argsort(self.time[at])] if np.isfinite(self.time).any() else at
        del at
        self._times, side = self.time[self.by_time], log.side[self.by_time]
        self.sizes = np.bincount(side, minlength=2 * log.n_items)
        rank = np.flatnonzero(self.sizes[side] >= MIN_GROUP)
        self._keys = np.sort(side[rank] * len(log) + rank)
        del side, rank  # These and the next would be a large fit's peak of memory.
        side, rank = np.divmod(self._keys, len(log))
        self.pairs, opens = self.by_time[rank], firsts(side)
        self.sides = side[opens]
        del side
        self.ticks = np.flatnonzero(np.append(opens | firsts(self._times[rank]), True))
        self.bounds = np.flatnonzero(np.append(opens, True)[self.ticks])

    def window(self, run: Run) -> tuple[int, int]:
        """The slice of `by_time` that is as old as the run."""
        low, high = self._times.searchsorted(run.begin), self._times.searchsorted(run.end, "right")
        return int(low), int(high)

    def place(self, sides: np.ndarray | int, rank: int) -> np.ndarray:
        """Where in `pairs` these streams reach a position of `by_time`."""
        return np.asarray(self._keys.searchsorted(sides * len(self.log) + rank))


class Scan:
    """One trait, counted along every stream.

    Attributes:
        usual: The share of pairs that have the trait: those in favour, and those against.
        in_streams: How many pairs have the trait before each position of `Streams.pairs`.
        least: The `evidence` that a run needs.
    """

    def __init__(self, streams: Streams, trait: Trait, least: float) -> None:
        self.streams, self.trait, self.least = streams, trait, least
        has, against = trait.has, streams.log.against
        overall = (np.count_nonzero(has) + 1) / (len(has) + 2)
        self.in_streams = running_count(has[streams.pairs])
        ends = streams.ticks[streams.bounds]
        self._counts = np.diff(self.in_streams[ends])
        if len(self._counts) >= MIN_GROUP:  # one huge item must not set the standard for the rest
            overall = max(overall, np.median(self._counts / (np.diff(ends) + 1)))
        hostile = (np.count_nonzero(has & against) + 1) / (np.count_nonzero(against) + 2)
        # Pairs against items may be so few that a campaign is most of them.
        self.usual = np.array([overall, min(hostile, raised(overall, 2))])

    def runs(self) -> Iterator[Run]:
        """Each stream's most suspect run, if its evidence is enough.

        That run has the greatest likelihood ratio of a campaign to an honest item (Page's CUSUM).
        """
        if self.usual[0] > _MAX_USUAL:
            return
        streams, counts = self.streams, self._counts
        honest = raised(self.usual[streams.sides % 2], HONEST_ODDS)
        some = np.flatnonzero((counts >= MIN_GROUP) & (-counts * np.log(honest) >= self.least))
        blocks = np.cumsum(np.diff(streams.bounds)[some]) // _BLOCK
        for block in np.split(some, np.flatnonzero(firsts(blocks)))[1:]:
            yield from self._runs_of(block)

    def _runs_of(self, some: np.ndarray) -> Iterator[Run]:
        streams, marked = self.streams, self.in_streams
        usual = self.usual[streams.sides[some] % 2]
        honest, campaign = raised(usual, HONEST_ODDS), raised(usual, CAMPAIGN_ODDS)
        # A stream has a point before each of its ticks, and one after the last.
        spans = np.stack([streams.bounds[some], streams.bounds[some + 1] + 1], axis=1)
        ticks, indptr = row_entries(spans.ravel(), np.arange(0, spans.size, 2))
        at, points = streams.ticks[ticks], np.diff(indptr)
        gain, loss = np.log(campaign / honest), np.log((1 - campaign) / (1 - honest))
        level = marked[at] * np.repeat(gain - loss, points) + at * np.repeat(loss, points)
        start, stop = (at[ends] for ends in best_stretches(level, indptr))
        count = marked[stop] - marked[start]
        strength = evidence(count, stop - start, honest)
        for run in np.flatnonzero((count >= MIN_GROUP) & (strength >= self.least)):
            pairs = streams.pairs[start[run] : stop[run]]
            begin, end = streams.time[pairs[[0, -1]]].tolist()
            side = int(streams.sides[some[run]])
            yield Run(side, pairs, pairs[self.trait.has[pairs]], begin, end, strength[run])


def raised(share: np.ndarray | float, odds: float) -> np.ndarray:
    """A share after its odds are multiplied."""
    return np.asarray(odds * share / (1 + (odds - 1) * share))


def evidence(
    count: np.ndarray | int, size: np.ndarray | int, chance: np.ndarray | float
) -> np.ndarray:
    """Minus the log of Chernoff's bound on `count` or more successes in `size` trials."""
    share = count / np.maximum(size, 1)
    divergence = rel_entr(share, chance) + rel_entr(1 - share, 1 - chance)
    return np.where(share > chance, size * divergence, 0)
